"""A server on loopback that speaks five APIs and keeps its own bill. A token is two characters in, and four out.

Unless it is given a script, its reply depends only on the request, so a program prints the same with us and without.
"""

import hashlib
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.server import Call, Failure

KEY = "sk-provider-0123456789abcdef"


@dataclass
class Asked:
    """A request, in terms common to the APIs."""

    api: str
    body: dict
    messages: list
    tools: list
    cap: int | None
    stream: bool

    @property
    def ends_on_result(self):
        last = json.dumps(self.messages[-1])
        return any(sign in last for sign in ('"role": "tool"', "function_call_output", "tool_result", "functionResp"))

    @property
    def digest(self):
        return hashlib.sha256(json.dumps(self.messages).encode()).hexdigest()[:6]


@dataclass
class Answer:
    id: str
    prompt: int
    pieces: list = field(default_factory=list)
    call: Call | None = None
    is_cut: bool = False

    @property
    def text(self):
        return "".join(self.pieces)

    @property
    def output(self):
        return len(self.pieces) + 5 * bool(self.call)


def by_request(asked):
    """Calls the first tool on offer, and then says something."""
    if asked.tools and not asked.ends_on_result:
        return Call(asked.tools[0], {"town": f"Town {asked.digest}"})
    return f"This is the reply {asked.digest}, which goes on for long enough to cost something. " * 2


class Provider:
    """`script` gives the reply to an `Asked`: text, a `Call` or a `Failure`. Request number `hang_on` gets none."""

    def __init__(self, script=by_request):
        self.script = script
        self.asked = []
        self.answered = []
        self.tokens = 0
        self.hang_on = None
        self.hanging = threading.Event()
        self.stalls = False  # a stream stops after its first words, until the server closes
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._http.request_queue_size, self._http.provider = 256, self
        self._http.server_bind()
        self._http.server_activate()
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def env(self):
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), KEY)
        urls = dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST", "PROVIDER_URL"), self.url)
        return {**keys, **urls, "OPENAI_BASE_URL": f"{self.url}/v1"}

    def close(self):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()

    def answer(self, asked):
        with self._lock:
            self.asked.append(asked)
            hangs = len(self.asked) == self.hang_on
        if hangs:
            self.hanging.set()
            self._closed.wait()
            raise ConnectionAbortedError
        reply = "" if asked.api in ("embeddings", "other") else self.script(asked)
        if isinstance(reply, Failure):
            return reply
        answer = Answer(asked.digest, len(json.dumps([asked.messages, asked.body.get("tools")])) // 2)
        if isinstance(reply, Call):
            answer.is_cut = (asked.cap or 5) < 5
            answer.call = None if answer.is_cut else reply
        else:
            pieces = re.findall(r".{1,4}", reply, re.DOTALL)
            answer.pieces, answer.is_cut = pieces[: asked.cap], len(pieces) > (asked.cap or len(pieces))
        with self._lock:
            self.tokens += answer.prompt + answer.output * asked.body.get("n", 1)
            self.answered.append(asked)
        return answer


def read(path, body):
    routes = {"/chat/completions": "chat", "/responses": "responses", "/v1/messages": "messages", "/api/chat": "ollama"}
    routes |= {"enerateContent": "gemini", "/embeddings": "embeddings"}
    api = next((api for end, api in routes.items() if path.endswith(end)), "other")
    messages = body.get("messages") or body.get("input") or body.get("contents") or [body]
    declared = [one for tool in body.get("tools") or () for one in tool.get("functionDeclarations", [tool])]
    settings = {**body, **body.get("generationConfig", {}), **(body.get("options") or {})}
    caps = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict")
    return Asked(
        api,
        body,
        messages if isinstance(messages, list) else [messages],
        [name for tool in declared if (name := tool.get("function", tool).get("name"))],  # a hosted one has none
        next(filter(None, map(settings.get, caps)), None),
        bool(body.get("stream") or "stream" in path),
    )


def chat(asked, answer):
    head = {"id": answer.id, "created": 1, "model": asked.body.get("model"), "object": "chat.completion"}
    count = asked.body.get("n", 1)
    output = answer.output * count
    usage = {"prompt_tokens": answer.prompt, "completion_tokens": output, "total_tokens": answer.prompt + output}
    finish = "length" if answer.is_cut else "tool_calls" if answer.call else "stop"
    calls = {}
    if answer.call:
        function = {"name": answer.call.name, "arguments": json.dumps(answer.call.arguments)}
        calls = {"tool_calls": [{"index": 0, "id": f"call_{answer.id}", "type": "function", "function": function}]}
    if not asked.stream:
        message = {"role": "assistant", "content": None if answer.call else answer.text, **calls}
        choices = [{"index": index, "message": message, "finish_reason": finish} for index in range(count)]
        return {**head, "choices": choices, "usage": usage}
    head["object"] = "chat.completion.chunk"
    deltas = [{"role": "assistant", **calls}, *({"content": piece} for piece in answer.pieces)]
    choices = [*({"delta": delta, "finish_reason": None} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    events = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
    wants_usage = asked.body.get("stream_options", {}).get("include_usage")
    return [*events, *([{**head, "choices": [], "usage": usage}] if wants_usage else []), "[DONE]"]


def responses(asked, answer):
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    item = {"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "status": "completed", "content": [part]}
    begun, at = {**item, "content": []}, {"item_id": item["id"], "output_index": 0, "content_index": 0}
    steps = [("content_part.added", {**at, "part": {**part, "text": ""}})]
    steps += [("output_text.delta", {**at, "delta": piece, "logprobs": []}) for piece in answer.pieces]
    steps += [("output_text.done", {**at, "text": answer.text}), ("content_part.done", {**at, "part": part})]
    if answer.call:
        item = {"type": "function_call", "id": f"fc_{answer.id}", "call_id": f"call_{answer.id}", "status": "completed"}
        item |= {"name": answer.call.name, "arguments": json.dumps(answer.call.arguments)}
        begun, at = {**item, "arguments": ""}, {"item_id": item["id"], "output_index": 0}
        steps = [("function_call_arguments.delta", {**at, "delta": item["arguments"]})]
    usage = {"input_tokens": answer.prompt, "output_tokens": answer.output}
    usage |= {"total_tokens": answer.prompt + answer.output, "output_tokens_details": {"reasoning_tokens": 0}}
    usage |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
    response = {"id": f"resp_{answer.id}", "object": "response", "created_at": 1, "model": asked.body["model"]}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "max_output_tokens": asked.cap}
    whole = {**response, "status": "incomplete" if answer.is_cut else "completed", "output": [item], "usage": usage}
    whole["incomplete_details"] = {"reason": "max_output_tokens"} if answer.is_cut else None
    if not asked.stream:
        return whole
    steps = [
        ("created", {"response": {**response, "status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": begun}),
        *steps,
        ("output_item.done", {"output_index": 0, "item": item}),
        (whole["status"], {"response": whole}),
    ]
    return [{"type": f"response.{kind}", "sequence_number": n, **rest} for n, (kind, rest) in enumerate(steps)]


def messages(asked, answer):
    block, begun = {"type": "text", "text": answer.text}, {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": piece} for piece in answer.pieces]
    if answer.call:
        block = {"type": "tool_use", "id": f"toolu_{answer.id}", "name": answer.call.name}
        block, begun = {**block, "input": answer.call.arguments}, {**block, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(answer.call.arguments)}]
    end = {"stop_reason": "max_tokens" if answer.is_cut else "tool_use" if answer.call else "end_turn"}
    usage = {"input_tokens": answer.prompt, "output_tokens": answer.output}
    message = {"id": answer.id, "type": "message", "role": "assistant", "model": asked.body["model"], "usage": usage}
    if not asked.stream:
        return {**message, "content": [block], **end}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": begun},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": answer.output}},
        {"type": "message_stop"},
    ]


def gemini(asked, answer):
    def response(text, **end):
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **end}]}

    last = response("" if asked.stream else answer.text, finishReason="MAX_TOKENS" if answer.is_cut else "STOP")
    last["usageMetadata"] = {"promptTokenCount": answer.prompt, "candidatesTokenCount": answer.output}
    return [*map(response, answer.pieces), last] if asked.stream else last


def ollama(asked, answer):
    def response(text):
        return {"model": asked.body["model"], "message": {"role": "assistant", "content": text}, "done": False}

    last = {**response("" if asked.stream else answer.text), "prompt_eval_count": answer.prompt}
    last |= {"done": True, "done_reason": "length" if answer.is_cut else "stop", "eval_count": answer.output}
    return [*map(response, answer.pieces), last] if asked.stream else last


def embeddings(asked, answer):
    data = [{"object": "embedding", "index": n, "embedding": [0.5, n]} for n in range(len(asked.messages))]
    return {"object": "list", "data": data, "usage": {"prompt_tokens": answer.prompt, "total_tokens": answer.prompt}}


def other(asked, answer):
    return {"created": 1, "data": [{"url": answer.id}]}


FORMATS = {format.__name__: format for format in (chat, responses, messages, gemini, ollama, embeddings, other)}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # tests kill their clients
            super().handle()

    def do_POST(self):
        provider = self.server.provider
        asked = read(self.path.partition("?")[0], json.loads(self.rfile.read(int(self.headers["content-length"]))))
        answer = provider.answer(asked)
        if isinstance(answer, Failure):
            self.begin(answer.status, "application/json", answer.headers)
            self.chunk(json.dumps({"error": {"message": answer.message}}))
        elif not asked.stream:
            self.begin(200, "application/json")
            self.chunk(json.dumps(FORMATS[asked.api](asked, answer)))
        else:
            self.begin(200, "application/x-ndjson" if asked.api == "ollama" else "text/event-stream")
            for number, event in enumerate(FORMATS[asked.api](asked, answer)):
                data = event if isinstance(event, str) else json.dumps(event)
                name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
                self.chunk(f"{data}\n" if asked.api == "ollama" else f"{name}data: {data}\n\n")
                if provider.stalls and number == 2:
                    provider._closed.wait()
        self.chunk("")

    def begin(self, status, kind, headers=()):
        self.send_response(status)
        for header in {"content-type": kind, "transfer-encoding": "chunked", **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()

    def chunk(self, text):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))
