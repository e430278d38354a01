"""Finding things in what a model wrote. Each function takes time in proportion to the text."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from folkmoot.members.labels import fold
from folkmoot.models.thinking import THINKING_TAG, answer_of as answer_of

_OPENER = re.compile(r"[{\[]")
_BROKEN = re.compile(r'[\[\s]{0,20}\{\s*"')
_MOST_FALSE_STARTS = 64
_LINE_OPENING = re.compile(r"[\s#*_`(\[-]{0,8}")
_LEAD_IN = ", so"  # as in "It is the cheapest, so VOTE: agree"
_SENTENCE_END = re.compile(
    rf"(?:[.!?。！？][\"'”)*_]{{0,3}}|\b[A-Z]{{2,}}[*_]{{0,3}}|{_LEAD_IN})\s{{0,4}}[*_`(\[]{{0,3}}$"
)
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, and Korean joins particles to them.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"


def without_thinking(text: str) -> str:
    """Drop every `<think>` block. A lone closing tag ends one that began with the text; a lone opener never ends."""
    kept: list[str] = []
    start: int | None = 0
    for tag in THINKING_TAG.finditer(text):
        if tag[1]:
            if start is not None:
                kept.clear()
            start = tag.end()
        elif start is not None:
            kept.append(text[start : tag.start()])
            start = None
    return "".join(kept) + ("" if start is None else text[start:])


def json_values(text: str) -> Iterator[Any]:
    """The JSON in a reply, likeliest first: all of it, a fenced block, then objects and arrays in prose by length."""
    decoder = json.JSONDecoder(strict=False)  # models put raw line ends in strings
    fenced = [block.partition("\n")[2] for block in text.split("```")[1::2]]
    for whole in (text, *fenced[:_MOST_FALSE_STARTS]):
        with suppress(ValueError, RecursionError):
            yield decoder.decode(whole)
    found, position, false_starts = [], 0, 0
    while false_starts < _MOST_FALSE_STARTS and (opener := _OPENER.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, opener.start())
            found.append((position - opener.start(), value))
        except (ValueError, RecursionError) as error:
            if _BROKEN.match(text, opener.start()):  # what follows is its parts, and none of them is the answer
                break
            position = max(getattr(error, "pos", 0), opener.end())
            false_starts += 1
    yield from (value for _, value in sorted(found, key=lambda one: -one[0]))


def _joins(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" and (
        character.isascii() or not re.match(f"[{UNSPACED}]", character)
    )


def find_word(text: str, word: str) -> Iterator[tuple[int, int]]:
    """The spans where `word` stands whole: not in `TERMINATED` or `TERMINATE_ALL`, but in `_TERMINATE_` and 审校吧."""

    def runs_on(edge: str, beyond: str) -> bool:
        beyond = beyond.removeprefix("_")
        return _joins(edge) and bool(beyond) and _joins(beyond[0])

    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        before, after = text[max(start - 2, 0) : start][::-1], text[end : end + 2]
        whole = not runs_on(word[0], before) and not runs_on(word[-1], after)
        if whole:
            yield start, end
        start = text.find(word, end if whole else start + 1)


def split_asides(text: str, asides: Mapping[str, Collection[str]]) -> tuple[str, dict[str, str]]:
    """Take lines such as `**NEXT:** critic` out of a message. Return the rest, and their values by key.

    `asides` has the options of each key. An aside has a line of its own, anywhere but in a quotation or a code block,
    or follows a sentence on the last line. Of two with one key, the second is put on a new line of the value.
    """
    if not asides:
        return text, {}
    marker = re.compile(rf"(?<![^\W_])({'|'.join(asides)})[*_` ]{{0,4}}[:：]", re.IGNORECASE | re.ASCII)
    lines = text.rstrip().split("\n")
    in_code = _fenced_lines(lines)
    found: dict[str, list[str]] = {}
    kept: list[str] = []
    for number in reversed(range(len(lines))):
        line, is_last = lines[number], not kept
        markers = [] if number in in_code else list(marker.finditer(line))
        if markers and _opens_asides(line, markers[0], asides, is_last=is_last):
            ends = [*(one.start() for one in markers[1:]), len(line)]
            for one, end in zip(markers, ends, strict=True):
                found.setdefault(one[1].upper(), []).append(line[one.end() : end].strip(" \t\r*_`"))
            line = line[: markers[0].start()].rstrip(" \t#*_`([-")
            if line.endswith(_LEAD_IN):
                line = f"{line.removesuffix(_LEAD_IN)}."
            if line:
                kept.append(line)
        elif line.strip() or kept:
            kept.append(line)
    if not found:
        return text, {}
    values = {key: "\n".join(dict.fromkeys(reversed(given))) for key, given in found.items()}
    return "\n".join(reversed(kept)).strip(), values


def _fenced_lines(lines: list[str]) -> set[int]:
    fences = [number for number, line in enumerate(lines) if line.lstrip().startswith("```")]
    return {number for start, end in zip(fences[::2], fences[1::2], strict=False) for number in range(start, end)}


def _opens_asides(line: str, marker: re.Match[str], asides: Mapping[str, Collection[str]], *, is_last: bool) -> bool:
    before, key = line[: marker.start()], marker[1]
    if _LINE_OPENING.fullmatch(before):
        # Within a message, "Next: preheat the oven" is prose.
        value = fold(line[marker.end() :].strip(" \t\r*_`."))
        return is_last or key.isupper() or any(value == fold(option) for option in asides[key.upper()])
    is_quoted = before.lstrip().startswith(">") or before.count('"') % 2 == 1 or before.count("“") > before.count("”")
    return is_last and key.isupper() and not is_quoted and bool(_SENTENCE_END.search(before[-40:]))
