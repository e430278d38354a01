"""The part of a strict server that every API shares: the script, the socket and the rules common to all."""

import collections.abc
import json
import re
import threading
import types
import typing
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import typing_extensions

KEY = "sk-strict-0123456789abcdef"


@dataclass
class Says:
    """A scripted reply. `usage` is input, output, cached and reasoning tokens; by default four characters make one."""

    text: str | None = ""
    calls: list[tuple[str, dict]] = field(default_factory=list)
    signature: str | None = None  # the reply reasons first, and this must come back
    usage: tuple[int, ...] | None = ()
    finish: str = "stop"  # or length, refused
    fault: str | None = None  # dropped, truncated, late-error, garbage, or endless


@dataclass
class Raw:
    """A scripted HTTP 200 with exactly these events, or with the one of them as its whole body."""

    events: list


@dataclass
class Fails:
    """A scripted rejection, by its name in the server's `errors`."""

    kind: str
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Seen:
    """A request that passed, in terms common to every API."""

    body: dict
    headers: dict
    system: str = ""
    texts: list[tuple[str, str]] = field(default_factory=list)
    calls: list[tuple[str, dict]] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)
    signatures: list[str] = field(default_factory=list)
    tools: dict[str, dict] = field(default_factory=dict)
    may_call: bool = True
    schema: dict | None = None
    cap: int | None = None
    temperature: float | None = None
    stream: bool = False
    ends_on_result: bool = False

    @property
    def tokens(self):
        parts = [self.system, *(text for _, text in self.texts), *self.results, *map(json.dumps, self.calls)]
        return sum(len(part) // 4 + 3 for part in [*parts, *map(json.dumps, self.tools.values())])


class Rejected(Exception):
    def __init__(self, status, body, headers=()):
        self.status, self.body, self.headers = status, body, dict(headers)


class StrictServer:
    """Answers from `script`: a list of `Says`, `Fails` and texts, or a function from `Seen` to one of them."""

    model_name: str
    prefix = ""
    counting_path = None
    errors: typing.ClassVar[dict]

    def __init__(self, script=None, window=None):
        self.script = script if callable(script) or script is None else list(script)
        self.window = window
        self.seen, self.rejections, self.signed = [], [], set()
        self.hits = 0
        self.hung_up = threading.Event()
        self.closing = threading.Event()
        self._ids = count(1)
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.api = self
        self.url = f"http://127.0.0.1:{self._http.server_port}{self.prefix}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def model(self, name=None, **settings):
        from folkmoot.models import Model

        return Model(name or self.model_name, **{"base_url": self.url, "api_key": KEY, "retries": 0, **settings})

    def new_id(self, prefix):
        return f"{prefix}{next(self._ids):09}"

    def require(self, rule, complaint):
        if not rule:
            self.rejections.append(complaint)
            raise Rejected(400, self.invalid(complaint))

    def require_type(self, value, kind):
        complaint = mismatch(value, kind, "body")
        self.require(not complaint, complaint)

    def fail(self, kind, headers=(), key=KEY):
        status, body = self.errors[kind]
        raise Rejected(status, json.loads(json.dumps(body).replace("$KEY", key)), headers)

    def key_in(self, headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    def answer(self, path, headers, body):
        """The script's next reply and the request it answers, or the count that a counting endpoint gives."""
        self.hits += 1
        if (key := self.key_in(headers)) != KEY:
            self.fail("auth", key=key)
        seen = Seen(body, headers)
        self.read(path, seen)
        self.require(all(text.strip() for _, text in seen.texts), "text must not be blank")
        self.require(all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in seen.tools), "bad tool name")
        self.require(all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name, _ in seen.calls), "bad name in a call")
        for schema in seen.tools.values():
            is_plain_object = schema.get("type") == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf", "not"}
            self.require(is_plain_object and "properties" in schema, "a tool's schema must be a plain object")
            arrays = [part for part in subschemas(schema) if "array" in part.get("type", ())]
            self.require(all(isinstance(part.get("items"), dict) for part in arrays), "array schema missing items")
        if self.counting_path and path.endswith(self.counting_path):
            return {"input_tokens": seen.tokens, "totalTokens": seen.tokens}, seen
        if self.window and seen.tokens + (seen.cap or 0) > self.window:
            self.rejections.append("overflow")
            self.fail("overflow")
        self.seen.append(seen)
        says = "Fine." if self.script is None else self.script(seen) if callable(self.script) else self.script.pop(0)
        if isinstance(says, Fails):
            self.fail(says.kind, says.headers)
        if isinstance(says, Raw):
            return says, seen
        says = Says(**vars(says)) if isinstance(says, Says) else Says(says)
        if says.usage is not None:
            says.usage = (*(says.usage or (seen.tokens, len(says.text or "") // 4 + 1)), 0, 0)[:4]
        self.signed.add(says.signature)
        return says, seen

    def frame(self, event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"

    stream_type = "text/event-stream"
    stream_end = ""


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def without_cache_marks(value):
    if isinstance(value, dict):
        return {key: without_cache_marks(part) for key, part in value.items() if key != "cache_control"}
    return [without_cache_marks(part) for part in value] if isinstance(value, list) else value


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece] if text else []


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        api = self.server.api
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            says, seen = api.answer(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        except Rejected as rejection:
            return self.whole(rejection.status, json.dumps(rejection.body), rejection.headers)
        if isinstance(says, dict):
            return self.whole(200, json.dumps(says))
        if isinstance(says, Raw):
            if not seen.stream:
                return self.whole(200, json.dumps(says.events[-1]))
            text = "".join(event if isinstance(event, str) else api.frame(event) for event in says.events)
            return self.whole(200, text, {"content-type": api.stream_type})
        if says.fault == "garbage":
            return self.whole(200, "<html>Welcome to nginx</html>")
        if seen.stream:
            return self.stream(api, says, seen)
        if says.fault in ("dropped", "truncated"):
            self.close_connection = True
            return None
        return self.whole(200, json.dumps(api.late_error(False) if says.fault else api.reply(says, seen)))

    def whole(self, status, text, headers=()):
        self.send_response(status)
        for header in {
            "content-type": "application/json",
            "content-length": len(text.encode()),
            **dict(headers),
        }.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def stream(self, api, says, seen):
        self.send_response(200)
        self.send_header("content-type", api.stream_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        events = list(api.events(says, seen))
        if says.fault:  # stop after the first piece of text or reasoning
            first = halves("Let me think." if says.signature else says.text)[0]
            events = events[: 1 + next(n for n, event in enumerate(events) if first in json.dumps(event))]
        if says.fault == "late-error":
            events.append(api.late_error(True))
        for event in events:
            self.chunk(api.frame(event))
        if says.fault == "endless":
            try:
                while not api.closing.wait(0.01):
                    self.chunk(api.frame(events[-1]))
            except ConnectionError:
                api.hung_up.set()
        if says.fault in ("dropped", "endless"):
            self.close_connection = True
            return
        if api.stream_end and not says.fault:
            self.chunk(api.stream_end)
        self.chunk("")

    def chunk(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


@cache
def _fields(kind):
    hints = typing_extensions.get_type_hints(kind, include_extras=True)
    return hints, {name for name, hint in hints.items() if typing.get_origin(hint) is typing_extensions.Required}


def mismatch(value, kind, where):
    """How `value` departs from a request type of the OpenAI or Anthropic SDK, which are made from the APIs' specs."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated):
        return mismatch(value, arguments[0], where)
    if origin in (typing.Union, types.UnionType):
        complaints = []
        for option in arguments:
            if not (complaint := mismatch(value, option, where)):
                return None
            complaints.append(complaint)
        return max(complaints, key=len)
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        hints, required = _fields(kind)
        if wrong := (value.keys() - hints.keys()) | (required - value.keys()):
            return f"{where}: unknown or missing {sorted(wrong)}"
        return next(filter(None, (mismatch(part, hints[key], f"{where}.{key}") for key, part in value.items())), None)
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence) and isinstance(value, list):
        return next(filter(None, (mismatch(part, arguments[0], f"{where}[{n}]") for n, part in enumerate(value))), None)
    if origin in (typing.Literal, typing_extensions.Literal):
        fits = value in arguments
    elif kind in (str, int, float, bool, object, type(None)) or origin is dict:
        fits = isinstance(value, origin or kind)
    else:
        fits = False
    return None if fits else f"{where}: wrong type"


def subschemas(schema):
    yield schema
    for key in ("properties", "$defs"):
        for part in schema.get(key, {}).values():
            yield from subschemas(part)
    for part in [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("prefixItems", ())]:
        yield from subschemas(part)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from subschemas(schema[key])
