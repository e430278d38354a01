"""Running the user's hooks. They see live work only, and the journal gets what they passed and nothing else."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from folkmoot.errors import Blocked, BudgetExceeded, HookFailed, InputNeeded, Retry, StoreError
from folkmoot.events import Notice, Recorded, ToolEnded, step_in
from folkmoot.gates.unrecorded import unrecorded_scope
from folkmoot.journal.log import BLOCKED
from folkmoot.messages import encodable
from folkmoot.run.hooks import ActiveHook, Point, ToolRequest, has
from folkmoot.run.scope import Scope, current
from folkmoot.values import as_result, plain


def hooks_at(scope: Scope, point: Point) -> list[ActiveHook]:
    """Those of the hooks in force that have this method, outermost first."""
    return [one for one in scope.hooks if has(one.hooks, point)]


async def pass_input(scope: Scope, text: str, *, may_block: bool = True) -> str:
    """A task or a person's message, as the hooks leave it. Unless it `may_block`, `Blocked` doesn't end the run."""
    for hook in hooks_at(scope, "on_input"):
        text = await _Invocation(scope, hook, "on_input", may_block).on_text(text)
    return text


async def pass_reply(scope: Scope, text: str) -> str:
    """An agent's final text, as the hooks leave it. The outermost has the last word. Raises `Retry`."""
    for hook in reversed(hooks_at(scope, "on_reply")):
        text = await _Invocation(scope, hook, "on_reply").on_text(text)
    return text


async def pass_tool_call(scope: Scope, call: ToolRequest, perform: Callable[[str], Awaitable[ToolEnded]]) -> ToolEnded:
    """Make the call through the hooks. `perform` takes its arguments as JSON."""

    async def through(hooks: list[ActiveHook], call: ToolRequest) -> ToolEnded:
        if not hooks:
            return await perform(json.dumps(plain(call.arguments), ensure_ascii=False))
        invocation = _Invocation(scope, hooks[0], "around_tool")
        return await invocation.around(call, lambda passed: through(hooks[1:], passed))

    return await through(hooks_at(scope, "around_tool"), call)


class _Invocation:
    """One call to one hook."""

    def __init__(self, scope: Scope, hook: ActiveHook, point: Point, may_block: bool = True) -> None:
        self.scope, self.hook, self.point, self.may_block = scope, hook, point, may_block
        self.name = f"{type(hook.hooks).__name__}.{point}"
        self.not_its_own: list[Exception] = []  # errors that only passed through it, from the tool

    async def on_text(self, text: str) -> str:
        passed = await self._call(text)
        if not isinstance(passed, str):
            raise self._wrong_type(passed, "text")
        if passed != text:
            self._notice("changed the text")
        return encodable(passed)

    async def around(self, call: ToolRequest, inner: Callable[[ToolRequest], Awaitable[ToolEnded]]) -> ToolEnded:
        arguments = plain(call.arguments)
        latest: ToolEnded | None = None

        async def proceed(passed: ToolRequest) -> Any:
            nonlocal latest
            if not isinstance(passed, ToolRequest) or not isinstance(passed.arguments, dict):
                raise TypeError("proceed takes the call that the hook was given, with a dict of arguments")
            if plain(passed.arguments) != arguments:
                self._notice("changed the arguments")
            token = current.set(self.scope)  # the tool's own steps are recorded, unlike the hook's
            try:
                latest = await inner(passed)
            except Exception as error:
                self.not_its_own.append(error)
                raise
            finally:
                current.reset(token)
            attachments = [*latest.images, *latest.documents]
            return [latest.text, *attachments] if attachments else latest.text

        value = await self._call(call, proceed)
        if self.not_its_own:  # such as a pause or a block, which no hook may swallow
            raise self.not_its_own[0]
        try:
            text, images, documents = as_result(value)
        except TypeError:
            value = None
        if value is None:
            raise self._wrong_type(value, "the tool's result")
        ended = replace(latest or ToolEnded(self.scope.step, ""), text=text, images=images, documents=documents)
        if ended != latest:
            self._notice("changed the result" if latest else "answered in the tool's place")
        return ended

    async def _call(self, *arguments: Any) -> Any:
        scope, method = self.scope, getattr(self.hook.hooks, self.point)
        scope.require_deps(self.name)
        try:
            return await unrecorded_scope(scope).enter(lambda own: own.call(method, *arguments, scope.context()))
        except Exception as error:
            if error in self.not_its_own or isinstance(error, BudgetExceeded | StoreError):
                raise
            if isinstance(error, Retry) and self.point == "on_reply":
                self._notice("asked for another reply")
                raise
            if isinstance(error, Blocked):
                if self.may_block:
                    await self._block(error)
                raise
            raise self._failed(error) from error

    async def _block(self, blocked: Blocked) -> None:
        """Recorded at once, so that no crash or pause can undo it."""
        scope, step = self.scope, self.hook.step
        self._notice("blocked the run")
        if not scope.journal.find(Recorded, step_in(step, BLOCKED)):
            await scope.journal.commit(Recorded(step_in(step, BLOCKED), self.name, "", encodable(str(blocked))))

    def _failed(self, error: Exception) -> HookFailed:
        """Only the error's type is given, since its text may quote what the hook should have taken out."""
        if isinstance(error, InputNeeded):
            advice = "A hook's work is not stored, so it can't wait for a person."
        elif isinstance(error, Retry):
            advice = "Only on_reply can ask for another try."
        else:
            advice = "That error is this one's cause. Mend the hook, then run again."
        return HookFailed(f"The hook {self.name} raised {type(error).__name__}, so nothing passed it. {advice}")

    def _wrong_type(self, value: object, wanted: str) -> HookFailed:
        given = "None" if value is None else f"a {type(value).__name__}"
        return HookFailed(f"The hook {self.name} returned {given}, so nothing passed it. It must return {wanted}.")

    def _notice(self, action: str) -> None:
        self.scope.journal.add(Notice(self.scope.at("hook"), "hook", f"{self.name} {action}."))
