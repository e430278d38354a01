"""The one path of every tool call: it counts against the budget once, and is never repeated unasked.

A call records that it started, and then that it ended. One found started and not ended may or may not have had its
effect, and is in doubt.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from folkmoot.budget import Hold, wait_for_room
from folkmoot.errors import Blocked, BudgetExceeded, ConfigError, HookFailed, InputNeeded
from folkmoot.events import Answered, Asked, CallStarted, Notice, ToolEnded, ToolStarted
from folkmoot.gates.hooks import hooks_at, pass_tool_call
from folkmoot.gates.question import ask
from folkmoot.messages import clip
from folkmoot.prompts import tool_calls as wording
from folkmoot.result import Question
from folkmoot.run.accounts import keyed_accounts, record_charged
from folkmoot.run.answers import changes_in, is_yes
from folkmoot.run.hooks import ToolRequest
from folkmoot.run.scope import Scope
from folkmoot.usage import Usage

Perform = Callable[[Scope], Awaitable[ToolEnded]]


class CannotRun(Exception):
    """The tool is unknown, or the arguments don't fit it. Its text is for the model, and `cause` for the user."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(text)
        self.cause = cause


@dataclass(frozen=True, slots=True)
class Effect:
    """A call to a tool, as the gate needs it.

    Attributes:
        agent: Who makes the call.
        name: The tool's.
        arguments: As they were given, in JSON.
        prepare: Checks arguments and returns what performs the call with them, or raises `CannotRun`.
        retry_safe: Whether it may be entered again after it was cut off.
        needs_approval: Whether a person is asked first, or what says so for these arguments.
        takes_context: Whether it may read the run's `deps`.
        unwinds_on: The errors that leave it in good order, so that a resume enters it again.
        finish: Gives its result as it is recorded, from the one that hooks have passed.
    """

    agent: str
    name: str
    arguments: str
    prepare: Callable[[str], Perform]
    retry_safe: bool = False
    needs_approval: bool | Callable[[], Awaitable[bool]] = False
    takes_context: bool = False
    unwinds_on: tuple[type[Exception], ...] = (BudgetExceeded, InputNeeded)
    finish: Callable[[ToolEnded], Awaitable[ToolEnded]] | None = None


async def count_tool_calls(scope: Scope, steps: Iterable[str]) -> None:
    """Charge for those of the calls that have never started: for all of them, or for none.

    A keyed budget is only checked here. It outlives this attempt, so it is charged when each call is recorded.
    """
    want = Usage(tool_calls=sum(1 for step in steps if not scope.journal.find(ToolStarted, step)))
    if want.tool_calls:
        for account in scope.accounts:
            if "tool_calls" in account.limits:
                await account.refresh()
        await wait_for_room(scope.accounts, want)
        Hold(scope.accounts, want).settle(want)


async def call_tool(scope: Scope, effect: Effect) -> ToolEnded:
    """Make the call as the step `scope`, or replay its result. It has been counted by `count_tool_calls`."""
    journal = scope.journal
    ended = journal.find(ToolEnded, scope.step)
    if ended and ended.outcome != "unwound":
        return ended
    if journal.find(CallStarted, scope.step):
        raise scope.run.mismatch(scope.step, f'the call to "{effect.name}"')
    ended = await _ToolCall(scope, effect).make()
    await journal.commit(ended)
    return ended


class _ToolCall:
    def __init__(self, scope: Scope, effect: Effect) -> None:
        self.scope, self.effect, self.journal = scope, effect, scope.journal
        self.earlier = self.journal.find(ToolStarted, scope.step)
        self.approval = self.journal.find(Asked, scope.at("approval"))
        self.needs_approval = effect.needs_approval is True or self.approval is not None  # once asked, they decide
        self.arguments = effect.arguments
        self.has_run = False
        self.has_returned = False  # to a hook, which may yet stop before it passes the result on

    async def make(self) -> ToolEnded:
        scope, effect = self.scope, self.effect
        perform = None
        if self._is_meant_to_run():
            try:
                perform = self._prepare()
            except CannotRun as problem:
                if self.approval or self.earlier:
                    raise self._no_longer_possible(problem) from None
                return await self._without_running(str(problem))
            except ConfigError as error:
                raise scope.run.refuse(error) from None
            if effect.takes_context or hooks_at(scope, "around_tool"):
                scope.require_deps(effect.name)

        if callable(effect.needs_approval) and not (self.approval or self.earlier):
            self.needs_approval = await effect.needs_approval()
        if self.needs_approval:
            answer = await ask(scope, self._approval_question(), self._check_changes)
            if not is_yes(answer):
                return await self._without_running(wording.DECLINED.format(answer=answer))
            self.arguments = self._as_approved(answer)
        if await self._is_in_doubt():
            answer = await ask(scope, self._doubt_question())
            if not _is_retry(answer):
                return ToolEnded(scope.step, self._with_edits(answer))
        assert perform
        if self.arguments == effect.arguments:
            return await self._enter(perform)
        ended = await self._enter(effect.prepare(self.arguments))
        return replace(ended, text=self._with_edits(ended.text))

    def _with_edits(self, result: str) -> str:
        """`result`, with word of any changes that a reviewer made to the arguments."""
        is_edited = self.arguments != self.effect.arguments
        return wording.EDITED.format(arguments=self.arguments, result=result) if is_edited else result

    def _prepare(self) -> Perform:
        """With the arguments as they were approved, since a reviewer's changes may make them fit a changed tool."""
        answer = self.scope.run.answers.peek(self.scope.at("approval")) or ""
        if self.journal.find(Answered, self.scope.at("approval")):
            return self.effect.prepare(self._as_approved(answer))
        return self._check_changes(answer) or self.effect.prepare(self.effect.arguments)

    def _as_approved(self, answer: str) -> str:
        changes = changes_in(answer)
        if not changes:
            return self.effect.arguments
        return json.dumps(_as_dict(self.effect.arguments) | changes, ensure_ascii=False)

    def _check_changes(self, answer: str) -> Perform | None:
        """What performs the call with the answer's changes, if it has any."""
        try:
            return self.effect.prepare(self._as_approved(answer)) if changes_in(answer) else None
        except CannotRun as problem:
            raise ConfigError(
                f'"{self.effect.name}" can\'t run with those changes: {problem.cause}. The question is still open.'
            ) from None

    def _is_meant_to_run(self) -> bool:
        """False if a person has declined it or said how it ended. Then its tool may be gone."""
        answers = self.scope.run.answers
        approval = answers.peek(self.scope.at("approval"))
        account = answers.peek(self._doubt_step) if self.earlier else None
        return (approval is None or is_yes(approval)) and (account is None or _is_retry(account))

    def _no_longer_possible(self, problem: CannotRun) -> Exception:
        or_decline = ", or decline the call" if self.approval and not self.earlier else ""
        name = self.approval.question.about if self.approval else self.effect.name
        why = f"It has yet to finish, and {problem.cause}. Put the tool back as it was{or_decline}."
        return self.scope.run.mismatch(self.scope.step, f'the tool "{name}"', why)

    def _approval_question(self) -> Question:
        effect, arguments = self.effect, _as_dict(self.effect.arguments)
        if self.approval:
            return replace(self.approval.question, arguments=arguments)  # which format 1 did not store
        prompt = f'"{effect.agent}" wants to call {effect.name}({effect.arguments}). Approve? (yes or no)'
        return Question(self.scope.at("approval"), "approval", effect.name, prompt, arguments=arguments)

    async def _is_in_doubt(self) -> bool:
        if not self.earlier:
            return False
        if self.journal.find(Asked, self._doubt_step):
            return True
        if await self.scope.has_left_outcome() or self.effect.retry_safe:
            return False
        ended = self.journal.find(ToolEnded, self.scope.step)
        was_unwound = ended is not None and ended.seq > self.earlier.seq
        return self.needs_approval or not was_unwound  # an approval covers one entry

    @property
    def _doubt_step(self) -> str:
        assert self.earlier
        return self.scope.at(f"doubt{self.earlier.attempt}")

    def _doubt_question(self) -> Question:
        started = self.earlier
        assert started
        still_running = self.journal.find(Notice, self.scope.at(f"running{started.attempt}"))
        prompt = (
            f"{started.name}({clip(started.arguments, 1000)}) was cut off, and may or may not have taken effect. "
            + (f"{still_running.text} " if still_running else "")
            + f'Answer "retry" to run it again, or else say what happened, and "{started.agent}" will get that as its '
            "result."
        )
        return Question(self._doubt_step, "in_doubt", started.name, prompt)

    def _started(self) -> ToolStarted:
        effect, attempt = self.effect, self.earlier.attempt + 1 if self.earlier else 1
        return ToolStarted(self.scope.step, effect.agent, effect.name, self.arguments, attempt)

    async def _record(self, started: ToolStarted) -> None:
        accounts = self.scope.accounts if started.attempt == 1 else ()
        await record_charged(self.journal, accounts, started, Usage(tool_calls=1))

    async def _without_running(self, why: str) -> ToolEnded:
        if keyed_accounts(self.scope.accounts):
            await self._record(self._started())
        else:
            self.journal.add(self._started())  # it is committed with its end
        return ToolEnded(self.scope.step, why, "error")

    async def _enter(self, perform: Perform) -> ToolEnded:
        scope, started = self.scope, self._started()
        scope.raise_if_stopped()
        await self._record(started)
        try:
            ended = await scope.enter(self._through_hooks if hooks_at(scope, "around_tool") else perform)
            return await self.effect.finish(ended) if self.effect.finish else ended
        except Blocked:
            text = wording.RESULT_BLOCKED if self.has_run or not hooks_at(scope, "around_tool") else wording.NEVER_RAN
            await self.journal.commit(ToolEnded(scope.step, self._with_edits(text), "error"))
            raise
        except asyncio.CancelledError:
            if scope.has_left_a_thread:
                where = f"process {os.getpid()} on {socket.gethostname()}"
                text = f"{started.name} can't be stopped, and may be still running in {where}."
                self.journal.add(Notice(scope.at(f"running{started.attempt}"), "still-running", text))
            raise
        except Exception as error:
            failed_before_it_ran = isinstance(error, HookFailed) and hooks_at(scope, "around_tool") and not self.has_run
            is_in_good_order = isinstance(error, self.effect.unwinds_on) or error is scope.run.refusal
            if (is_in_good_order and not self.has_returned) or failed_before_it_ran:
                self.journal.add(ToolEnded(scope.step, "", "unwound"))
                await self.journal.commit()
            raise

    async def _through_hooks(self, scope: Scope) -> ToolEnded:
        async def perform(arguments: str) -> ToolEnded:
            try:
                prepared = self.effect.prepare(arguments)
            except CannotRun as problem:
                return ToolEnded(scope.step, str(problem), "error")
            self.has_run = True
            ended = await prepared(scope)
            self.has_returned = True
            return ended

        request = ToolRequest(self.effect.name, _as_dict(self.arguments), self.effect.agent)
        ended = await pass_tool_call(scope, request, perform)
        return replace(ended, text=self.journal.redact(ended.text))


def _as_dict(arguments: str) -> dict[str, Any]:
    """Empty for those of a program's own tool, which need not be an object."""
    with suppress(ValueError, TypeError, RecursionError):
        return {**json.loads(arguments)}
    return {}


def _is_retry(answer: str) -> bool:
    return answer.strip().casefold() == "retry"
