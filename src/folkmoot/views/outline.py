"""A run as a reader meets it: a list of blocks, each of which unfolds into turns, tool calls and nested runs.

A block is one turn of an outermost conversation, with all that happened in it. Steps and graphs around conversations
don't fold them away, so a long chat is many blocks wherever it runs, and can be shown a page at a time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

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
    step_in,
)
from folkmoot.journal.log import CONVERSATIONS, Log
from folkmoot.journal.stored import load_message
from folkmoot.messages import USER, Message
from folkmoot.result import Question
from folkmoot.run.answers import changes_in, is_yes
from folkmoot.usage import Usage
from folkmoot.views.arguments import preview

Style = Literal["markdown", "plain", "output"]

# How a tool call ends a message in the run of another framework's program, which makes the call out of our sight.
_TOOL_REQUEST = re.compile(r"^Asks for ([\w.-]+)\(", re.MULTILINE)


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
class Wait:
    """A call that has no reply yet. `attempt` counts from 1."""

    model: str
    since: float
    attempt: int


class ToolRequest(NamedTuple):
    """A call that a model asked of another framework's program."""

    name: str
    arguments: str


@dataclass(slots=True)
class Turn:
    """`message` is None until it has been said. `fork_at` is set where the run can be forked.

    Its `style` is "markdown" if a model wrote it, "output" if a program printed it, and otherwise "plain". `call` is
    the `seq` of its last model call. Its `requests` come after the message.
    """

    speaker: str
    message: Message | None
    why: str = ""
    inner: list[Part] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    fork_at: int | None = None
    style: Style = "plain"
    step: str = ""
    vote: str | None = None
    call: int | None = None
    requests: list[ToolRequest] = field(default_factory=list)


@dataclass(slots=True)
class ToolUse:
    """`mishap` is "declined", "blocked" or "failed", if it gave no result of its own."""

    step: str
    started: ToolStarted
    ended: ToolEnded | None
    inner: list[Part]
    mishap: str
    was_hooked: bool


@dataclass(slots=True)
class Nested:
    """A run within the run, or a graph's node. `value` is what it gave, where no message shows that."""

    step: str
    of: str
    name: str
    state: str = ""
    inner: list[Part] = field(default_factory=list)
    value: Any = None


Part = Note | Remark | Wait | Turn | ToolUse | Nested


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
        self._is_a_program = self.started is not None and self.started.of == "program"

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

    @cached_property
    def _agents(self) -> set[str]:
        return {event.agent for event in self.log.events if isinstance(event, CallStarted)}

    def mishap(self, step: str) -> str:
        """Why the tool call at `step` gave no result of its own, in a word, if it didn't."""
        ended, approval = self.log.find(ToolEnded, step), self.log.find(Answered, step_in(step, "approval"))
        if not ended or ended.outcome != "error":
            return ""
        if approval and not is_yes(approval.answer):
            return "declined"
        hook = self.log.find(Notice, step_in(step, "hook"))
        return "blocked" if hook and hook.text.endswith("blocked the run.") else "failed"

    def style(self, speaker: str, step: str) -> Style:
        """Only models write Markdown. In what people type and programs print, `2*3*4` is a sum."""
        events = self.log.under(step)
        if speaker in self._agents or any(isinstance(event, CallStarted) for event in events):
            return "markdown"
        is_a_programs_tool = speaker == "tool" and self._is_a_program
        return "output" if is_a_programs_tool or any(isinstance(event, ToolEnded) for event in events) else "plain"

    def parts(self, block: Block) -> list[Part]:
        if block.step:
            return self._parts_at(block.step, block.folds)
        event = self.log.events[block.seq - 1]
        if isinstance(event, Forked):
            return [Note("Forked", f'This is a copy of the run "{event.run_id}", which paid for any turns above.')]
        given = (self.started and self.started.input) or {}
        if history := [load_message(stored) for stored in given.get("history", ())]:
            turns: list[Part] = [
                Turn(one.speaker, one, style="plain" if one.speaker == USER else "markdown", step=f"history.{number}")
                for number, one in enumerate(history)
            ]
            return [Nested("history", "history", "Earlier messages", "", turns)]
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
            result = result if result and result.outcome != "unwound" else None
            return [
                ToolUse(step, tool, result, inner, self.mishap(step), bool(log.find(Notice, step_in(step, "hook"))))
            ]
        turn, said, outer = log.find(TurnStarted, step), log.find(Said, step), log.find(RunStarted, parent_of(step))
        if turn and outer and outer.of == "graph" and not said:
            update = log.find(Recorded, step)
            return [Nested(step, "node", turn.speaker, "", inner, update and update.value)]
        alone = outer.name if outer and outer.of == "agent" and step.rpartition(".")[2] == "1" else ""
        if speaker := said.speaker if said else turn.speaker if turn else alone:
            return [self._turn(step, speaker, said, turn.why if turn else "", inner)]
        return inner

    def _turn(self, step: str, speaker: str, said: Said | None, why: str, inner: list[Part]) -> Turn:
        calls = (event for event in reversed(self.log.under(step)) if isinstance(event, CallStarted))
        message, style = said.message if said else None, self.style(speaker, step)
        requests: list[ToolRequest] = []
        if message and self._is_a_program and style == "markdown":
            message, requests = _split_requests(message)
        return Turn(
            speaker,
            message,
            why,
            inner,
            usage=self.log.usage(step, in_flight=False),
            fork_at=self._fork_points.get(step),
            style=style,
            step=step,
            vote=said.vote if said else None,
            call=next((call.seq for call in calls if step in (call.step, parent_of(call.step))), None),
            requests=requests,
        )

    def _asides(self, events: Sequence[Event]) -> Iterator[Part]:
        """What is shown of the events at one step."""
        calls = [event for event in events if isinstance(event, CallStarted | CallEnded)]
        failures = 0
        for event in events:
            match event:
                case Notice():
                    yield Note(event.code.replace("-", " ").capitalize(), event.text)
                case Trimmed():
                    yield Note("Trimmed", f'The prompt of "{event.agent}" was cut to fit its context window.')
                case CallEnded() if was_cut_off(event):
                    if event is calls[-1]:
                        yield Note("Cut off", "The call was stopped before its reply came.")
                case CallEnded(error=error) if error:
                    failures += 1
                    yield Note(f"Attempt {failures} failed", error.removeprefix("ModelError: "), is_error=True)
                case CallEnded() if event.tool_calls:
                    reply = self.log.answer_at(event.step)
                    if reply and reply.text.strip():
                        yield Remark(reply.text)
                case CallStarted() if event is calls[-1] and self.status == "running":
                    is_a_choice = parent_of(event.step).rpartition(".")[2].startswith("pick")
                    if self.drafts.get(event.step) and not is_a_choice:
                        yield Remark(self.drafts[event.step])
                    yield Wait(event.model, event.at, failures + 1)
                case Asked(question=question) if question.kind != "message":
                    answered = self.log.find(Answered, event.step)
                    if answered and self.log.find(Asked, event.step) is event:
                        yield _answer_note(question, answered.answer)


def was_cut_off(ended: CallEnded) -> bool:
    """Whether the call was stopped from our side, and so is no failure of the model's."""
    return ended.error.startswith(("CancelledError", "KeyboardInterrupt"))


def _split_requests(message: Message) -> tuple[Message, list[ToolRequest]]:
    """The message without the tool calls at its end, and those calls, whose arguments are no Markdown."""
    text, *pieces = _TOOL_REQUEST.split(message.text)
    names, rests = pieces[::2], [rest.rstrip() for rest in pieces[1::2]]
    if not names or not all(rest.endswith(")") for rest in rests):
        return message, []
    requests = [ToolRequest(name, rest.removesuffix(")")) for name, rest in zip(names, rests, strict=True)]
    return replace(message, text=text.rstrip()), requests


def _answer_note(question: Question, answer: str) -> Note:
    if question.kind != "approval":
        return Note("Asked a person", f"{question.prompt}\nAnswer: {answer}")
    if changes := changes_in(answer):
        return Note("Approved with changes", f"{preview(changes)}, in place of {preview(question.arguments or {})}")
    return Note("Approved" if is_yes(answer) else "Declined", f'A person answered "{answer}"')
