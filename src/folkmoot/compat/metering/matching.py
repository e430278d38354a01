"""Which record a request gets on a resume, and noticing a request that takes the place of a recorded one.

A program's threads and tasks keep no fixed order, so a step's label is `h<request>-<after>-<n>`: the request's
fingerprint, that of the request which its task or thread made before, and a count. A request gets the record with its
own label, or else any unclaimed record of the same request, as when work moves between the workers of a pool.

A new request is in order if it carries on a branch that has used up its records. It is a change if the journal holds
another request at the same place in the same conversation, or if the program made its calls one at a time and some
are yet to be replayed. Either may be a parallel branch that is a little late, so the request waits a moment for those.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from folkmoot.events import CallEnded, CallStarted, Notice, RunStarted, parent_of
from folkmoot.journal.log import Log
from folkmoot.journal.recording import Recording

PATIENCE_SECONDS = 2.0  # since the last record was claimed
CHANGE_LABEL = "request-changed"
_POLL_SECONDS = 0.02


@dataclass(eq=False, slots=True)
class Place:
    """A step for one request. It has a `recording` if the request is answered there."""

    label: str
    fingerprint: str
    after: str
    recording: Recording | None = None


class Matcher:
    """Hands out the places within one step, for one attempt at the run."""

    def __init__(self, log: Log, step: str) -> None:
        self._step = step
        self._unclaimed: dict[str, list[Place]] = defaultdict(list)  # by the request's fingerprint
        self._expected: dict[Place, None] = {}  # answered, and not yet asked for again
        self._labels: set[str] = set()
        self._afters: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._was_parallel = False
        self._last_claim = 0.0
        self._waiting_to_claim = 0
        self._index(log)

    def _index(self, log: Log) -> None:
        places: dict[str, Place] = {}
        in_flight: set[str] = set()
        latest: Place | None = None
        for event in log.under(self._step):
            label = event.step.rpartition(".")[2]
            if isinstance(event, RunStarted) and not event.step:
                in_flight.clear()
            elif parent_of(event.step) != self._step:
                continue
            elif isinstance(event, Notice) and label.startswith(CHANGE_LABEL):
                self._expected.clear()  # the program has gone another way since
            elif isinstance(event, CallStarted) and label.startswith("h"):
                latest = places.setdefault(label, Place(label, event.fingerprint, label.split("-")[1]))
                in_flight.add(label)
                self._was_parallel |= len(in_flight) > 1
            elif isinstance(event, CallEnded) and label in places:
                in_flight.discard(label)
                place = places[label]
                place.recording = Recording.of(event)
                self._expected.pop(place, None)
                if place.recording:
                    self._expected[place] = None
        if latest and latest.recording and not latest.recording.is_whole:
            latest.recording = None  # with no call after it, the program may only have been interrupted
            self._expected.pop(latest, None)
        for place in places.values():
            self._unclaimed[place.fingerprint].append(place)
        self._labels, self._afters = set(places), {place.after for place in places.values()}

    async def claim(self, fingerprint: str, after: str) -> Place | None:
        """The place that this request had before, if it was ever made."""
        alike = self._unclaimed.get(fingerprint, [])
        if alike and after not in self._afters:  # this branch never got so far, so these may be another's
            self._waiting_to_claim += 1
            try:
                await self._wait_while(lambda: bool(alike))
            finally:
                self._waiting_to_claim -= 1
        own = (place for place in alike if place.after == after)
        answered = (place for place in alike if place.recording)
        place = next(own, None) or next(answered, None) or next(iter(alike), None)
        if place:
            alike.remove(place)
            self._expected.pop(place, None)
            self._last_claim = time.monotonic()
        return place

    async def displaced_by(self, follows: str) -> list[Place]:
        """The recorded requests that a new one, which carries on the step `follows`, takes the place of."""
        if not self._expected:
            return []
        while True:
            await self._wait_while(lambda: bool(self._rivals(follows)))
            rivals = self._rivals(follows)
            if not (rivals and self._waiting_to_claim):  # or else a rival may be about to be replayed
                return rivals

    def _rivals(self, follows: str) -> list[Place]:
        expected = list(self._expected)
        here = self._own_step(follows)
        same_place = [one for one in expected if one.recording and self._own_step(one.recording.follows) == here]
        return same_place or ([] if self._was_parallel else expected[:1])

    def _own_step(self, step: str) -> str:
        """A conversation that began in another step was replayed with that step, so here it looks new."""
        return step if parent_of(step) == self._step else ""

    async def _wait_while(self, condition: Callable[[], bool]) -> None:
        began = time.monotonic()
        while condition() and time.monotonic() - max(began, self._last_claim) < PATIENCE_SECONDS:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    def expect_nothing(self) -> None:
        """Go on from a change. The records stay, for any request that still matches one."""
        self._expected.clear()

    def new_place(self, fingerprint: str, after: str) -> Place:
        """A place for a request that the journal doesn't hold."""
        stem = f"h{fingerprint}-{after}"
        while f"{stem}-{self._counts[stem]}" in self._labels:
            self._counts[stem] += 1
        place = Place(f"{stem}-{self._counts[stem]}", fingerprint, after)
        self._labels.add(place.label)
        self._afters.add(after)
        return place

    def release(self, place: Place) -> None:
        """The request got no answer, so the next attempt at it takes the same place."""
        self._unclaimed[place.fingerprint].insert(0, place)
        self._afters.add(place.after)
