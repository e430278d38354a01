"""Properties of what `exec` stores and passes on, on seeded random input."""

import json
import random
from types import SimpleNamespace

import pytest

from folkmoot.compat.metering.bounds import Bound
from folkmoot.compat.metering.history import History, Sent
from folkmoot.compat.metering.request import read_request
from folkmoot.compat.metering.response import Head, Incoming
from folkmoot.events import CallEnded
from folkmoot.journal.recording import Recording, request_at
from folkmoot.usage import Tokens
from tests.frameworks import provider

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "gemini": "/v1beta/models/gemini-3.5-flash-lite:streamGenerateContent",
    "ollama": "/api/chat",
}
HELLO = [{"role": "user", "content": "Hello."}]


def request_to(path, **body):
    return read_request(f"http://127.0.0.1:1{path}", {}, json.dumps(body).encode())


def test_every_request_can_be_rebuilt_from_its_differences():
    chance, replies, texts = random.Random(0), {}, [""]
    log = SimpleNamespace(events=[], find=lambda kind, step: replies.get(step))
    history = History(log)
    for step in map(str, range(300)):
        old = chance.choice(texts[-5:])
        start, end = sorted(chance.choice([0, len(old), chance.randint(0, len(old))]) for _ in range(2))
        text = old[:start] + "".join(chance.choices("ab é", k=chance.randint(0, 30))) + old[end:]
        earlier = history.carried_on_by(text)
        recording = Recording(history.delta(text, earlier), "", 200, "", "", True, [])
        replies[step] = CallEnded(step, Tokens(), native=recording.as_native())
        history.add(Sent(step, text, 0, 0), earlier)
        texts.append(text)

    assert [request_at(log, step) for step in replies] == texts[1:]


@pytest.mark.parametrize("api", PATHS)
def test_however_a_stream_is_split_it_is_passed_on_whole_and_its_end_waits(api):
    body = {"model": "m", "messages": HELLO, "input": HELLO, "contents": HELLO, "stream": True}
    body["stream_options"] = {"include_usage": True}
    request, pieces = request_to(PATHS[api], **body), ["Blå\u2028", "bær\n", "!"]
    events = provider.FORMATS[api](provider.read(PATHS[api], body), provider.Answer("1", 7, pieces))
    lines = [event if isinstance(event, str) else json.dumps(event, ensure_ascii=False) for event in events]
    chance = random.Random(0)
    for _ in range(50):
        end = chance.choice(["\n", "\r\n"])
        sent = "".join(f"{line}{end}" if api == "ollama" else f"data: {line}{end}{end}" for line in lines).encode()
        delivered = []
        incoming = Incoming(request, request.api.reader(body, request.model), None, False, delivered.append)
        incoming.begin(200, [("Content-Type", "text/event-stream; charset=utf-8")])
        cuts = sorted(chance.sample(range(len(sent)), chance.randint(0, 40)))
        for start, stop in zip([0, *cuts], [*cuts, len(sent)], strict=True):
            incoming.feed(sent[start:stop])
        reply = incoming.reply()

        head, *given = delivered
        assert isinstance(head, Head)
        assert b"".join(given + incoming.withheld) == sent
        assert (reply.text, reply.tokens[:2]) == ("".join(pieces), (7, 3))
        assert b'"!"' in b"".join(given)
        assert lines[-1].encode() not in b"".join(given)


def test_a_lone_surrogate_is_sent_on_as_it_came():
    request = request_to(PATHS["chat"], model="m", messages=[{"role": "user", "content": "é\ud83d"}])
    sent = request.encode(request.edited(request.model, 9, add_usage=False))
    assert json.loads(sent) == {**request.body, "max_tokens": 9}


def test_labels_key_order_and_a_moved_cache_breakpoint_are_no_change():
    cached = [{"role": "user", "content": [{"type": "text", "text": "Hi.", "cache_control": {"type": "ephemeral"}}]}]
    bare = [{"role": "user", "content": [{"type": "text", "text": "Hi."}]}]

    first = request_to("/v1/messages", model="m", max_tokens=9, messages=cached, metadata={"user_id": "1"})

    assert first.fingerprint == request_to("/v1/messages", messages=bare, max_tokens=9, model="m").fingerprint
    assert first.fingerprint != request_to("/v1/messages", messages=bare, max_tokens=8, model="m").fingerprint


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("chat", {"content": [{"type": "image_url", "image_url": {"url": "DATA"}}]}),
        ("responses", {"content": [{"type": "input_image", "image_url": "DATA"}]}),
        (
            "messages",
            {"content": [{"type": "tool_result", "content": [{"type": "image", "source": {"data": "DATA"}}]}]},
        ),
        ("gemini", {"parts": [{"inlineData": {"mimeType": "image/png", "data": "DATA"}}]}),
        ("ollama", {"content": "", "images": ["DATA"]}),
    ],
)
@pytest.mark.parametrize("size", [1, 10**6])
def test_an_image_is_bounded_by_its_worst_case_whatever_its_size(api, message, size):
    history = json.loads(json.dumps([message]).replace("DATA", "A" * size))
    field = {"responses": "input", "gemini": "contents"}.get(api, "messages")
    request = request_to(PATHS[api], model="m", **{field: history})

    bound = Bound(request, request.model, None, {})

    assert not bound.unbounded
    assert 0 < bound.tokens - request.model.adapter.image_tokens < 1500
