"""Seeded property tests of everything that reads a model's text."""

import json
import random
import sys

import pytest

from folkmoot.agent.reading import answer_of, find_word, json_values, split_asides, without_thinking
from folkmoot.agent.written_calls import written_calls
from folkmoot.chat.names import named_in
from folkmoot.chat.says import without_word
from folkmoot.chat.votes import read_vote
from folkmoot.members.labels import labelled, without_label
from folkmoot.messages import clip, printable

SCRAPS = [
    "{",
    "}",
    "[",
    "]",
    '"',
    "\\",
    ":",
    ",",
    "\n",
    " ",
    "*",
    "_",
    "`",
    "```",
    "<think>",
    "</think>",
    "NEXT",
    "NEXT:",
]
SCRAPS += ["VOTE: ", "agree", "DONE", "ann", "审校", "🙂", "é", "\u0301", "\x1b[2J", "\0", "1e999", "-", "。"]
NAMES = ["ann", "Ann Lee", "审校", "fact_finder", "Юрист", "C++ dev"]

ASIDES = {"NEXT": NAMES, "VOTE": ["agree", "object", "propose"]}

PARSERS = {
    "thinking": without_thinking,
    "answer": answer_of,
    "json": lambda text: list(json_values(text)),
    "word": lambda text: list(find_word(text, "DONE")),
    "strip": lambda text: without_word(text, "DONE"),
    "asides": lambda text: split_asides(text, ASIDES),
    "names": lambda text: named_in(text, NAMES),
    "vote": read_vote,
    "calls": lambda text: written_calls(text, NAMES),
    "label": lambda text: labelled("ann", without_label(text, NAMES), NAMES),
}


def noise(rng, scraps=SCRAPS):
    return "".join(rng.choices(scraps, k=rng.randrange(30)))


@pytest.mark.parametrize("parser", PARSERS)
def test_no_text_crashes_a_parser(parser):
    rng = random.Random(parser)
    kinds = {type(PARSERS[parser](noise(rng))) for _ in range(3000)}

    assert kinds <= {type(PARSERS[parser]("")), str}


def python_calls(function, text):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        function(text)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("parser", PARSERS)
def test_a_parser_s_work_grows_no_faster_than_its_text(parser):
    for unit in [*SCRAPS, '{"a":', "[1,", " DONE", "\nNEXT: ann", " NEXT:", "ann "]:
        small, large = (python_calls(PARSERS[parser], unit * count) for count in (300, 3000))
        assert large <= 12 * small + 1000, unit
        PARSERS[parser](unit * 100_000)  # work within one call is not counted, but were it quadratic this would hang


def test_json_is_found_in_any_prose():
    rng = random.Random(1)
    prose = ["Here: ", "\n", "```json\n", "\n```", "{oops} ", "[see] ", "审校", "*"]
    for _ in range(1000):
        value = {noise(rng): [noise(rng), rng.random(), None]}

        assert value in json_values(noise(rng, prose) + json.dumps(value) + noise(rng, prose))


def test_a_name_is_found_however_it_is_dressed():
    rng = random.Random(2)
    for _ in range(1000):
        name = rng.choice(NAMES)
        dressed = rng.choice([str.upper, str.lower, str.title])(name).replace("_", rng.choice(["_", " ", "\\_", "-"]))
        before, after = rng.choice(
            [("**", "**"), ("I pick ", "."), ('"', '"'), ("`", "`\n"), ("<think>ann</think>", "")]
        )

        assert named_in(before + dressed + after, NAMES) == name


def test_closing_lines_come_off_and_leave_the_message():
    rng = random.Random(3)
    for _ in range(1000):
        body = "Text " + noise(rng, ["word ", "\n", "Next steps: none. ", "审校"]) + "ends."
        lines = [
            rng.choice(["{}: {}", "**{}:** {}", "`{}: {}`", "{}：{}"]).format(*one)
            for one in [("NEXT", "ann"), ("VOTE", "agree")]
        ]
        rng.shuffle(lines)

        found = split_asides(body + "".join(rng.choice(["\n", "\r\n\n", " "]) + line for line in lines), ASIDES)

        assert found == (body, {"NEXT": "ann", "VOTE": "agree"})


def test_clipped_text_fits_and_printed_text_has_no_controls():
    rng = random.Random(4)
    for _ in range(1000):
        text, limit = noise(rng) * 5, rng.randint(40, 200)

        assert len(clip(text, limit).encode()) <= limit
        assert not {"\x1b", "\0"} & set(printable(text))
