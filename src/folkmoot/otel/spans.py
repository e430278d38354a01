"""One attempt at a run, as spans.

A replayed step gets no span, unless something new happens within it: then it is opened on the spot, as the parent.
Only `chat` spans have `gen_ai.usage` attributes, so adding them up over a trace counts nothing twice.
"""

from __future__ import annotations

import asyncio
import re

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from folkmoot.errors import BudgetExceeded, InputNeeded
from folkmoot.events import (
    Asked,
    CallEnded,
    CallStarted,
    Event,
    Forked,
    Lent,
    Notice,
    RunEnded,
    RunStarted,
    Said,
    ToolEnded,
    ToolStarted,
    Trimmed,
    TurnStarted,
    parent_of,
    within,
)
from folkmoot.journal.faults import describe
from folkmoot.journal.writer import Journal
from folkmoot.models import Reply, Request
from folkmoot.otel import attributes
from folkmoot.usage import Tokens

_CHOICE = re.compile(r"(.*\.|)pick(\d+)")


class RunSpans:
    def __init__(self, tracer: Tracer, journal: Journal, content: bool) -> None:
        self._tracer, self._journal, self._content = tracer, journal, content
        self._open: dict[str, Span] = {}  # runs, turns, choices and tools, by step
        self._calls: dict[str, Span] = {}
        self._replies: dict[str, Reply] = {}  # of the calls that are about to end

    def hear(self, event: Event) -> None:
        step = event.step
        if isinstance(event, RunEnded):
            self._run_ended(event)
        if event.replayed:
            return
        match event:
            case RunStarted(step=""):
                self._span_of(step)
                self._report_lost_calls()
            case TurnStarted():
                self._chosen(event)
                self._span_of(step)
            case RunStarted() | ToolStarted() | Lent():
                self._span_of(step)
            case CallStarted():
                self._call_started(event)
            case CallEnded():
                self._call_ended(event)
            case ToolEnded():
                self._tool_ended(event)
            case Said():
                self._end(step)
            case Asked(question=question):
                self._span_of(step).add_event("asked", {"folkmoot.question.kind": question.kind})
            case Notice():
                self._note(step, event.code, event.text)
            case Trimmed():
                self._note(step, "trimmed", event.note)

    def enter(self, step: str, request: Request | None) -> Span | None:
        """The work of `step` begins: a request to a model, if one is given. Return its span, if it has one."""
        if request:
            span = self._calls.get(step)
            if span and span.is_recording():
                span.set_attributes(attributes.of_request(request, self._content))
            return span
        if choice := _CHOICE.fullmatch(step):
            is_replay = self._journal.under(step) or self._journal.find(TurnStarted, choice[1] + choice[2])
            return None if is_replay else self._span_of(step)
        return self._open.get(step)

    def replied(self, step: str, reply: Reply) -> None:
        """The call at `step` has its reply, which may yet be found to be no answer."""
        self._replies[step] = reply

    def leave(self, step: str, failure: BaseException | None) -> None:
        """The work of `step` is over. Parallel turns enter the transcript together, so this is when a turn ends."""
        if not (span := self._open.get(step)) or self._journal.find(RunStarted, step):
            return
        if failure and not isinstance(failure, InputNeeded | BudgetExceeded | asyncio.CancelledError):
            self._fail(span, self._journal.redact(describe(failure)))
        if failure or self._journal.find(TurnStarted, step):
            self._end(step)

    def _span_of(self, step: str) -> Span:
        """The span of `step`, or else of the nearest step around it that has one."""
        if span := self._open.get(step):
            return span
        if not (described := self._describe(step)):
            return self._span_of(parent_of(step))
        span = self._open[step] = self._start(step, *described)
        return span

    def _describe(self, step: str) -> tuple[str, attributes.Attributes] | None:
        if run := self._journal.find(RunStarted, step):
            return attributes.of_run(run)
        if tool := self._journal.find(ToolStarted, step):
            return attributes.of_tool(tool, self._content)
        if turn := self._journal.find(TurnStarted, step):
            return f"turn {turn.speaker}", attributes.of_turn(turn, self._content)
        return ("choose_speaker", {}) if _CHOICE.fullmatch(step) else None

    def _start(self, step: str, name: str, values: attributes.Attributes, kind: SpanKind = SpanKind.INTERNAL) -> Span:
        parent = trace.set_span_in_context(self._span_of(parent_of(step))) if step else None
        where = {"gen_ai.conversation.id": self._journal.info.id, "folkmoot.step": step}
        where |= {f"folkmoot.label.{label}": value for label, value in self._journal.info.tags.labels.items()}
        return self._tracer.start_span(name, parent, kind, {**values, **where})

    def _end(self, step: str) -> None:
        if span := self._open.pop(step, None):
            span.end()

    def _fail(self, span: Span, described: str) -> None:
        """An error's text can quote a prompt or a reply, so it counts as content."""
        kind = re.match(r"([A-Za-z_]\w*)(:|$)", described)
        span.set_attribute("error.type", kind[1] if kind else "_OTHER")
        span.set_status(StatusCode.ERROR, described if self._content else None)

    def _note(self, step: str, name: str, text: str) -> None:
        while step not in self._open:
            step = parent_of(step)
        self._open[step].add_event(name, {"folkmoot.text": text} if self._content else None)

    def _chosen(self, turn: TurnStarted) -> None:
        chat, dot, number = turn.step.rpartition(".")
        if choice := self._open.pop(f"{chat}{dot}pick{number}", None):
            choice.set_attributes(attributes.of_turn(turn, self._content))
            choice.end()

    def _call_started(self, call: CallStarted) -> None:
        self._calls[call.step] = self._start(call.step, *attributes.of_call(call), SpanKind.CLIENT)

    def _call_ended(self, reply: CallEnded) -> None:
        response = self._replies.pop(reply.step, None)
        if span := self._calls.pop(reply.step, None):
            span.set_attributes(attributes.of_reply(reply, response, self._content))
            if reply.error:
                self._fail(span, reply.error)
            span.end()

    def _report_lost_calls(self) -> None:
        """A call that a crash cut off stays charged, and its own span died with the process."""
        ended: set[str] = set()
        for event in reversed(self._journal.events[:-1]):
            if isinstance(event, Forked | RunStarted) and not event.step:
                break
            if isinstance(event, CallEnded):
                ended.add(event.step)
            elif isinstance(event, CallStarted) and event.step not in ended:
                self._call_started(event)
                self._call_ended(CallEnded(event.step, Tokens(event.input, event.cap), event.usd, True, error="lost"))

    def _tool_ended(self, result: ToolEnded) -> None:
        if span := self._open.get(result.step):
            if self._content:
                span.set_attribute("gen_ai.tool.call.result", result.text)
            if result.outcome == "error":
                self._fail(span, result.text)
            self._end(result.step)

    def _run_ended(self, ended: RunEnded) -> None:
        if not (span := self._open.get(ended.step)):
            return
        span.set_attributes(attributes.of_ending(ended, self._journal.usage(ended.step)))
        if ended.reason == "failed":
            self._fail(span, ended.error)
        for step in reversed([step for step in self._open if within(step, ended.step)]):
            self._end(step)
