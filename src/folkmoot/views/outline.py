"""A run as a reader meets it: a list of blocks, each of which unfolds into turns, tool calls and nested runs.

A block is one turn of an outermost conversation, with all that happened in it. Steps and graphs around conversations
don't fold them away, so a long chat is many blocks wherever it runs, and can be shown a page at a time.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from folkmoot.events import (
    Answered,
    Asked,
    CallEnded,
    CallStarted,
    Event,
    Forked,
    Notice,
    Recorded,
    RunEnded,
    RunStarted,
    Said,
    ToolEnded,
    ToolStarted,
    Trimmed,
    TurnStarted,
    parent_of,
)
from folkmoot.journal.log import CONVERSATIONS, Log
from folkmoot.journal.stored import load_message
from folkmoot.messages import USER, Message
from folkmoot.usage import Usage


@dataclass(slots=True)
class Note:
    title: str
    text: str
    is_error: bool = False


@dataclass(slots=True)
class Remark:
    """What a model wrote beside its tool calls, or has written so far."""

    text: str


@dataclass(slots=True)
class Turn:
    """`message` is None until it has been said. `fork_at` is set where the run can be forked."""

    speaker: str
    message: Message | None
    why: str = ""
    inner: list[Part] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    fork_at: int | None = None


@dataclass(slots=True)
class ToolUse:
    step: str
    started: ToolStarted
    ended: ToolEnded | None
    inner: list[Part]


@dataclass(slots=True)
class Nested:
    """A run within the run, or a graph's node. `value` is what it gave, where no message shows that."""

    step: str
    of: str
    name: str
    state: str = ""
    inner: list[Part] = field(default_factory=list)
    value: Any = None


Part = Note | Remark | Turn | ToolUse | Nested


class Block(NamedTuple):
    """`seq` is where it began, which orders the blocks, and `changed` is its latest event."""

    seq: int
    changed: int
    step: str
    folds: bool  # whether it includes the steps within it


class Outline:
    """`drafts` is the text so far of each reply that is being streamed, by step."""

    def __init__(self, log: Log, drafts: Mapping[str, str] | None = None) -> None:
        self.log, self.drafts = log, drafts or {}
        self.started = log.find(RunStarted, "")
        self.ended = log.ended
        self.status = log.info.status

    @cached_property
    def blocks(self) -> list[Block]:
        own = [event for event in self.log.events if event.seq == 1 or isinstance(event, Forked)]
        return sorted([*(Block(event.seq, event.seq, "", False) for event in own), *self._blocks_in("")])

    @cached_property
    def speakers(self) -> dict[str, int]:
        """Each member's number, in order of appearance, so that it keeps its colour as the run grows."""
        names = (
            event.name if isinstance(event, RunStarted) else event.speaker
            for event in self.log.events
            if (isinstance(event, TurnStarted | Said) and event.speaker != USER)
            or (isinstance(event, RunStarted) and event.of == "agent")
        )
        return {name: number for number, name in enumerate(dict.fromkeys(names))}

    @cached_property
    def usage(self) -> Usage:
        """What has been spent. While the run goes on, that leaves out the calls in flight."""
        return self.log.usage(in_flight=self.status != "running")

    @cached_property
    def _fork_points(self) -> dict[str, int]:
        turns = [said.step for said in self.log.said() if said.turn]
        return {"task": 0} | {step: number for number, step in enumerate(turns, 1)}

    def parts(self, block: Block) -> list[Part]:
        if block.step:
            return self._parts_at(block.step, block.folds)
        event = self.log.events[block.seq - 1]
        if isinstance(event, Forked):
            return [Note("Forked", f'All above was copied from the run "{event.run_id}", which paid for it.')]
        given = (self.started and self.started.input) or {}
        if history := [load_message(stored) for stored in given.get("history", ())]:
            return [Nested("history", "history", "Earlier messages", "", [Turn(one.speaker, one) for one in history])]
        return [Nested("input", "input", "Opening state", value=given["state"])] if "state" in given else []

    def _children(self, step: str) -> list[str]:
        start = len(step) + 1 if step else 0
        labels = dict.fromkeys(event.step[start:].partition(".")[0] for event in self.log.under(step))
        return [f"{step}.{label}" if step else label for label in labels if label]

    def _converses(self, step: str) -> bool:
        return bool((run := self.log.find(RunStarted, step)) and run.of in CONVERSATIONS)

    def _blocks_in(self, step: str) -> Iterator[Block]:
        converses = self._converses(step)
        for child in self._children(step):
            events, folds = self.log.under(child), converses or bool(self.log.find(ToolStarted, child))
            yield Block(events[0].seq, events[-1].seq, child, folds)
            if not folds:
                yield from self._blocks_in(child)

    def _parts_at(self, step: str, folds: bool = True) -> list[Part]:
        log = self.log
        inner = [part for child in (self._children(step) if folds else ()) for part in self._parts_at(child)]
        inner += self._asides([event for event in log.under(step) if event.step == step])
        if run := log.find(RunStarted, step):
            ended = log.find(RunEnded, step)
            value = ended.output if ended and run.of not in CONVERSATIONS else None
            return [Nested(step, run.of, run.name, ended.reason if ended else "", inner, value)]
        if tool := log.find(ToolStarted, step):
            result = log.find(ToolEnded, step)
            return [ToolUse(step, tool, result if result and result.outcome != "unwound" else None, inner)]
        turn, said, outer = log.find(TurnStarted, step), log.find(Said, step), log.find(RunStarted, parent_of(step))
        if turn and outer and outer.of == "graph" and not said:
            update = log.find(Recorded, step)
            return [Nested(step, "node", turn.speaker, "", inner, update and update.value)]
        alone = outer.name if outer and outer.of == "agent" and step.rpartition(".")[2] == "1" else ""
        if speaker := said.speaker if said else turn.speaker if turn else alone:
            message, why = said.message if said else None, turn.why if turn else ""
            usage = log.usage(step, in_flight=False)
            return [Turn(speaker, message, why, inner, usage, self._fork_points.get(step))]
        return inner

    def _asides(self, events: Sequence[Event]) -> Iterator[Part]:
        for event in events:
            match event:
                case Notice():
                    yield Note(event.code.replace("-", " ").capitalize(), event.text)
                case Trimmed():
                    yield Note("Trimmed", f'The prompt of "{event.agent}" was cut to fit its context window.')
                case CallEnded(error=error) if error:
                    yield Note("No reply", error, is_error=not error.startswith("CancelledError"))
                case CallEnded() if event.tool_calls and event.text.strip():
                    yield Remark(event.text)
                case CallStarted() if event is events[-1] and (draft := self.drafts.get(event.step)):
                    if not parent_of(event.step).rpartition(".")[2].startswith("pick"):
                        yield Remark(draft)
                case Asked(question=question) if question.kind != "message":
                    if answered := self.log.find(Answered, event.step):
                        yield Note("Asked a person", f"{question.prompt}\nAnswer: {answered.answer}")
