"""Ids for calls that a scope's owner didn't make itself, as in the branches of an `asyncio.gather`.

Such calls come in no fixed order, so an id is `k<call>-<after>-<n>`: a fingerprint of the call, one of the call that
its branch made before, and a count. Say two branches each look up a name, make a voucher and send it:

    look_up("ann") -> kA-0-0    new_voucher() -> kV-a-0    send("ann", 1) -> kS-v-0
    look_up("bob") -> kB-0-0    new_voucher() -> kV-b-0    send("bob", 2) -> kT-w-0

The two `new_voucher()` calls are alike, but each record belongs to the task that replays the look-up before it. In a
pool of workers, though, work moves between tasks. So a record is let go once its task has ended or gone another way,
and a task that wants another's record waits to see which it will be.
"""

from __future__ import annotations

import asyncio
import re
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from folkmoot.events import RunStarted, parent_of
from folkmoot.journal.log import Log
from folkmoot.run.arguments import Arguments, OpaqueObjects
from folkmoot.values import fingerprint

PATIENCE_SECONDS = 5  # how much slower than before a branch may be, while another waits for it
_LONGEST_PAUSE_SECONDS = 600
_POLL_SECONDS = 0.005
_KEYED = re.compile(r"(.*k[0-9a-f]{16})-([0-9a-f]{6})-\d+(?:h([0-9a-f]{6})(x?))?(\..*)?")
_NOTHING_BEFORE = fingerprint("")[:6]

Fits = Callable[[str], bool]  # whether the record at a step could be a call's, where its key doesn't say
Caller = asyncio.Task[Any] | threading.Thread | None


class Ambiguous(Exception):
    """A replay can't tell whose the record at `step` is."""

    def __init__(self, step: str, why: str) -> None:
        super().__init__(why)
        self.step = step


class Call:
    """A call from a branch. `key` is its parent's path and `k<call>`, and `step` its id once it has one."""

    def __init__(self, key: str, caller: Caller, arguments: Arguments | None = None, fits: Fits | None = None) -> None:
        self.key, self.caller, self.fits = key, caller, fits
        self.before = previous.get()
        previous.set(self)
        self.step = ""
        self.has_moved_on = False  # whether its task has made its next call
        self.could_be_an_item = not (arguments and arguments.are_empty)
        self.objects: tuple[int, ...] = ()  # a number for each of its opaque arguments
        self.hint = ""
        self.twins: list[_Record] = []  # records that it, or a call before it, may have swapped with another branch
        # The calls after which its task, and the tasks above that, were created.
        self.forked_from: tuple[Call, ...] = self.before.forked_from if self.before else ()
        if self.before and self.before.caller is not caller:
            self.forked_from += (self.before,)

    @property
    def after(self) -> str:
        return _digest(self.before.step) if self.before else _NOTHING_BEFORE


previous: ContextVar[Call | None] = ContextVar("folkmoot_previous_call", default=None)  # a new task inherits it


@dataclass(eq=False)
class _Record:
    step: str
    after: str
    hint: str
    has_twin: bool  # another object made the same call, and their hints were alike too
    follows: _Record | None = None
    claimed_by: Call | None = None


class Branches:
    """Gives each call of one attempt at a run its id: that of its own record, or else a new one."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._alike: dict[str, list[_Record]] = defaultdict(list)  # by the call's key
        self._unclaimed: dict[str, dict[str, list[_Record]]] = defaultdict(dict)  # by that, and what they came after
        self._followers: dict[str, list[_Record]] = defaultdict(list)  # by the step that they followed
        self._taken = set(log.steps())
        self._counts: Counter[str] = Counter()
        self._first_objects: dict[tuple[str, str, str], tuple[int, ...]] = {}
        self._objects = OpaqueObjects()
        self._drifted: set[tuple[int, ...]] = set()
        self._last_claim = 0.0
        self._lock = threading.Lock()  # a branch may be a thread
        self._index()

    def _index(self) -> None:
        by_digest: dict[tuple[str, str], _Record] = {}
        for step in self._log.steps():
            parts = _KEYED.fullmatch(step)
            if not parts or (parts[5] and not self._is_misplaced(step, parts[1])):
                continue
            key, parent = parts[1], parent_of(parts[1])
            record = by_digest[parent, _digest(step)] = _Record(step, parts[2], parts[3] or "", bool(parts[4]))
            self._alike[key].append(record)
            self._unclaimed[key].setdefault(record.after, []).append(record)
        for (parent, _), record in by_digest.items():
            record.follows = by_digest.get((parent, record.after))
            if record.follows:
                self._followers[record.follows.step].append(record)

    def _is_misplaced(self, step: str, key: str) -> bool:
        """Format 1 could give a repeated call an id within the record of its twin."""
        started = self._log.find(RunStarted, step)
        return started is not None and key.endswith(fingerprint(started.name, started.fingerprint))

    def has_records(self, key: str) -> bool:
        """Whether the journal held any call with this key when the attempt began."""
        return key in self._alike

    def claim_now(self, call: Call) -> str:
        """For a call whose task is unknown: its own record, or any of that call, or a new id."""
        with self._lock:
            records = self._own(call) or self._others(call)
            return self._take(call, records[0] if records else None)

    def line_up(self, call: Call, arguments: Arguments | None) -> None:
        """Give the call its id as it is made, if nothing is in the way."""
        with self._lock, suppress(Ambiguous):  # `claim` meets it again
            if arguments and arguments.opaque:
                call.objects, call.hint = self._objects.identify(arguments)
            self._try(_first_in_line(call))

    async def claim(self, call: Call, is_over: Callable[[], bool]) -> str | None:
        """The call's id, once it is clear. None if its scope `is_over` first. Raises `Ambiguous`."""
        began = time.monotonic()
        while not is_over():
            if call.step:
                return call.step
            with self._lock:
                first = _first_in_line(call)
                in_the_way = self._try(first)
                if in_the_way and time.monotonic() - max(began, self._last_claim) > self._patience(in_the_way):
                    self._decide_without_them(first)
            if not first.step:
                await asyncio.sleep(_POLL_SECONDS)
        return None

    def _try(self, call: Call) -> list[_Record]:
        """Give the call its id, or return the records that other tasks must claim or let go of first."""
        self._check_twins(call)
        own = self._own(call)
        fitting = [record for record in own if record.hint == call.hint or call.objects in self._drifted]
        if fitting:
            self._take(call, fitting[0])
            return []
        self._move_on(call)
        others = self._others(call)
        free = next((one for one in others if one.hint == call.hint and _is_free(one, call)), None)
        in_the_way = [] if free else others or self._not_yet_replayed(call)
        if not in_the_way:
            self._take(call, free)
        return in_the_way

    def _decide_without_them(self, call: Call) -> str:
        """The tasks that it waited for have not come."""
        own, others, left = self._own(call), self._others(call), self._not_yet_replayed(call)
        hints = {record.hint for record in self._alike.get(call.key, ()) if record.after == call.after}
        if own and len(hints) == 1:  # only one object made this call, so it is this one, and its attributes drifted
            self._drifted.add(call.objects)
            return self._take(call, own[0])
        if own:
            raise Ambiguous(own[0].step, _ALIKE_OBJECTS)
        if others and call.could_be_an_item:
            raise Ambiguous(others[0].step, _ANOTHER_BRANCH)
        if left:
            raise Ambiguous(left[0].step, _ANOTHER_WAY)
        return self._take(call, None)

    def _check_twins(self, call: Call) -> None:
        """Refuse if different opaque objects could each claim one record."""
        if not call.objects:
            return
        is_twin = self._is_twin(call)
        for record in self._alike.get(call.key, ()):
            if record.after != call.after:
                continue
            claimant = record.claimed_by
            went_to_another = claimant is not None and claimant.objects != call.objects
            if record.hint == call.hint and (record.has_twin or is_twin or went_to_another):
                raise Ambiguous(record.step, _ALIKE_OBJECTS)

    def _is_twin(self, call: Call) -> bool:
        return self._first_objects.setdefault((call.key, call.after, call.hint), call.objects) != call.objects

    def _own(self, call: Call) -> list[_Record]:
        return _fitting(call, self._unclaimed.get(call.key, {}).get(call.after, []))

    def _others(self, call: Call) -> list[_Record]:
        return _fitting(call, [one for records in self._unclaimed.get(call.key, {}).values() for one in records])

    def _not_yet_replayed(self, call: Call) -> list[_Record]:
        """Records of other calls that someone must make again before this one can safely count as new."""
        return self._left_behind(call) or self._after_swaps(call) or self._unconfirmed(call)

    def _left_behind(self, call: Call) -> list[_Record]:
        """What its branch did next before, and nobody has done yet. Until someone has, the input may have changed."""
        is_same_task = call.before and call.before.caller is call.caller
        return self._next_after(call.before.step) if call.before and is_same_task else []

    def _after_swaps(self, call: Call) -> list[_Record]:
        """What followed the twins of records that its branch took, and nobody has done yet. It may be this branch's."""
        unclaimed, pending = [], list(call.before.twins) if call.before else []
        while pending:
            step = pending.pop().step
            unclaimed += self._next_after(step)
            pending += [record for record in self._followers.get(step, ()) if record.claimed_by]
        if call.before and not unclaimed:
            call.before.twins = []  # so that later calls need not look again
        return unclaimed

    def _unconfirmed(self, call: Call) -> list[_Record]:
        """What followed this same call in the record of another task, which may have taken ours by mistake."""
        # Whatever it came after: on an earlier attempt our branch may have taken that record, and built on it.
        taken = [record for record in self._alike.get(call.key, ()) if record.claimed_by]
        return [record for twin in _fitting(call, taken) for record in self._next_after(twin.step)]

    def _next_after(self, step: str) -> list[_Record]:
        """The unclaimed records that began once `step` had ended. If it has run again since, there are none."""
        under = self._log.under
        unclaimed = (record for record in self._followers.get(step, ()) if not record.claimed_by)
        return [record for record in unclaimed if under(step)[-1].seq < under(record.step)[0].seq]

    def _patience(self, records: list[_Record]) -> float:
        under = self._log.under
        pauses = [under(one.step)[0].at - under(one.follows.step)[-1].at for one in records if one.follows]
        return PATIENCE_SECONDS + max([0, *(pause for pause in pauses if pause < _LONGEST_PAUSE_SECONDS)])

    def _move_on(self, call: Call) -> None:
        if call.before and call.before.caller is call.caller:
            call.before.has_moved_on = True

    def _take(self, call: Call, record: _Record | None) -> str:
        self._move_on(call)
        call.twins = call.before.twins if call.before else []
        if record:
            twins = [one for one in self._alike[call.key] if one.after == record.after and one is not record]
            call.twins = call.twins + _fitting(call, [one for one in twins if one.hint == record.hint])
            self._unclaimed[call.key][record.after].remove(record)
            record.claimed_by, call.step, self._last_claim = call, record.step, time.monotonic()
        else:
            call.step = self._new_id(call)
        call.before = None  # or a long branch would keep every call alive
        return call.step

    def _new_id(self, call: Call) -> str:
        own = f"{call.key}-{call.after}"
        suffix = f"h{call.hint}{'x' if self._is_twin(call) else ''}" if call.objects else ""
        while f"{own}-{self._counts[own]}{suffix}" in self._taken:
            self._counts[own] += 1
        step = f"{own}-{self._counts[own]}{suffix}"
        self._taken.add(step)
        return step


_ALIKE_OBJECTS = (
    "Parallel branches made this call with objects that count only by their type, so their records can't be told "
    "apart. Make each branch a @step, or give the call a plain argument that differs, such as an id."
)
_ANOTHER_BRANCH = (
    "Its record belongs to a parallel branch that has neither made the call again nor ended. Make each branch, or "
    "each item that a worker takes, a @step."
)
_ANOTHER_WAY = (
    "Its branch now makes another call in its place, so its input has changed, or two branches began with the same "
    "call and have swapped results. Undo the change, or make each branch a @step."
)


def _digest(step: str) -> str:
    return fingerprint(step)[:6]


def _fitting(call: Call, records: list[_Record]) -> list[_Record]:
    return [record for record in records if call.fits(record.step)] if call.fits else records


def _first_in_line(call: Call) -> Call:
    """The earliest call of its branch that has no id, since each id is made from the one before."""
    while call.before and not call.before.step:
        call = call.before
    return call


def _is_free(record: _Record, wanted_by: Call) -> bool:
    """Whether a task that didn't replay the call before the record may take it."""
    if not record.follows:
        return True
    holder = record.follows.claimed_by
    if not holder:
        return False
    return holder.has_moved_on or holder in wanted_by.forked_from or _is_out_of_work(holder.caller)


def _is_out_of_work(caller: Caller) -> bool:
    """Whether it has finished, or is a worker that waits at its queue."""
    if not isinstance(caller, asyncio.Task):
        return not (caller and caller.is_alive())
    if caller.done():
        # One that a pause or a failure cut short still has its calls to make, on the next attempt.
        return not caller.cancelled() and caller.exception() is None
    awaited: Any = caller.get_coro()
    while awaited and getattr(awaited, "cr_code", None) is not asyncio.Queue.get.__code__:
        awaited = getattr(awaited, "cr_await", None)
    return awaited is not None
