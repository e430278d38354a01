"""Finding things in what a model wrote. Each function takes time in proportion to the text."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

_THINKING = re.compile(r"(?<!`)<(/?)think(?:ing)?>", re.IGNORECASE)
_OPENER = re.compile(r"[{\[]")
_BROKEN = re.compile(r'[\[\s]{0,20}\{\s*"')
_MOST_FALSE_STARTS = 64
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, and Korean joins particles to them.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"


def answer_of(text: str) -> str:
    """A reply less the reasoning that opens it. A tag anywhere else is something that the model is talking about."""
    text = text.strip()
    opens = _THINKING.match(text)
    for tag in _THINKING.finditer(text):
        if tag[1] and opens:
            return text[tag.end() :].strip()
        if not opens:  # some templates write the opening tag themselves, and the reply has only a closing line
            ends_line = "\n" in (text[tag.start() - 1], text[tag.end() : tag.end() + 1])
            return text[tag.end() :].strip() if tag[1] and ends_line and "```" not in text[: tag.start()] else text
    return "" if opens else text


def without_thinking(text: str) -> str:
    """Drop every `<think>` block. A lone closing tag ends one that began with the text; a lone opener never ends."""
    kept: list[str] = []
    start: int | None = 0
    for tag in _THINKING.finditer(text):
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
        return _joins(edge) and bool(beyond := beyond.removeprefix("_")) and _joins(beyond[0])

    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        whole = not runs_on(word[0], text[max(start - 2, 0) : start][::-1]) and not runs_on(
            word[-1], text[end : end + 2]
        )
        if whole:
            yield start, end
        start = text.find(word, end if whole else start + 1)


def split_asides(text: str, keys: Collection[str]) -> tuple[str, dict[str, str]]:
    """Take closing lines such as `**NEXT:** critic` off a message. Return the rest, and their values by key."""
    found: dict[str, str] = {}
    if not keys:
        return text, found
    # On a line of its own in any letter case, or in capitals at the end of a sentence.
    names = "|".join(keys)
    aside = re.compile(
        rf"(?:^[\s>#*_`-]{{0,8}}(?i:({names}))|(?<=[\s.!?。！？])[*_`]{{0,3}}({names}))[*_` ]{{0,4}}[:：]"
    )
    while len(found) < len(keys):
        before, _, line = text.rstrip().rpartition("\n")
        last = next(reversed(list(aside.finditer(line))), None)
        if not last or (key := (last[1] or last[2]).upper()) in found:
            break
        found[key] = line[last.end() :].strip(" \t*_`")
        text = f"{before}\n{line[: last.start()]}".strip()
    return text, found
