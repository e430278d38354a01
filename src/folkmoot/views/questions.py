"""A run's open questions, each with what a person needs to answer it without reading the whole run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from folkmoot.events import Asked, CallEnded, CallStarted, RunStarted, Said, Setup, ToolEnded, ToolStarted, parent_of
from folkmoot.journal.log import Log
from folkmoot.messages import USER, clip, encodable
from folkmoot.models.wire import wire_name
from folkmoot.result import Question
from folkmoot.views.arguments import in_full, parsed, preview, spelled
from folkmoot.views.fields import Field, fields_for
from folkmoot.views.markup import Html, as_written, prose, tag

LEAD_UP = 4  # how many messages and results are shown
_LONGEST = 600


@dataclass(frozen=True, slots=True)
class OpenQuestion:
    """A question, and what is shown with it.

    Attributes:
        question: As the run asked it.
        asked: When, in seconds since 1970.
        lead_up: The last few things that were said or found before it.
        agent: Who wants to call the tool, if it is about one.
        purpose: The tool's description.
        arguments: Those of the call.
        fields: The form in which they can be edited.
        started: The start of its run, less the input. It tells which team can take the answer.
    """

    question: Question
    asked: float
    lead_up: Html
    agent: str = ""
    purpose: str = ""
    arguments: str = ""
    fields: tuple[Field, ...] = ()
    started: RunStarted | None = None


def open_questions(log: Log) -> list[OpenQuestion]:
    """Oldest first."""
    every = (log.find(Asked, question.id) for question in log.pending())
    started = log.find(RunStarted, "")
    started = started and replace(started, input=None)  # since these are cached, and an input may be megabytes
    return [replace(_described(log, asked), started=started) for asked in every if asked]


def _described(log: Log, asked: Asked) -> OpenQuestion:
    question, call = asked.question, parent_of(asked.step)
    lead_up = _lead_up(log, asked)
    started = log.find(ToolStarted, call)
    if question.kind == "in_doubt" and started:
        return OpenQuestion(question, asked.at, lead_up, started.agent, arguments=in_full(parsed(started.arguments)))
    if question.kind != "approval" or question.arguments is None:  # format 1 has them only in the prompt
        return OpenQuestion(question, asked.at, lead_up)
    in_turn = (event for event in log.under(parent_of(call)) if parent_of(event.step) == parent_of(call))
    agent = next((event.agent for event in in_turn if isinstance(event, CallStarted)), "")
    purpose, schema = _tool(log, agent, question.about)
    fields = tuple(fields_for(question.arguments, schema))
    return OpenQuestion(question, asked.at, lead_up, agent, purpose, in_full(question.arguments), fields)


def _tool(log: Log, agent: str, name: str) -> tuple[str, dict[str, Any]]:
    """Its description and schema, as the agent's model was last told them."""
    told_name = wire_name(name)
    setups = (event for event in reversed(log.events) if isinstance(event, Setup) and event.agent == agent)
    return next((tool[1:] for setup in setups for tool in setup.tools if tool[0] == told_name), ("", {}))


def _lead_up(log: Log, asked: Asked) -> Html:
    latest = list(islice(_before(log, asked), LEAD_UP))
    agents = {event.agent for event in log.events if isinstance(event, CallStarted)}
    rows = []
    for who, text in reversed(latest):
        show = prose if who in agents else as_written  # only models write Markdown
        rows.append(tag("li", tag("bdi.who", who), tag("div.said", show(spelled(clip(encodable(text), _LONGEST))))))
    return tag("ol.lead-up", rows) if rows else Html()


def _before(log: Log, asked: Asked) -> Iterator[tuple[str, str]]:
    """Who said or found what, latest first: in the asker's own turn, and then in the runs around it."""
    around = set()
    step = asked.step
    while step:
        step = parent_of(step)
        around.add(step)
    for event in reversed(log.events[: asked.seq]):
        if parent_of(event.step) not in around:
            continue
        call, tool = log.find(CallStarted, event.step), log.find(ToolStarted, event.step)
        reply = log.answer_at(event.step)
        if isinstance(event, Said) and event.text.strip():
            # A model or a program wrote the task of an inner run, and a reviewer must not take it for the user's words.
            is_inner_task = event.speaker == USER and parent_of(event.step) != ""
            yield "task" if is_inner_task else event.speaker, event.text
        elif isinstance(event, CallEnded) and not event.error and call and reply and reply.text.strip():
            yield call.agent, reply.text
        elif isinstance(event, ToolEnded) and tool and event.outcome != "unwound":
            yield tool.name, f"({preview(parsed(tool.arguments))}) → {event.text}"
    if log.past:
        yield from ((message.speaker, message.text) for message in reversed(log.past.messages))
