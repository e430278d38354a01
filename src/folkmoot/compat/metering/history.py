"""The requests that a run has sent for other frameworks, each stored as its difference from an earlier one.

Every request repeats its conversation, so storing them whole would grow with the square of its length. A `Delta` keeps
the start and the end of an earlier request, and what is new between them. That suits a conversation that grows at its
end, and also a speaker selector's prompt, which has the whole conversation in its middle.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from folkmoot.events import CallEnded
from folkmoot.journal.log import Log
from folkmoot.journal.recording import Delta, Recording

_MOST_REQUESTS = 1024
_MOST_CHARACTERS = 32_000_000
_NEAR_MATCHES_TRIED = 16


@dataclass(eq=False, slots=True)
class Sent:
    """A request that was answered. `input_tokens` is 0 unless the provider counted them."""

    step: str
    text: str
    messages: int
    input_tokens: int


class History:
    """The latest request of each conversation, in memory.

    Attributes:
        held: The tokens of each response and item that a provider keeps, and that a later request may name by id.
    """

    def __init__(self, log: Log) -> None:
        self._latest: deque[Sent] = deque()  # newest first
        self._characters = 0
        self.held: dict[str, int] = {}
        for event in log.events:
            if isinstance(event, CallEnded):
                self.note_held(event)

    def note_held(self, ended: CallEnded) -> None:
        """Take note of the ids in a reply."""
        recording = Recording.of(ended)
        if recording and recording.ids:
            response, *items = recording.ids
            self.held[response] = ended.tokens.input + ended.tokens.output
            self.held.update(dict.fromkeys(items, ended.tokens.output))

    def carried_on_by(self, text: str) -> Sent | None:
        """The request whose conversation `text` carries on."""
        return next((sent for sent in self._latest if text.startswith(sent.text)), None)

    def add(self, sent: Sent, in_place_of: Sent | None) -> None:
        """Remember an answered request, and forget the oldest when there are too many."""
        if in_place_of and in_place_of in self._latest:
            self._latest.remove(in_place_of)
            self._characters -= len(in_place_of.text)
        self._latest.appendleft(sent)
        self._characters += len(sent.text)
        while len(self._latest) > _MOST_REQUESTS or (self._characters > _MOST_CHARACTERS and len(self._latest) > 1):
            self._characters -= len(self._latest.pop().text)

    def delta(self, text: str, earlier: Sent | None) -> Delta:
        """The smallest way that we find to store `text`, which carries on `earlier` if that is given."""
        if earlier:
            return Delta(earlier.step, len(earlier.text), text[len(earlier.text) :], 0)
        ends = [(sent.step, *shared_ends(sent.text, text)) for sent in islice(self._latest, _NEAR_MATCHES_TRIED)]
        base, start, end = max(ends, key=lambda one: one[1] + one[2], default=("", 0, 0))
        return Delta(base, start, text[start : len(text) - end], end)


def shared_ends(old: str, new: str) -> tuple[int, int]:
    """How many characters two texts share at their start, and how many more at their end."""
    shorter = min(len(old), len(new))
    start = _longest(shorter, lambda low, high: old[low:high] == new[low:high])
    end = _longest(
        shorter - start,
        lambda low, high: old[len(old) - high : len(old) - low] == new[len(new) - high : len(new) - low],
    )
    return start, end


def _longest(most: int, agree: Callable[[int, int], bool]) -> int:
    """The length of the longest run from 0 that agrees. Halving compares slices, which is far faster than a loop."""
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if agree(low, middle) else (low, middle - 1)
    return low
