"""Finding things in what a model wrote. Each function takes time in proportion to the text."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Any

_THINKING = re.compile(r"(?<!`)<(/?)think(?:ing)?>", re.IGNORECASE)
_OPENER = re.compile(r"[{\[]")
_MOST_FALSE_STARTS = 64
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, and Korean joins particles to them.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_UNSPACED = re.compile(f"[{UNSPACED}]")


def without_thinking(text: str) -> str:
    """Drop `<think>` blocks. A lone closing tag ends one that began with the text; a lone opening one never ends."""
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
    """The whole text as JSON, or else each outermost object or array in it, whatever fences and prose surround them."""
    decoder = json.JSONDecoder(strict=False)  # models put raw line ends in strings
    bare = text.strip()
    if bare.startswith("```"):
        bare = bare.partition("\n")[2].partition("```")[0]
    try:
        yield decoder.decode(bare)
    except (ValueError, RecursionError):
        position, false_starts = 0, 0
        while false_starts < _MOST_FALSE_STARTS and (opener := _OPENER.search(text, position)):
            try:
                value, position = decoder.raw_decode(text, opener.start())
                yield value
            except (ValueError, RecursionError) as error:
                position = max(getattr(error, "pos", 0), opener.end())
                false_starts += 1


def _joins(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" and not _UNSPACED.match(character)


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
