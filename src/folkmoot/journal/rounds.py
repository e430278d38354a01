"""The tool calls behind a transcript's messages, read from the journal so that they can ride on to a later run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from folkmoot.events import CallEnded, CallStarted, Event, ToolEnded, ToolStarted, parent_of, step_in
from folkmoot.messages import ToolRound, ToolUse
from folkmoot.prompts import tool_calls as wording


def rounds_in(events: Iterable[Event], turn: str, answer_at: Callable[[str], CallEnded | None]) -> Iterator[ToolRound]:
    """Each reply of the turn that called tools, with what came of the calls. `events` are those within the turn."""
    latest = {(type(event), event.step): event for event in events}
    for call in latest.values():
        if not isinstance(call, CallStarted) or parent_of(call.step) != turn:
            continue
        reply = answer_at(call.step)
        if not (reply and reply.tool_calls):
            continue
        place = call.step.rpartition(".")[2]
        if not place.isdigit():  # a program's own call, whose tools it runs itself
            continue
        first = int(place) + 1  # a reply's calls take the places that follow its own
        steps = [step_in(turn, number) for number in range(first, first + len(reply.tool_calls))]
        uses = tuple(
            _use(*asked, latest.get((ToolStarted, step)), latest.get((ToolEnded, step)))
            for asked, step in zip(reply.tool_calls, steps, strict=True)
        )
        yield ToolRound(call.agent, reply.text, uses, reply.native, call.model)


def _use(id: str, name: str, arguments: str, started: Event | None, ended: Event | None) -> ToolUse:
    if isinstance(ended, ToolEnded) and ended.outcome != "unwound":
        return ToolUse(id, name, arguments, ended.text, ended.outcome == "error", ended.images, ended.documents)
    result = wording.IN_DOUBT if started else wording.NEVER_RAN
    if isinstance(started, ToolStarted) and started.arguments != (arguments.strip() or "{}"):
        result = wording.EDITED.format(arguments=started.arguments, result=result)
    return ToolUse(id, name, arguments, result, is_error=True)
