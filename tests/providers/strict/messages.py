"""Anthropic's Messages API, with a model whose thinking is bound to the conversation before it."""

import json
import re
from itertools import pairwise

from tests.providers.strict.server import StrictServer, halves, subschemas, text_of, without_cache_marks


def error(message, kind="invalid_request_error", **more):
    return {"type": "error", "error": {"type": kind, "message": message, **more}}


class Messages(StrictServer):
    model_name = "anthropic:claude-sonnet-5-6"
    counting_path = "/count_tokens"
    carries_reasoning = True
    errors = {  # noqa: RUF012
        "auth": (401, error("invalid key $KEY", "authentication_error")),
        "unknown-model": (404, error("model: nope", "not_found_error")),
        "rate-limit": (429, error("Too many requests.", "rate_limit_error")),
        "billing": (429, error("Limit.", "rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})),
        "overflow": (400, error("prompt is too long: 200082 tokens > 200000 maximum")),
        "server": (529, error("Overloaded", "overloaded_error")),
    }
    invalid = staticmethod(error)

    def __init__(self, *script, **options):
        super().__init__(*script, **options)
        self.thought_after = {}

    def read(self, path, seen):
        from anthropic.types import message_count_tokens_params, message_create_params

        body = dict(seen.body)
        seen.stream, seen.temperature = body.get("stream", False), body.pop("temperature", None)
        self.require("anthropic-version" in seen.headers, "anthropic-version is required")
        if path.endswith(self.counting_path):
            self.require_type(body, message_count_tokens_params.MessageCountTokensParams)
        else:
            self.require(path == "/v1/messages", f"no route {path}")
            kind = f"MessageCreateParams{'' if seen.stream else 'Non'}Streaming"
            self.require_type(body, getattr(message_create_params, kind))
            seen.cap = body["max_tokens"]
            if "budget_tokens" in body.get("thinking", ()):
                self.require(1024 <= body["thinking"]["budget_tokens"] < seen.cap, "bad budget_tokens")
        seen.system = text_of(body.get("system", ""))
        self.require(json.dumps(body).count('"cache_control"') <= 4, "at most 4 breakpoints")
        seen.tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}
        seen.may_call = body.get("tool_choice") != {"type": "none"}
        seen.schema = body.get("output_config", {}).get("format", {}).get("schema")
        for part in subschemas(seen.schema or {}):
            self.require(not part.keys() & {"oneOf", "not", "minimum", "maximum", "maxItems", "maxLength"}, f"{part}")
            self.require(part.get("type") != "object" or part.get("additionalProperties") is False, "must be closed")
        for name, definition in (seen.schema or {}).get("$defs", {}).items():
            self.require(f'"#/$defs/{name}"' not in json.dumps(definition), "recursive schemas are not supported")
        self.read_messages(body, seen)

    def read_messages(self, body, seen):
        roles = [message["role"] for message in body["messages"]]
        self.require(all(a != b for a, b in pairwise(["assistant", *roles, "assistant"])), f"bad order: {roles}")
        waiting, used = [], set()
        for position, message in enumerate(body["messages"]):
            blocks = message["content"]
            self.require(blocks and blocks[-1]["type"] != "thinking", "empty, or ends on thinking")
            answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
            self.require(set(answered) == set(waiting), "tool_result blocks must open the next message")
            self.require(all(block["type"] != "tool_result" for block in blocks[len(waiting) :]), "unexpected result")
            waiting = []
            for block in blocks:
                match block["type"]:
                    case "thinking":
                        self.require(
                            block["signature"] in self.signed and block["thinking"] == "Let me think.", "changed"
                        )
                        bound = "-4-" in body["model"] or self.thought_after[block["signature"]] == prefix(
                            body, position
                        )
                        self.require(bound, "The block is bound to a different conversation")
                        seen.signatures.append(block["signature"])
                    case "tool_use":
                        self.require(
                            re.fullmatch(r"[\w-]+", block["id"], re.ASCII) and block["id"] not in used, "bad id"
                        )
                        waiting.append(block["id"])
                        used.add(block["id"])
                        seen.calls.append((block["name"], block["input"]))
                    case "tool_result":
                        seen.results += [part["text"] for part in block["content"] if "text" in part]
                        for part in block["content"]:
                            if "source" in part:
                                getattr(seen, f"{part['type']}s").append(part["source"]["data"])
                    case "image" | "document":
                        getattr(seen, f"{block['type']}s").append(block["source"]["data"])
                    case "text":
                        seen.texts.append((message["role"], block["text"]))
        self.require(all(text.strip() for text in seen.results), "text must not be blank")
        seen.ends_on_result = blocks[-1]["type"] == "tool_result"

    def reply(self, says, seen):
        content = [{"type": "text", "text": says.text}] if says.text else []
        for name, arguments in says.calls:
            content.append({"type": "tool_use", "id": self.new_id("toolu_"), "name": name, "input": arguments})
        if says.signature:
            self.thought_after[says.signature] = prefix(seen.body, None)
            content.insert(0, {"type": "thinking", "thinking": "Let me think.", "signature": says.signature})
        reason = {"stop": "tool_use" if says.calls else "end_turn", "length": "max_tokens", "refused": "refusal"}
        usage = says.usage and {
            "input_tokens": says.usage[0] - says.usage[2],
            "cache_read_input_tokens": says.usage[2],
            "cache_creation_input_tokens": 0,
            "output_tokens": says.usage[1],
            "output_tokens_details": {"thinking_tokens": says.usage[3]},
        }
        return {"type": "message", "content": content, "stop_reason": reason[says.finish], "usage": usage}

    def events(self, says, seen):
        message = self.reply(says, seen)
        usage = message["usage"] or {}
        opening = {**message, "content": [], "stop_reason": None, "usage": usage and {**usage, "output_tokens": 1}}
        yield {"type": "message_start", "message": opening}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            blank = {key: type(value)() for key, value in block.items() if key not in ("type", "id", "name")}
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            for key in blank:
                kind, field = ("input_json", "partial_json") if key == "input" else (key, key)
                for piece in halves(json.dumps(block[key]) if key == "input" else block[key]):
                    yield {
                        "type": "content_block_delta",
                        "index": index,
                        "delta": {"type": f"{kind}_delta", field: piece},
                    }
            yield {"type": "content_block_stop", "index": index}
        total = {"output_tokens": usage.get("output_tokens"), "input_tokens": None}
        yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": total}
        yield {"type": "message_stop"}

    def late_error(self, stream):
        return error("Internal server error", "api_error")


def prefix(body, position):
    return without_cache_marks([body.get("system"), body.get("tools"), body["messages"][:position]])
