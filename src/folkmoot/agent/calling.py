"""Running the tool calls of one reply, in parallel and through the journal."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from folkmoot import loops
from folkmoot.errors import FolkmootError, RunFailed, suggest
from folkmoot.events import ToolEnded
from folkmoot.gates.tool import CannotRun, Effect, Perform, call_tool, count_tool_calls
from folkmoot.journal.faults import describe
from folkmoot.members.sendable import is_object, sendable
from folkmoot.members.tool import Tool
from folkmoot.messages import clip
from folkmoot.models import Item, ToolCall
from folkmoot.prompts import tool_calls as wording
from folkmoot.run.scope import Scope
from folkmoot.values import as_result, as_text

MAX_RESULT_BYTES = 1_000_000


async def run_calls(
    scope: Scope, agent: str, calls: Sequence[ToolCall], tools: Mapping[str, Tool], max_bytes: int = MAX_RESULT_BYTES
) -> list[Item]:
    """One result for each call, in their order. The tool call limit is checked for all of them before any starts."""
    scopes = [scope.child(call.name, call.arguments) for call in calls]
    await count_tool_calls(scope, [one.step for one in scopes])
    ended = await loops.gather_all(
        call_tool(one, _effect(agent, call, tools, max_bytes)) for one, call in zip(scopes, calls, strict=True)
    )
    return [
        Item("tool", end.text, end.images, call=call, is_error=end.outcome == "error", documents=end.documents)
        for end, call in zip(ended, sendable(calls), strict=True)
    ]


def _effect(agent: str, call: ToolCall, tools: Mapping[str, Tool], max_bytes: int) -> Effect:
    tool, given = tools.get(call.name), call.arguments.strip() or "{}"

    def prepare(arguments: str) -> Perform:
        if tool is None:
            text = wording.UNKNOWN_TOOL.format(name=call.name, suggestion=suggest(call.name, tools))
            raise CannotRun(text, f'"{agent}" no longer has that tool')
        try:
            if not is_object(arguments):
                raise ValueError(wording.NOT_AN_OBJECT.format(arguments=clip(arguments, 200)))
            return partial(_perform, tool, tool.read(arguments))
        except ValueError as error:
            raise CannotRun(wording.BAD_ARGUMENTS.format(problem=error), f"its arguments don't fit: {error}") from None

    if tool is None:
        return Effect(agent, call.name, given, prepare)
    return Effect(
        agent,
        tool.name,
        given,
        prepare,
        retry_safe=tool.retry_safe,
        needs_approval=partial(_asks_first, tool, given)
        if callable(tool.needs_approval)
        else bool(tool.needs_approval),
        takes_context=tool.takes_context,
        finish=partial(_shortened, tool, max_bytes),
    )


async def _asks_first(tool: Tool, arguments: str) -> bool:
    assert callable(tool.needs_approval)
    try:
        verdict = await loops.call(tool.needs_approval, tool.read(arguments))
    except Exception as error:
        raise RunFailed(
            f'The needs_approval of "{tool.name}" failed with {describe(error)}, so it did not run.'
        ) from error
    if verdict is None:  # a forgotten return must not let every call through
        raise RunFailed(f'The needs_approval of "{tool.name}" returned None, so it did not run. Return True or False.')
    return bool(verdict)


async def _perform(tool: Tool, arguments: dict[str, Any], scope: Scope) -> ToolEnded:
    clock = asyncio.timeout(tool.timeout)
    try:
        async with clock:
            value = await tool.call(scope, arguments)
        text, images, documents = loops.contained(partial(as_result, value))
        ended = ToolEnded(scope.step, text, "ok", images, documents=documents)
    except FolkmootError:
        raise
    except Exception as error:
        text = wording.TIMED_OUT.format(seconds=tool.timeout) if clock.expired() else as_text(describe(error))
        ended = ToolEnded(scope.step, text, "error")
    ended.text = scope.journal.redact(ended.text)
    return ended


async def _shortened(tool: Tool, max_bytes: int, ended: ToolEnded) -> ToolEnded:
    """After the hooks, which could not recognize a secret that had been cut in two or put in a file."""
    is_plain_text = ended.outcome == "ok" and not (ended.images or ended.documents)
    text = await tool.shorten(ended.text) if tool.shorten and is_plain_text else ended.text
    return replace(ended, text=clip(text, max_bytes))
