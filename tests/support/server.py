"""A scripted Chat Completions server on loopback, for tests that need a real wire and no real model.

Its token is four characters, and each message of a prompt costs four more.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.programs import wait_until
from tests.support.schemas import minimal_instance


@dataclass
class Call:
    """A reply that calls a tool. A list of them makes parallel calls."""

    name: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Failure:
    """A reply that is an HTTP error."""

    status: int
    message: str = "The script says no."
    code: str | None = None
    headers: dict = field(default_factory=dict)


class ScriptedServer:
    """Answers each request with the next of `replies`, or with `replies(body)` if that is a function.

    A reply is text, a `Call`, a list of them, a `Failure`, or None for the default: the smallest instance of the JSON
    Schema that was asked for, or else "Reply <n>." A request past the end of a list gets a 400.

    Request number `hang_on`, counted from 1, is recorded and never answered, and uses up no reply.
    """

    def __init__(self, replies=None, *, hang_on=None):
        self.replies = replies if replies is None or callable(replies) else list(replies)
        self.hang_on = hang_on
        self.requests = []  # each body, as a dict
        self.headers = []
        self.tokens = 0  # billed so far
        self.hanging = threading.Event()
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._http = _HTTPServer(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "scripted-key"}  # sends `openai:` models here

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()

    def model(self, name="openai:gpt-6-luna", **settings):
        from folkmoot.models import Model

        return Model(name, **{"base_url": self.url, "api_key": self.env["OPENAI_API_KEY"], **settings})

    def wait_for_hang(self):
        wait_until(self.hanging.is_set, f"request {self.hang_on}")

    def _reply_to(self, body, headers):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            number = len(self.requests)
        if number == self.hang_on:
            self.hanging.set()
            self._closed.wait()
            raise ConnectionAbortedError
        if isinstance(self.replies, list):
            try:
                reply = self.replies.pop(0)
            except IndexError:
                reply = Failure(400, f"Request {number} is past the end of the script.")
        else:
            reply = self.replies(body) if self.replies else None
        if reply is None:
            reply = _default_reply(body, number)
        if isinstance(reply, Failure):
            return reply
        completion = _completion(body, reply, number)
        with self._lock:
            self.tokens += completion["usage"]["total_tokens"]
        return completion


def _default_reply(body, number):
    wanted = body.get("response_format") or {}
    if wanted.get("type") == "json_schema":
        return json.dumps(minimal_instance(wanted["json_schema"]["schema"]))
    return "{}" if wanted.get("type") == "json_object" else f"Reply {number}."


def _pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def _prompt_tokens(body):
    def count(value):
        if isinstance(value, list):
            return sum(85 if "image_url" in part else count(part.get("text", part)) for part in value)
        return len(_pieces(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))) if value else 0

    messages = sum(4 + count(one.get("content")) + count(one.get("tool_calls")) for one in body["messages"])
    return messages + count(body.get("tools"))


def _completion(body, reply, number):
    cap = body.get("max_completion_tokens") or body.get("max_tokens")
    calls = [] if isinstance(reply, str) else [reply] if isinstance(reply, Call) else reply
    message = {"role": "assistant", "content": None if calls else reply}
    wanted = spent = 0

    def write(text):
        nonlocal wanted, spent
        pieces = _pieces(text)
        kept = pieces[: cap - spent] if cap else pieces
        wanted, spent = wanted + len(pieces), spent + len(kept)
        return "".join(kept)

    if calls:
        message["tool_calls"] = [
            {
                "id": f"call_{number}_{index}",
                "type": "function",
                "function": {"name": call.name, "arguments": write(json.dumps(call.arguments))},
            }
            for index, call in enumerate(calls)
        ]
    else:
        message["content"] = write(reply or "")
    finish = "length" if spent < wanted else "tool_calls" if calls else "stop"
    prompt = _prompt_tokens(body)
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 0,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": spent, "total_tokens": prompt + spent},
    }


def _chunks(completion, with_usage):
    (choice,) = completion["choices"]
    message = choice["message"]
    envelope = {**completion, "object": "chat.completion.chunk", "choices": [], "usage": None}
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": piece} for piece in _pieces(message["content"] or "")]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(message.get("tool_calls", ()))]
    for delta in deltas:
        yield {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield {**envelope, "usage": completion["usage"]}


class _HTTPServer(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # tests kill and cancel their clients
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        body = json.loads(data)
        if self.path.partition("?")[0].endswith("/chat/completions"):
            answer = self.server.script._reply_to(body, self.headers)
        else:
            answer = Failure(404, f"The scripted server has no {self.path}.")
        if isinstance(answer, Failure):
            error = {"message": answer.message, "type": "scripted", "code": answer.code}
            self.send(answer.status, json.dumps({"error": error}), answer.headers)
        elif body.get("stream"):
            with_usage = (body.get("stream_options") or {}).get("include_usage")
            events = [*map(json.dumps, _chunks(answer, with_usage)), "[DONE]"]
            self.send(200, "".join(f"data: {event}\n\n" for event in events), {"Content-Type": "text/event-stream"})
        else:
            self.send(200, json.dumps(answer), {})

    def send(self, status, text, headers):
        data = text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
