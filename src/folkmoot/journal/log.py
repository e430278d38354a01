"""A run's events, indexed by step, and everything that is worked out from them: usage, transcript, open questions."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

from folkmoot.errors import StoreError
from folkmoot.events import (
    FORMAT,
    Answered,
    Asked,
    CallEnded,
    CallStarted,
    Event,
    Forked,
    Lent,
    Recorded,
    Repaid,
    RunEnded,
    RunStarted,
    Said,
    ToolEnded,
    ToolStarted,
    Withdrawn,
    parent_of,
    step_in,
)
from folkmoot.journal.codec import Codec, blobs_in
from folkmoot.journal.past import Past
from folkmoot.journal.rounds import rounds_in
from folkmoot.journal.stored import load_message
from folkmoot.messages import Message, ToolRound, carrying
from folkmoot.result import UNFINISHED, Question, Result, Stop
from folkmoot.store import RunInfo, Store
from folkmoot.usage import Tokens, Usage

E = TypeVar("E", bound=Event)

CONVERSATIONS = ("agent", "chat")

# The labels of values that are recorded within a step.
INPUT = "input"  # a run's task, as it passed its hooks
BLOCKED = "blocked"  # why a hook ended a run
PASSED = "passed"  # a reply's text, as it passed its hooks
PAST = "past"  # in a fork, the conversation that its original was in


class Log:
    def __init__(self, store: Store, info: RunInfo) -> None:
        self.store = store
        self.info = info
        self.events: list[Event] = []
        self.past: Past | None = None  # what its conversation held before it
        self._codec = Codec()
        self._latest: dict[tuple[str, str], Event] = {}
        self._under: dict[str, list[Event]] = defaultdict(list, {"": self.events})
        self._origins: dict[str, tuple[str, ...]] = {"": ()}
        self._attempts: list[int] = []  # the seq at which each began
        self._inherited = 0  # how many entries a fork copied
        self._format_2_from = math.inf  # the seq of the first attempt in that format

    async def refresh(self) -> list[Event]:
        """Read, and return, what the store has gained."""
        known = len(self.events)
        for row in await self.store.read(self.info, known):
            for digest in blobs_in(row):
                self._codec.blobs[digest] = await self.store.blob(self.info, digest)
            try:
                event = self._codec.decode(row)
            except (ValueError, LookupError, TypeError) as error:
                raise StoreError(
                    f'Entry {row.seq} of the run "{self.info.id}" in {self.store} is damaged. Restore a backup.'
                ) from error
            self._index(event)
        return self.events[known:]

    def _index(self, event: Event) -> None:
        self.events.append(event)
        self._latest[event.kind, event.step] = event
        step = event.step
        if isinstance(event, RunStarted):
            if step:
                self._origins[step] = (*self.origin(parent_of(step)), event.name)
            else:
                self._attempts.append(event.seq)
                if event.format > 1:
                    self._format_2_from = min(self._format_2_from, event.seq)
        elif isinstance(event, Forked):
            self._inherited = event.seq
        elif isinstance(event, Recorded) and step == PAST:
            self.past = Past.load([event.value])
        elif isinstance(event, Recorded) and step == INPUT and "task" in event.value:
            self._complete_input(event.value)
        event.origin = self.origin(step)
        while step:
            self._under[step].append(event)
            step = parent_of(step)

    def _complete_input(self, passed: dict[str, Any]) -> None:
        """A run's first entry lacks a task that had yet to pass its hooks. Readers find it there all the same."""
        started = self.find(RunStarted, "")
        assert started
        self._latest[started.kind, ""] = replace(started, input={name: passed[name] for name in ("task", "history")})

    @property
    def first_format(self) -> int:
        """The format in which the run began."""
        return 1 if self.events and self.is_format_1(self.events[0]) else FORMAT

    def is_format_1(self, event: Event) -> bool:
        """Whether a release of format 1 wrote this entry."""
        return event.seq < self._format_2_from

    def origin(self, step: str) -> tuple[str, ...]:
        """The names of the nested runs that `step` is in, outermost first."""
        while step not in self._origins:
            step = parent_of(step)
        return self._origins[step]

    def find(self, kind: type[E], step: str) -> E | None:
        """The latest event of this kind at `step`."""
        return cast("E | None", self._latest.get((kind.kind, step)))

    def answer_at(self, step: str) -> CallEnded | None:
        """The reply that stands for the call at `step`, as it passed any hooks. None if it must be asked for."""
        ended = self.find(CallEnded, step)
        if not ended or ended.error:
            return None
        if not ended.held:
            return ended
        passed = self.find(Recorded, step_in(step, PASSED))
        if not passed:
            return None
        calls = ended.tool_calls if passed.value["retry"] is None else ()
        return replace(ended, text=passed.value["text"], native=passed.value["native"], tool_calls=calls)

    def steps(self) -> list[str]:
        """Every step that has an entry, in the order that they began."""
        return list(self._under)

    def under(self, step: str) -> list[Event]:
        return self._under.get(step, [])

    def usage(self, step: str = "", *, in_flight: bool = True) -> Usage:
        """What `step` has spent. A call with no end stands at its worst case, unless `in_flight` leaves those out."""
        total = Usage()
        unsettled: dict[str, CallStarted] = {}
        loans: dict[str, Usage] = {}
        for event in self.under(step):
            if event.seq <= self._inherited:
                continue
            if isinstance(event, CallStarted):
                if lost := unsettled.get(event.step):
                    _add_call(total, lost, None)
                unsettled[event.step] = event
            elif isinstance(event, CallEnded) and (call := unsettled.pop(event.step, None)):
                _add_call(total, call, event)
            elif isinstance(event, ToolStarted) and event.attempt == 1:
                total.tool_calls += 1
                total.by_agent.setdefault(event.agent, Usage()).tool_calls += 1
            elif isinstance(event, Lent) and in_flight:
                loans[event.step] = event.allowance
            elif isinstance(event, Repaid):
                loans[event.step] = event.usage
        for call in unsettled.values() if in_flight else ():
            _add_call(total, call, None)
        for loan in loans.values():
            total.add(loan)
        return total

    def seconds(self, step: str) -> float:
        """How long `step` has run: within each attempt, from its first entry to its last."""
        spans: dict[int, list[float]] = defaultdict(list)
        for event in self.under(step):
            if event.seq > self._inherited:
                spans[bisect_right(self._attempts, event.seq)].append(event.at)
        return sum(times[-1] - times[0] for times in spans.values())

    def said(self, step: str = "") -> list[Said]:
        """The messages of the outermost conversations in `step`, in the order of the journal."""
        return [
            event
            for event in self.under(step)
            if isinstance(event, Said) and self.find(Said, event.step) is event and self._is_outermost(event, step)
        ]

    def _is_outermost(self, said: Said, step: str) -> bool:
        outer = parent_of(said.step)
        while len(outer) > len(step):
            outer = parent_of(outer)
            if (run := self.find(RunStarted, outer)) and run.of in CONVERSATIONS:
                return False
        return True

    def messages(self, step: str = "") -> list[Message]:
        """The transcript, after that of any conversation that the run is in."""
        return [*(self.past.messages if self.past and not step else ()), *self.own_messages(step)]

    def own_messages(self, step: str = "") -> list[Message]:
        """What `step` was given as history, and what was said in it, with the tool calls behind that."""
        started = self.find(RunStarted, step)
        history = (started.input or {}).get("history", ()) if started else ()
        return [*map(load_message, history), *self.spoken(step)]

    def spoken(self, step: str) -> list[Message]:
        """What was said in `step`. Parallel branches come in the order they were called, however they were run."""
        said = sorted(self.said(step), key=lambda event: _call_order(parent_of(event.step)))
        if not self.has_tool_calls(step):
            return [event.message for event in said]
        rounds = [[*rounds_in(self.under(event.step), event.step, self.answer_at)] for event in said]
        if said:
            rounds[-1] += self._unfinished_rounds(parent_of(said[-1].step))
        return [carrying(event.message, its_rounds) for event, its_rounds in zip(said, rounds, strict=True)]

    def has_tool_calls(self, step: str) -> bool:
        """Whether any reply within `step` asked for a tool."""
        return any(isinstance(event, CallEnded) and event.tool_calls for event in self.under(step))

    def _unfinished_rounds(self, run: str) -> Iterator[ToolRound]:
        """Those of the turns of `run` that have no message, and of the members of any chat that took such a turn."""
        turns = (parent_of(event.step) for event in self.under(run) if isinstance(event, CallStarted))
        for turn in dict.fromkeys(one for one in turns if len(one) > len(run)):
            outermost = turn
            while parent_of(outermost) != run and not self.find(ToolStarted, outermost):
                outermost = parent_of(outermost)
            is_unfinished = not self.find(ToolStarted, outermost) and not self.find(Said, outermost)
            for one in rounds_in(self.under(turn), turn, self.answer_at) if is_unfinished else ():
                yield one._replace(is_unfinished=True)

    def pending(self, step: str = "") -> list[Question]:
        """The questions within `step` that wait for an answer."""
        asked = {event.step: event for event in self.under(step) if isinstance(event, Asked)}
        return [event.question for event in asked.values() if self._is_open(event)]

    def is_withdrawn(self, asked: Asked) -> bool:
        """Whether the run has been cancelled since it asked this."""
        withdrawn = self.find(Withdrawn, asked.step)
        return withdrawn is not None and withdrawn.seq > asked.seq

    def _is_open(self, asked: Asked) -> bool:
        """It has no answer, it stands, and nothing around it has ended without one."""
        if self.find(Answered, asked.step) or self.is_withdrawn(asked):
            return False
        step = asked.step
        while step:
            step = parent_of(step)
            ended = self.find(ToolEnded, step)
            if (ended and ended.outcome != "unwound") or self.find(Recorded, step_in(step, BLOCKED)):
                return False
        return True

    @property
    def ended(self) -> RunEnded | None:
        """How the latest attempt ended, if it has."""
        ended = self.find(RunEnded, "")
        return ended if ended and ended.seq > max(self._attempts[-1], self._inherited) else None

    def result(self) -> Result[Any]:
        """The run as stored, with values as plain JSON. One that has no ending reads as cancelled."""
        ended = self.ended or RunEnded("", "cancelled")
        stop = Stop(ended.reason, ended.by, ended.detail)
        pending = self.pending() if ended.reason in UNFINISHED else []
        return Result(ended.output, self.messages(), stop, self.usage(), self.info.id, pending, ended.agreement)


def spend(tokens: Tokens, usd: float | None, estimated: bool = False) -> Usage:
    """The usage of one request."""
    total = tokens.input + tokens.output
    return Usage(
        requests=1,
        tokens=total,
        usd=usd,
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cached_tokens=tokens.cached,
        reasoning_tokens=tokens.reasoning,
        estimated=estimated,
    )


def _add_call(total: Usage, call: CallStarted, end: CallEnded | None) -> None:
    usage = spend(end.tokens, end.usd, end.estimated) if end else spend(Tokens(call.input, call.cap), call.usd, True)
    total.add(usage)
    for parts, name in ((total.by_agent, call.agent), (total.by_model, call.model)):
        (parts.get(name) or parts.setdefault(name, Usage())).add(usage)


def _call_order(step: str) -> list[float]:
    order: list[float] = []
    for part in step.split(".") if step else ():
        if not part.isdigit():  # called from a task of its own, so it has no position
            return [*order, float("inf")]
        order.append(int(part))
    return order
