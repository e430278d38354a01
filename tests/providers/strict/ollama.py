"""Ollama's native API, which cuts a prompt that outgrows its window unless it is told not to."""

import json

from pydantic import ValidationError

from tests.providers.strict.server import StrictServer, halves


class Ollama(StrictServer):
    model_name = "ollama:gemma3"
    carries_reasoning = True
    stream_type = "application/x-ndjson"
    errors = {  # noqa: RUF012
        "auth": (401, {"error": "unauthorized: $KEY"}),
        "unknown-model": (404, {"error": "model 'nope' not found"}),
        "rate-limit": (429, {"error": "too many concurrent requests"}),
        "billing": (402, {"error": "your plan has run out"}),
        "overflow": (400, {"error": "the input length exceeds the context length"}),
        "server": (503, {"error": "server busy, please try again"}),
    }

    def invalid(self, complaint):
        return {"error": complaint}

    def read(self, path, seen):
        from ollama._types import ChatRequest, Message

        body, options = seen.body, seen.body.get("options", {})
        self.require(path == "/api/chat", f"no route {path}")
        self.require(body.keys() <= {*ChatRequest.model_fields, "truncate", "shift"}, "would ignore a field")
        seen.stream, seen.schema = body.get("stream", True), body.get("format")
        seen.cap, seen.temperature = options.get("num_predict"), options.get("temperature")
        seen.tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}
        seen.may_call = bool(seen.tools)
        for message in body["messages"]:
            try:
                Message.model_validate({**message, "images": None})
            except ValidationError as complaint:
                self.require(False, str(complaint))
            if message["role"] == "system":
                seen.system = message["content"]
            elif message["role"] == "tool":
                self.require(message["tool_name"] == seen.calls[len(seen.results)][0], "result for another tool")
                seen.results.append(message["content"])
            elif message["content"] or not message.keys() & {"images", "tool_calls"}:
                seen.texts.append((message["role"], message["content"]))
            seen.images += message.get("images", ())
            seen.calls += [
                (call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls", ())
            ]
            seen.signatures += [message["thinking"].removeprefix("Let me think.")] if "thinking" in message else []
        self.require(message["role"] != "assistant", "would continue the assistant's message")
        seen.ends_on_result = message["role"] == "tool"
        window = options.get("num_ctx", 4096)
        if seen.tokens > window:
            if not body.get("truncate", True):
                self.fail("overflow")
            seen.texts = [(role, text[-window:]) for role, text in seen.texts[-1:]]

    def reply(self, says, seen):
        message = {"role": "assistant", "content": says.text or ""}
        if says.calls:
            message["tool_calls"] = [{"function": {"name": name, "arguments": args}} for name, args in says.calls]
        if says.signature:
            message["thinking"] = f"Let me think.{says.signature}"
        counts = zip(("prompt_eval_count", "eval_count", "prompt_eval_cached_count"), says.usage or (), strict=False)
        return {"message": message, "done": True, "done_reason": says.finish, **dict(counts)}

    def events(self, says, seen):
        last = self.reply(says, seen)
        message, blank = last["message"], {"role": "assistant", "content": ""}
        for field in ("thinking", "content"):
            yield from ({"message": {**blank, field: piece}, "done": False} for piece in halves(message.get(field)))
        yield from (
            {"message": {**blank, "tool_calls": [call]}, "done": False} for call in message.get("tool_calls", ())
        )
        yield {**last, "message": blank}

    def frame(self, event):
        text = json.dumps(event, ensure_ascii=False)
        return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029") + "\n"  # as Go writes JSON

    def late_error(self, stream):
        return {"error": "an error was encountered while running the model"}
