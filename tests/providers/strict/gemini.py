"""The Gemini API, with a model that checks thought signatures."""

import json

from pydantic import ValidationError

from tests.providers.strict.server import StrictServer, halves, subschemas

SCHEMA_KEYWORDS = {
    *("$defs", "$ref", "type", "format", "title", "description", "enum", "items", "prefixItems", "minItems"),
    *("maxItems", "minimum", "maximum", "anyOf", "oneOf", "properties", "additionalProperties", "required"),
}


def error(message, code=400, status="INVALID_ARGUMENT", *details):
    return {"error": {"code": code, "message": message, "status": status, "details": list(details)}}


def quota(name):
    return error(
        "Quota exceeded.", 429, "RESOURCE_EXHAUSTED", {"violations": [{"quotaId": name}]}, {"retryDelay": "7s"}
    )


class Gemini(StrictServer):
    model_name = "google:gemini-3.5-flash"
    counting_path = ":countTokens"
    carries_reasoning = True
    errors = {  # noqa: RUF012
        "auth": (400, error("API key $KEY not valid.", 400, "INVALID_ARGUMENT", {"reason": "API_KEY_INVALID"})),
        "unknown-model": (404, error("models/nope is not found for API version v1beta.", 404, "NOT_FOUND")),
        "rate-limit": (429, quota("GenerateRequestsPerMinutePerProjectPerModel")),
        "billing": (429, quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
        "overflow": (400, error("The input token count exceeds the maximum number of tokens allowed.")),
        "server": (503, error("The model is overloaded.", 503, "UNAVAILABLE")),
    }
    invalid = staticmethod(error)

    def key_in(self, headers):
        return headers.get("x-goog-api-key", "")

    def read(self, path, seen):
        from google.genai import types

        model, _, method = path.removeprefix("/v1beta/models/").partition(":")
        self.require(method in ("generateContent", "streamGenerateContent?alt=sse", "countTokens"), f"no route {path}")
        body = dict(seen.body["generateContentRequest"] if method == "countTokens" else seen.body)
        body.pop("model", None)
        kinds = {"contents": types.Content, "systemInstruction": types.Content, "tools": types.Tool}
        kinds |= {"generationConfig": types.GenerationConfig, "toolConfig": types.ToolConfig}
        for key, value in body.items():
            try:
                for part in value if isinstance(value, list) else [value]:
                    kinds[key].model_validate_json(json.dumps(part))
            except (KeyError, ValidationError) as complaint:
                self.require(False, f"{key}: {complaint}")
        config = body.get("generationConfig", {})
        seen.stream, seen.cap, seen.temperature = (
            "stream" in method,
            config.get("maxOutputTokens"),
            config.get("temperature"),
        )
        seen.system = body["systemInstruction"]["parts"][0]["text"] if "systemInstruction" in body else ""
        declared = [function for tool in body.get("tools", ()) for function in tool["functionDeclarations"]]
        seen.tools = {function["name"]: function["parametersJsonSchema"] for function in declared}
        seen.may_call = body.get("toolConfig") != {"functionCallingConfig": {"mode": "NONE"}}
        seen.schema = config.get("responseJsonSchema")
        self.require(not seen.schema or config.get("responseMimeType") == "application/json", "needs a MIME type")
        self.require(all(part.keys() <= SCHEMA_KEYWORDS for part in subschemas(seen.schema or {})), "bad keyword")
        old = model.startswith("gemini-2")
        self.require(not (old and declared and "responseMimeType" in config), "JSON mode can't go with tools")
        self.read_contents(body["contents"], seen, old)

    def read_contents(self, contents, seen, old):
        self.require(contents[0]["role"] == contents[-1]["role"] == "user", "must start and end on the user")
        waiting = []
        for turn in contents:
            parts, role = turn["parts"], {"user": "user", "model": "assistant"}[turn["role"]]
            responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
            self.require(parts and len(responses) in (0, len(parts)), "empty, or responses mixed with other parts")
            self.require([(r["name"], r.get("id")) for r in responses] == waiting, "one response for each call")
            calls = [part for part in parts if "functionCall" in part]
            self.require(old or not calls or "thoughtSignature" in calls[0], "call is missing a thought_signature")
            waiting = [(part["functionCall"]["name"], part["functionCall"].get("id")) for part in calls]
            signed = [part["thoughtSignature"] for part in parts if "thoughtSignature" in part]
            seen.signatures += [signature for signature in signed if signature != "skip_thought_signature_validator"]
            seen.texts += [(role, part["text"]) for part in parts if "text" in part]
            for file in (part["inlineData"] for part in parts if "inlineData" in part):
                (seen.documents if file["mimeType"] == "application/pdf" else seen.images).append(file["data"])
            seen.calls += [(part["functionCall"]["name"], part["functionCall"]["args"]) for part in calls]
            seen.results += [text for response in responses for text in response["response"].values()]
        self.require(set(seen.signatures) <= self.signed, "corrupted thought signature")
        seen.ends_on_result = bool(responses)

    def parts(self, says):
        parts = [{"text": piece} for piece in halves(says.text)]
        calls = [{"functionCall": {"id": self.new_id("g"), "name": name, "args": args}} for name, args in says.calls]
        if not says.signature:
            return parts + calls
        signed = calls or [{"text": ""}]
        signed[0]["thoughtSignature"] = says.signature
        return [{"text": "Let me think.", "thought": True}, *parts, *signed]

    def response(self, says, parts, finish):
        candidate = {"content": {"role": "model", "parts": parts}} if parts else {}
        if finish:
            candidate["finishReason"] = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}[says.finish]
        if not says.usage:
            return {"candidates": [candidate]}
        prompt, output, cached, thoughts = says.usage
        usage = {"promptTokenCount": prompt, "candidatesTokenCount": output - thoughts if finish else 1}
        usage |= {"cachedContentTokenCount": cached, "thoughtsTokenCount": thoughts}
        return {"candidates": [candidate], "usageMetadata": usage}

    def reply(self, says, seen):
        return self.response(says, self.parts(says), True)

    def events(self, says, seen):
        yield from (self.response(says, [part], False) for part in self.parts(says))
        yield self.response(says, [], True)

    def late_error(self, stream):
        return error("An internal error has occurred.", 500, "INTERNAL")
