"""How much of a turn is new, by its words alone. Real loops reword, but soon run out of words to do it with."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

_MOST_REMEMBERED = 24  # turns
_STEM = 5  # letters, so that "confirm" and "confirmation" are one word in most languages
_SHORTEST_WORD = 4  # shorter ones are mostly grammar
_NEW_SHARE = 0.6  # of a turn's words, which it must pass to add something
_MANY_WORDS = 10  # so many new ones add something, however long the turn
_SHORTEST_DRAFT = 20  # words
_KEPT_SHARE = 0.7  # of a draft's pairs of words, for the next to be a revision of it


class Novelty:
    """The words of a chat's recent turns."""

    def __init__(self) -> None:
        self._recent: deque[frozenset[str]] = deque(maxlen=_MOST_REMEMBERED)
        self._last_by: dict[str, frozenset[tuple[str, str]]] = {}

    def note(self, terms: Sequence[str]) -> None:
        """Remember what was said. `terms` are its words, or characters where those stand in."""
        self._recent.append(_words(terms))

    def adds(self, speaker: str, terms: Sequence[str]) -> bool:
        """Whether a speaker's turn adds anything to what has been noted."""
        words, pairs = _words(terms), frozenset(pairwise(terms))
        new = words.difference(*self._recent)
        kept = pairs & self._last_by.get(speaker, frozenset())
        self._last_by[speaker] = pairs

        has_new_number = any(character.isdigit() for word in new for character in word)
        is_revision = len(terms) >= _SHORTEST_DRAFT and len(kept) >= _KEPT_SHARE * len(pairs)
        is_mostly_new = len(new) > _NEW_SHARE * len(words)
        return bool(new) and (has_new_number or is_revision or is_mostly_new or len(new) >= _MANY_WORDS)


def _words(terms: Sequence[str]) -> frozenset[str]:
    """Numbers, the stems of words that carry meaning, and pairs of characters in a script with no spaces."""
    numbers = {term for term in terms if any(map(str.isdigit, term))}
    stems = {term[:_STEM] for term in terms if len(term) >= _SHORTEST_WORD}
    unspaced = {first + second for first, second in pairwise(terms) if len(first + second) == 2 and not first.isascii()}
    return frozenset((numbers | stems | unspaced) or terms)
