"""Running the tool calls of one reply, in parallel and through the journal."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from folkmoot import loops
from folkmoot.agent.tools import Tool
from folkmoot.errors import BudgetExceeded, FolkmootError, InputNeeded, suggest
from folkmoot.events import ToolEnded, ToolStarted
from folkmoot.gates.question import ask
from folkmoot.gates.tool import count_tool_calls, settle_doubt
from folkmoot.journal.faults import describe
from folkmoot.messages import Image, clip, content
from folkmoot.models import Item, ToolCall
from folkmoot.result import Question
from folkmoot.run.answers import is_yes
from folkmoot.run.scope import Scope
from folkmoot.values import as_text

MAX_RESULT_BYTES = 1_000_000


def _is_object(arguments: str) -> bool:
    try:
        return isinstance(json.loads(arguments), dict)
    except (ValueError, RecursionError):
        return False


def sendable(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """The calls as they may go back to a provider, which rejects broken arguments and missing or repeated ids."""
    ids_are_good = len({call.id for call in calls if call.id}) == len(calls)
    return tuple(
        ToolCall(
            call.id if ids_are_good else f"call_{n}", call.name, call.arguments if _is_object(call.arguments) else "{}"
        )
        for n, call in enumerate(calls)
    )


async def run_calls(
    scope: Scope, agent: str, calls: Sequence[ToolCall], tools: Mapping[str, Tool], max_bytes: int = MAX_RESULT_BYTES
) -> list[Item]:
    """One result for each call, in their order. The tool call limit is checked for all of them before any starts."""
    scopes = [scope.child(call.name, call.arguments) for call in calls]
    await count_tool_calls(scope, [one.step for one in scopes])
    ended = await loops.gather_all(
        _Run(one, agent, call, tools, max_bytes).result() for one, call in zip(scopes, calls, strict=True)
    )
    return [
        Item("tool", end.text, end.images, call=call, is_error=end.outcome == "error")
        for end, call in zip(ended, sendable(calls), strict=True)
    ]


class _Run:
    def __init__(self, scope: Scope, agent: str, call: ToolCall, tools: Mapping[str, Tool], max_bytes: int) -> None:
        self.scope, self.tools, self.max_bytes = scope, tools, max_bytes
        self.earlier = scope.journal.find(ToolStarted, scope.step)
        self.tool = tools.get(call.name)
        name, attempt = self.tool.name if self.tool else call.name, self.earlier.attempt + 1 if self.earlier else 1
        self.started = ToolStarted(scope.step, agent, name, call.arguments.strip() or "{}", attempt)

    async def result(self) -> ToolEnded:
        journal, step, earlier = self.scope.journal, self.scope.step, self.earlier
        ended = journal.find(ToolEnded, step)
        if earlier and replace(earlier, attempt=self.started.attempt) != self.started:
            raise self.scope.run.mismatch(step, f'the call to "{self.started.name}"')
        if ended and ended.outcome != "unwound":
            return ended
        ended = await self._refusal() or await self._enter()
        await journal.commit(ended)
        return ended

    async def _refusal(self) -> ToolEnded | None:
        """What the model is told in place of a result, if the tool must not run."""
        tool, agent = self.tool, self.started.agent
        if tool is None:
            return self._without_running(
                f'There is no tool "{self.started.name}". {suggest(self.started.name, self.tools)}'
            )
        try:
            if not _is_object(self.started.arguments):
                raise ValueError(f"they are not a JSON object: {clip(self.started.arguments, 200)}")
            self.arguments = tool.read(self.started.arguments)
        except ValueError as error:
            return self._without_running(f"The tool did not run. Correct its arguments and call it again: {error}")
        if tool.needs_approval:
            prompt = f'"{agent}" wants to call {tool.name}({self.started.arguments}). Approve? (yes or no)'
            answer = await ask(self.scope, Question(self.scope.at("approval"), "approval", tool.name, prompt))
            if not is_yes(answer):
                return self._without_running(f"A person declined this call, saying: {answer}")
        return None if tool.retry_safe else await settle_doubt(self.scope)

    def _without_running(self, why: str) -> ToolEnded:
        self.scope.journal.add(self.started)
        return ToolEnded(self.scope.step, why, "error")

    async def _enter(self) -> ToolEnded:
        journal = self.scope.journal
        await journal.commit(self.started)
        try:
            return await self.scope.enter(self._call)
        except (BudgetExceeded, InputNeeded):
            await journal.commit(ToolEnded(self.scope.step, "", "unwound"))
            raise

    async def _call(self, scope: Scope) -> ToolEnded:
        assert self.tool
        try:
            text, images = _content_of(await self.tool.call(scope, self.arguments))
            ended = ToolEnded(scope.step, text, "ok", images)
        except FolkmootError:
            raise
        except Exception as error:
            ended = ToolEnded(scope.step, as_text(describe(error)), "error")
        ended.text = clip(scope.journal.redact(ended.text), self.max_bytes)
        return ended


def _content_of(value: Any) -> tuple[str, tuple[Image, ...]]:
    parts = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, Image) for part in parts):
        return content([part if isinstance(part, Image) else as_text(part) for part in parts])
    return as_text(value), ()
