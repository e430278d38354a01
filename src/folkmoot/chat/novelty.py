"""How much of a turn is new, by its words alone. Real loops reword, but soon run out of words to do it with."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

_MOST_REMEMBERED = 24  # turns
_STEM = 5  # letters, so that "confirm" and "confirmation" are one word in most languages
_SHORTEST_WORD = 4  # shorter ones are mostly grammar
_NEW_SHARE = 0.4  # of a turn's words, for it to add something
_SHORTEST_DRAFT = 20  # words
_KEPT_SHARE = 0.7  # of a draft's pairs of words, for the next to be a revision of it


class Novelty:
    """The words of a chat's recent turns."""

    def __init__(self) -> None:
        self._recent: deque[frozenset[str]] = deque(maxlen=_MOST_REMEMBERED)
        self._last_by: dict[str, frozenset[tuple[str, str]]] = {}

    def adds(self, speaker: str, terms: Sequence[str]) -> bool:
        """Note a turn, and say whether it adds anything. `terms` are its words, or characters where those stand in."""
        words, pairs = _words(terms), frozenset(pairwise(terms))
        new = words.difference(*self._recent)
        kept = pairs & self._last_by.get(speaker, frozenset())
        self._recent.append(words)
        self._last_by[speaker] = pairs

        has_new_number = any(character.isdigit() for word in new for character in word)
        is_revision = len(terms) >= _SHORTEST_DRAFT and len(kept) >= _KEPT_SHARE * len(pairs)
        return bool(new) and (has_new_number or is_revision or len(new) >= _NEW_SHARE * len(words))


def _words(terms: Sequence[str]) -> frozenset[str]:
    """Numbers, the stems of words that carry meaning, and pairs of characters in a script with no spaces."""
    numbers = {term for term in terms if any(map(str.isdigit, term))}
    stems = {term[:_STEM] for term in terms if len(term) >= _SHORTEST_WORD}
    unspaced = {first + second for first, second in pairwise(terms) if len(first + second) == 2 and not first.isascii()}
    return frozenset((numbers | stems | unspaced) or terms)
