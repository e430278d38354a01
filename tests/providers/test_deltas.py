"""However a server splits, repeats or numbers a stream's deltas, each call and each piece of text comes out once."""

import json
import random
from itertools import accumulate, count, pairwise

import pytest

from folkmoot.errors import ModelError
from folkmoot.models import Request
from folkmoot.models.formats import DONE
from folkmoot.models.providers.anthropic import AnthropicReader
from folkmoot.models.providers.chat_format import ChatReader
from folkmoot.models.providers.gemini import GeminiReader
from folkmoot.models.providers.ollama import OllamaReader
from folkmoot.models.providers.responses import ResponsesReader
from folkmoot.models.thinking import ThinkingSplitter, split_thinking
from folkmoot.usage import Price
from tests.providers.conftest import APIS
from tests.providers.strict.server import Says, Seen

USAGE = {"choices": [], "usage": {"prompt_tokens": 30, "completion_tokens": 7}}


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def read(reader, *events):
    for event in events:
        reader.feed(event)
    return reader.reply()


def calls_in(deltas):
    reply = read(ChatReader(), *(delta(tool_calls=[one]) for one in deltas), delta("tool_calls"))
    return [(call.name, call.arguments) for call in reply.tool_calls]


def split(rng, text):
    cuts = sorted(rng.sample(range(1, len(text)), rng.randint(0, min(len(text) - 1, 5))))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def random_calls(rng):
    values = ["Bergen", "{}", 'a "}{" b', "你好", 11, [1, 1], {"deep": {}}, None]
    return [
        (rng.choice(["lookup", "book"]), {"n": number, **{key: rng.choice(values) for key in rng.sample("abc", 2)}})
        for number in range(rng.randint(1, 4))
    ]


SPLITTINGS = {
    "in pieces": split,
    "whole": lambda rng, text: [text],
    "after an empty object": lambda rng, text: ["{}", *split(rng, text)],
    "before an empty object": lambda rng, text: [*split(rng, text), "{}"],
    "all so far each time": lambda rng, text: list(accumulate(split(rng, text))),
    "in pieces and then whole": lambda rng, text: [*split(rng, text), text],
    "then encoded twice": lambda rng, text: [*split(rng, text), json.dumps(text)],
    "whole twice": lambda rng, text: [text, text],
    "each piece twice": lambda rng, text: [piece for piece in split(rng, text) for _ in range(2)],
}
# The index and the id of a call's delta, and whether it has the name, from: the call's number, the delta's number
# in the whole stream, and whether it is the call's first.
NUMBERINGS = {
    "as OpenAI does": lambda call, n, first: (call, f"c{call}" if first else None, first),
    "id and name every time": lambda call, n, first: (call, f"c{call}", True),
    "one index": lambda call, n, first: (0, f"c{call}" if first else "", first),
    "no index": lambda call, n, first: (None, f"c{call}", first),
    "no id": lambda call, n, first: (call, None, first),
    "no id, and the name every time": lambda call, n, first: (call, None, True),
    "one id": lambda call, n, first: (call, "same", first),
    "neither index nor id": lambda call, n, first: (None, None, first),
    "a new index every time": lambda call, n, first: (n, f"c{call}" if first else None, first),
    "a new index, with id and name": lambda call, n, first: (n, f"c{call}", True),
    "a new id every time": lambda call, n, first: (call, f"c{n}", first),
}


@pytest.mark.parametrize("numbering", NUMBERINGS)
def test_each_call_comes_out_once(numbering):
    rng = random.Random(numbering)
    for splitting in [*SPLITTINGS] * 30:
        calls, numbers, deltas = random_calls(rng), count(), []
        for position, (name, arguments) in enumerate(calls):
            pieces = rng.choice([[], [""]]) + SPLITTINGS[splitting](rng, json.dumps(arguments, ensure_ascii=False))
            for place, piece in enumerate(pieces):
                index, call_id, is_named = NUMBERINGS[numbering](position, next(numbers), place == 0)
                function = {"name": name if is_named else None, "arguments": piece}
                deltas.append({"index": index, "id": call_id, "function": function})

        assert [(name, json.loads(text)) for name, text in calls_in(deltas)] == calls, (splitting, deltas)


@pytest.mark.parametrize("numbering", ["as OpenAI does", "id and name every time", "no index", "no id", "one id"])
def test_calls_may_interleave_and_be_summed_up_at_the_end(numbering):
    rng = random.Random(numbering)
    for _ in range(200):
        calls, deltas = random_calls(rng), []
        waiting = [["", *split(rng, json.dumps(arguments))] for _, arguments in calls]
        order = [position for position, pieces in enumerate(waiting) for _ in pieces[1:]]
        rng.shuffle(order)
        for n, position in enumerate([*range(len(calls)), *order]):
            index, call_id, is_named = NUMBERINGS[numbering](position, n, n < len(calls))
            function = {"name": calls[position][0] if is_named else "", "arguments": waiting[position].pop(0)}
            deltas.append({"index": index, "id": call_id, "function": function})
        if rng.random() < 0.5:
            deltas += [
                {**opening, "function": {"name": name, "arguments": json.dumps(arguments)}}
                for opening, (name, arguments) in zip(deltas, calls, strict=False)
            ]

        assert [(name, json.loads(text)) for name, text in calls_in(deltas)] == calls, deltas


def test_two_calls_that_are_alike_but_for_their_ids_both_run():
    for arguments in ("", "{}", '{"sides": 6}'):
        twins = [{"index": 0, "id": call_id, "function": {"name": "roll", "arguments": arguments}} for call_id in "ab"]

        assert len(calls_in(twins)) == 2


def test_a_name_may_come_in_pieces_or_after_its_arguments():
    assert calls_in(
        [
            {"index": 0, "id": "a", "function": {"name": "look"}},
            {"index": 0, "function": {"name": "up", "arguments": "{}"}},
            {"index": 1, "id": "b", "function": {"arguments": '{"n": 1}'}},
            {"index": 1, "function": {"name": "book"}},
        ]
    ) == [("lookup", "{}"), ("book", '{"n": 1}')]


@pytest.mark.parametrize("pieces", [['{"sum": 5}', '{"sum": 500}'], ['{"sum": ', "5"], ["[1]"], ["five"]])
def test_arguments_with_no_one_reading_are_left_for_the_model_to_mend(pieces):
    deltas = [{"index": 0, "id": "a", "function": {"name": "pay", "arguments": piece}} for piece in pieces]

    assert calls_in(deltas) == [("pay", "".join(pieces))]


def test_a_stream_that_is_done_and_has_usage_needs_no_finish_reason():
    assert read(ChatReader(), delta(content="Hi."), USAGE, DONE).finish == "stop"
    assert read(ChatReader(cap=7), delta(content="Hi"), USAGE, DONE).finish == "length"
    for ending in ([USAGE], [DONE]):  # either alone is how a stream that broke off looks
        with pytest.raises(ModelError, match="stopped before its end"):
            read(ChatReader(), delta(content="Hi"), *ending)


def test_an_empty_call_beside_the_text_is_no_call():
    blank = {"name": "", "arguments": ""}

    for fields in ({"function_call": blank}, {"tool_calls": [{"index": 0, "id": "", "function": blank}]}):
        reply = read(ChatReader(), delta(content="Hi.", **fields), delta("stop", **fields))

        assert (reply.text, reply.tool_calls) == ("Hi.", ())


def test_a_whole_message_after_its_deltas_is_not_added_to_them():
    whole = {"choices": [{"message": {"content": "Good day"}, "finish_reason": "stop"}]}

    assert read(ChatReader(), delta(content="Good"), delta(content=" day"), whole).text == "Good day"


def test_reasoning_between_tags_is_told_from_the_answer_wherever_the_pieces_break():
    rng = random.Random(3)
    words = ["Hm", " ", "\n", "<", "<b>", "</th", "`</think>`", "<think", "1 < 2"]
    for _ in range(2000):
        thought, answer = ("".join(rng.choices(words, k=rng.randint(0, 5))) for _ in range(2))
        tag = rng.choice(["think", "THINK", "thinking"])
        text = rng.choice([f"\n<{tag}>{thought}.</{tag}>\n\n", ""]) + f"A{answer}."
        splitter = ThinkingSplitter()

        heard = [splitter.feed(piece) for piece in split(rng, text)]

        assert tuple(map("".join, zip(*heard, strict=True))) == split_thinking(text), text


def damaged(rng, value):
    """`value` with one of its parts dropped or replaced."""
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        copy = value.copy()
        key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        if rng.random() < 0.2:
            del copy[key]
        else:
            copy[key] = damaged(rng, copy[key])
        return copy
    return rng.choice([None, -5, 10**6, 1.5, float("inf"), "", "x", [], {}, [None], {"x": 1}, True])


READERS = [ChatReader, ResponsesReader, lambda: AnthropicReader({"messages": []}), GeminiReader, OllamaReader]


@pytest.mark.parametrize(
    ("kind", "reader"), list(zip(APIS, READERS, strict=True)), ids=[kind.__name__ for kind in APIS]
)
def test_a_damaged_stream_gives_a_sound_reply_or_an_error(start, kind, reader):
    rng, server, replies = random.Random(11), start(kind), 0
    says = Says("Looking.", [("lookup", {"town": "Oslo"})], "c2ln", usage=(30, 7, 20, 4))
    events = list(server.events(says, Seen({"messages": [], "stream_options": {"include_usage": True}}, {})))
    for _ in range(1500):
        one, sent = reader(), list(events)
        position = rng.randrange(len(sent))
        sent[position : position + 1] = rng.choice([[damaged(rng, sent[position])]] * 4 + [[], [sent[position]] * 2])
        try:
            for event in sent:
                one.relay(event, Request("", []), None)
            reply = one.finish()
        except ModelError:
            continue
        replies += 1
        texts = [reply.text, *(part for call in reply.tool_calls for part in (call.id, call.name, call.arguments))]
        assert all(isinstance(text, str) for text in texts)
        assert reply.tokens is None or (min(reply.tokens) >= 0 and Price(1, 2, 0.1, 1.25).of(reply.tokens) >= 0)
    assert replies > 300
