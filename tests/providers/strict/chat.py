"""Chat Completions as OpenAI serves it, and the ways in which other servers are fussier or different."""

import json
import re
from itertools import pairwise

from tests.providers.strict.server import StrictServer, halves, subschemas, text_of, without_cache_marks


def error(message, kind="invalid_request_error", code=None):
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


class OpenAIServer(StrictServer):
    prefix = "/v1"
    errors = {  # noqa: RUF012
        "auth": (401, error("Incorrect API key provided: $KEY.", code="invalid_api_key")),
        "unknown-model": (404, error("The model does not exist.", code="model_not_found")),
        "rate-limit": (429, error("Rate limit reached.", "requests", "rate_limit_exceeded")),
        "billing": (429, error("You exceeded your current quota.", "insufficient_quota", "insufficient_quota")),
        "overflow": (400, error("Your input is too large.", code="context_length_exceeded")),
        "server": (503, error("The engine is overloaded.", "server_error")),
    }
    invalid = staticmethod(error)

    def pdf_in(self, file):
        self.require(file["filename"].endswith(".pdf"), "the file's name must end in .pdf")
        self.require(file["file_data"].startswith("data:application/pdf;base64,"), "file_data must be a data URL")
        return file["file_data"].partition(",")[2]

    def read_format(self, form, seen):
        seen.schema = form["schema"]
        if not form.get("strict"):
            return
        self.require(seen.schema.get("type") == "object", "the root must be an object")
        for part in subschemas(seen.schema):
            self.require(not part.keys() & {"oneOf", "allOf", "not", "default", "uniqueItems"}, f"unsupported: {part}")
            self.require(part.keys() & {"type", "anyOf"} or part.keys() == {"$ref"}, f"needs a type: {part}")
            if part.get("type") == "object":
                self.require(part.get("additionalProperties") is False, "additionalProperties must be false")
                self.require(set(part["required"]) == set(part["properties"]), "every property must be required")


class Chat(OpenAIServer):
    """A reasoning model behind a proxy, which takes only the newer spelling of the cap."""

    model_name = "openai-chat:gpt-6-luna"
    route = "/v1/chat/completions"
    cap_field = "max_completion_tokens"
    legal_id = r"[\w-]{1,40}"
    reasoning_field = None
    more_fields = ()
    alternates = False
    carries_reasoning = False

    def read(self, path, seen):
        from openai.types.chat import completion_create_params as params

        body = seen.body
        self.require(path == self.route, f"no route {path}")
        seen.stream = body.get("stream", False)
        standard = {key: value for key, value in body.items() if key not in self.more_fields}
        standard["messages"] = [{k: v for k, v in m.items() if k != self.reasoning_field} for m in body["messages"]]
        if "cache_control" in self.more_fields:
            standard["messages"] = without_cache_marks(standard["messages"])
        self.require_type(standard, getattr(params, f"CompletionCreateParams{'' if seen.stream else 'Non'}Streaming"))
        self.require(seen.stream or "stream_options" not in body, "stream_options needs stream")
        self.require("tools" in body or "tool_choice" not in body, "tool_choice needs tools")
        self.check(body)
        seen.cap, seen.temperature = body.get(self.cap_field), body.get("temperature")
        seen.tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}
        seen.may_call = body.get("tool_choice") != "none"
        if form := body.get("response_format", {}).get("json_schema"):
            self.read_format(form, seen)
        self.read_messages(body["messages"], seen)

    def check(self, body):
        self.require("max_tokens" not in body, "max_tokens is not supported with this model")

    def read_messages(self, messages, seen):
        if messages[0]["role"] == "system":
            seen.system, messages = text_of(messages[0]["content"]), messages[1:]
        roles = [message["role"] for message in messages]
        self.require("system" not in roles and roles[-1] != "assistant", f"bad order of roles: {roles}")
        if self.alternates:
            self.require(all(a != b or a == "tool" for a, b in pairwise(["assistant", *roles])), "roles must alternate")
        seen.ends_on_result, waiting, used = roles[-1] == "tool", set(), set()
        for message in messages:
            self.require(re.fullmatch(r"[\w-]{1,64}", message.get("name", "x"), re.ASCII), "bad name")
            content = message.get("content")
            if message["role"] == "tool":
                self.require(message["tool_call_id"] in waiting, "a tool message must answer a call")
                waiting.remove(message["tool_call_id"])
                seen.results.append(content)
                continue
            self.require(not waiting, "each call needs a tool message")
            self.require(content is not None or message.get("tool_calls"), "content must not be null")
            for part in [{"text": content}] if isinstance(content, str) else content or ():
                if "text" in part:
                    seen.texts.append((message["role"], part["text"]))
                elif "file" in part:
                    seen.documents.append(self.pdf_in(part["file"]))
                else:
                    seen.images.append(part["image_url"]["url"].partition(";base64,")[2])
            for call in message.get("tool_calls", ()):
                self.require(
                    re.fullmatch(self.legal_id, call["id"], re.ASCII) and call["id"] not in used, "bad call id"
                )
                waiting.add(call["id"])
                used.add(call["id"])
                seen.calls.append((call["function"]["name"], json.loads(call["function"]["arguments"])))
            if message.get(self.reasoning_field):
                seen.signatures.append(self.signature_in(message[self.reasoning_field]))
                self.require(seen.signatures[-1] in self.signed, "reasoning was changed")
        self.require(not waiting, "each call needs a tool message")

    def signature_in(self, reasoning):
        return reasoning.removeprefix("Let me think.")

    def reasoning(self, signature, stream):
        return [*halves("Let me think."), signature] if stream else [f"Let me think.{signature}"]

    def usage(self, says):
        prompt, completion, cached, reasoning = says.usage
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": cached},
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }

    def finish(self, says):
        return {"stop": "tool_calls" if says.calls else "stop", "length": "length", "refused": "content_filter"}[
            says.finish
        ]

    def calls(self, says):
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in says.calls]
        return [{"id": self.new_id("call_"), "type": "function", "function": function} for function in functions]

    def reply(self, says, seen):
        message = {"role": "assistant", "content": says.text, "refusal": None, "tool_calls": self.calls(says) or None}
        if says.signature and self.reasoning_field:
            message[self.reasoning_field] = self.reasoning(says.signature, False)[0]
        choice = {"index": 0, "message": message, "finish_reason": self.finish(says)}
        return {"object": "chat.completion", "choices": [choice], "usage": says.usage and self.usage(says)}

    def events(self, says, seen):
        def chunk(delta, finish=None):
            return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": None}

        yield chunk({"role": "assistant", "content": None})
        if says.signature and self.reasoning_field:
            yield from (chunk({self.reasoning_field: piece}) for piece in self.reasoning(says.signature, True))
        yield from (chunk({"content": piece}) for piece in halves(says.text))
        calls = list(enumerate(self.calls(says)))
        for index, call in calls:
            yield chunk({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        for half in (0, 1):  # the calls' pieces interleave
            for index, call in calls:
                piece = halves(call["function"]["arguments"])[half]
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield chunk({}, self.finish(says))
        if says.usage and self.streams_usage(seen.body):
            yield {"choices": [], "usage": self.usage(says)}

    def streams_usage(self, body):
        return body.get("stream_options", {}).get("include_usage")

    stream_end = "data: [DONE]\n\n"

    def late_error(self, stream):
        return {"error": {"code": 502, "message": "The upstream provider failed."}}


class Azure(Chat):
    model_name = "azure:my-deployment"
    prefix = ""
    route = "/openai/v1/chat/completions"


class Compatible(Chat):
    """An unknown server: it ignores the newer spelling of the cap, and its template demands alternation."""

    model_name = "openai:some-model"
    cap_field = "max_tokens"
    alternates = True

    def check(self, body):
        self.require(not any("name" in message for message in body["messages"]), "name is not permitted")


class Vllm(Compatible):
    model_name = "vllm:some-model"
    reasoning_field = "reasoning"
    carries_reasoning = True


class LlamaCpp(Vllm):
    model_name = "llama.cpp:some-model"
    reasoning_field = "reasoning_content"
    errors = Chat.errors | {"overflow": (400, error("The request is too large.", "exceed_context_size_error", 400))}


class DeepSeek(Vllm):
    model_name = "deepseek:deepseek-v4-flash"
    reasoning_field = "reasoning_content"
    errors = Chat.errors | {"billing": (402, error("Insufficient Balance", "unknown_error"))}

    def check(self, body):
        self.require(body.get("response_format", {}).get("type") != "json_schema", "json_schema is unavailable")
        for message in body["messages"]:
            self.require(message["role"] != "assistant" or "reasoning_content" in message, "pass reasoning back")

    def usage(self, says):
        usage = super().usage(says)
        return {"prompt_cache_hit_tokens": usage.pop("prompt_tokens_details")["cached_tokens"], **usage}


class Mistral(Compatible):
    model_name = "mistral:mistral-small-latest"
    legal_id = "[A-Za-z0-9]{9}"
    errors = Chat.errors | {
        "unknown-model": (400, {"object": "error", "message": "Invalid model", "type": "invalid_model"})
    }

    def check(self, body):
        super().check(body)
        self.require(not body.keys() & {"max_completion_tokens", "stream_options"}, "extra inputs are not permitted")
        self.require(("tool", "user") not in pairwise(m["role"] for m in body["messages"]), "user may not follow tool")

    def streams_usage(self, body):
        return True


class OpenRouter(Vllm):
    model_name = "openrouter:anthropic/claude-sonnet-5.6"
    reasoning_field = "reasoning_details"
    more_fields = ("cache_control",)

    def signature_in(self, reasoning):
        return len(reasoning) == 1 and reasoning[0]["text"] == "Let me think." and reasoning[0].get("signature")

    def reasoning(self, signature, stream):
        block = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
        if not stream:
            return [[{**block, "text": "Let me think.", "signature": signature}]]
        return [*([{**block, "text": piece}] for piece in halves("Let me think.")), [{**block, "signature": signature}]]
