"""OpenAI's Responses API, for a client that stores nothing there."""

import json

from tests.providers.strict.chat import OpenAIServer
from tests.providers.strict.server import halves


class Responses(OpenAIServer):
    model_name = "openai-responses:gpt-6-luna"
    counting_path = "/input_tokens"
    carries_reasoning = True
    route = "/v1/responses"

    def __init__(self, *script, **options):
        super().__init__(*script, **options)
        self.follower = {}  # the id of the item that came after each reasoning item

    def read(self, path, seen):
        from openai.types.responses import input_token_count_params, response_create_params

        body = seen.body
        seen.stream = body.get("stream", False)
        if path.endswith(self.counting_path):
            self.require_type(body, input_token_count_params.InputTokenCountParams)
        else:
            self.require(path == self.route and body.get("store") is False, "stores the conversation")
            kind = f"ResponseCreateParams{'' if seen.stream else 'Non'}Streaming"
            self.require_type(body, getattr(response_create_params, kind))
        seen.system, seen.temperature = body.get("instructions", ""), body.get("temperature")
        seen.cap = body.get("max_output_tokens")
        self.require(seen.cap is None or seen.cap >= 16, "max_output_tokens must be at least 16")
        seen.tools = {tool["name"]: tool["parameters"] for tool in body.get("tools", ())}
        seen.may_call = body.get("tool_choice") != "none"
        if "text" in body:
            self.read_format(body["text"]["format"], seen)
        self.read_input(body["input"], seen)

    def read_input(self, entries, seen):
        ids, waiting, used = [entry.get("id") for entry in entries], set(), set()
        for thought, follower in self.follower.items():
            pair = ids[ids.index(thought) :][:2] if thought in ids else None
            self.require(pair == [thought, follower] or (not pair and follower not in ids), "reasoning was separated")
        for entry in entries:
            match entry["type"]:
                case "reasoning":
                    self.require(entry["id"] in self.follower, "unknown reasoning item")
                    self.require(entry.get("encrypted_content", "") in self.signed, "reasoning can't be verified")
                    seen.signatures.append(entry["encrypted_content"])
                case "function_call":
                    self.require(len(entry["call_id"]) <= 64 and entry["call_id"] not in used, "bad call_id")
                    waiting.add(entry["call_id"])
                    used.add(entry["call_id"])
                    seen.calls.append((entry["name"], json.loads(entry["arguments"])))
                case "function_call_output":
                    self.require(entry["call_id"] in waiting, "no call for this output")
                    waiting.remove(entry["call_id"])
                    seen.results += self.texts_in(entry["output"], seen)
                case "message":
                    seen.texts += [(entry["role"], text) for text in self.texts_in(entry["content"], seen)]
        self.require(not waiting and entries[-1].get("role") != "assistant", "no output for a call, or nothing asked")
        seen.ends_on_result = entries[-1]["type"] == "function_call_output"

    def texts_in(self, content, seen):
        parts = [{"text": content}] if isinstance(content, str) else content
        seen.images += [part["image_url"].partition(";base64,")[2] for part in parts if "image_url" in part]
        seen.documents += [self.pdf_in(part) for part in parts if "file_data" in part]
        return [part["text"] for part in parts if "text" in part]

    def reply(self, says, seen):
        output = []
        if says.text or says.finish == "refused":
            said = {"type": "output_text", "text": says.text, "annotations": []}
            part = {"type": "refusal", "refusal": "I can't help with that."} if says.finish == "refused" else said
            message = {"type": "message", "id": self.new_id("msg_"), "role": "assistant", "status": "completed"}
            output.append({**message, "content": [part], "phase": "commentary" if says.calls else "final_answer"})
        for name, arguments in says.calls:
            call = {"type": "function_call", "id": self.new_id("fc_"), "call_id": self.new_id("call_")}
            output.append({**call, "name": name, "arguments": json.dumps(arguments), "status": "completed"})
        if says.signature:
            summary = [{"type": "summary_text", "text": "Let me think."}]
            thought = {"type": "reasoning", "id": self.new_id("rs_"), "summary": summary}
            self.follower[thought["id"]] = output[0]["id"] if output else "nothing"
            output.insert(0, {**thought, "encrypted_content": says.signature})
        response = {"object": "response", "status": "completed", "output": output, "error": None, "usage": None}
        if says.finish == "length":
            response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        if says.usage:
            response["usage"] = {
                "input_tokens": says.usage[0],
                "output_tokens": says.usage[1],
                "input_tokens_details": {"cached_tokens": says.usage[2], "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": says.usage[3]},
            }
        return response

    def events(self, says, seen):
        response = self.reply(says, seen)
        yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
        for item in response["output"]:
            begun = {key: value for key, value in item.items() if key in ("type", "id", "phase")}
            yield {"type": "response.output_item.added", "item": {**begun, "encrypted_content": "incomplete"}}
            kind, text = {
                "reasoning": ("reasoning_summary_text", "Let me think."),
                "message": ("output_text", says.text),
                "function_call": ("function_call_arguments", item.get("arguments")),
            }[item["type"]]
            yield from ({"type": f"response.{kind}.delta", "delta": piece} for piece in halves(text))
            yield {"type": "response.output_item.done", "item": item}
        yield {"type": f"response.{response['status']}", "response": response}

    def late_error(self, stream):
        failed = {"status": "failed", "output": [], "error": {"code": "server_error", "message": "It went wrong."}}
        return {"type": "response.failed", "response": failed} if stream else failed


class AzureResponses(Responses):
    model_name = "azure:gpt-6-luna"
    prefix = ""
    route = "/openai/v1/responses"
