"""The one path of every tool call: it counts against the budget once, and is never repeated unasked.

A call records that it started, and then that it ended. One found started and not ended may or may not have had its
effect, and is in doubt.
"""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from folkmoot.budget import Hold, wait_for_room
from folkmoot.errors import BudgetExceeded, InputNeeded
from folkmoot.events import Asked, CallStarted, Notice, ToolEnded, ToolStarted
from folkmoot.gates.question import ask
from folkmoot.messages import clip
from folkmoot.prompts import tool_calls as wording
from folkmoot.result import Question
from folkmoot.run.accounts import keyed_accounts, record_charged
from folkmoot.run.answers import is_yes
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
        needs_approval: Whether a person is asked first.
        takes_context: Whether it may read the run's `deps`.
        unwinds_on: The errors that leave it in good order, so that a resume enters it again.
    """

    agent: str
    name: str
    arguments: str
    prepare: Callable[[str], Perform]
    retry_safe: bool = False
    needs_approval: bool = False
    takes_context: bool = False
    unwinds_on: tuple[type[Exception], ...] = (BudgetExceeded, InputNeeded)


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
        self.needs_approval = effect.needs_approval or self.approval is not None  # once asked, a person decides

    async def make(self) -> ToolEnded:
        scope, effect = self.scope, self.effect
        perform = None
        if self._is_meant_to_run():
            try:
                perform = effect.prepare(effect.arguments)
            except CannotRun as problem:
                if self.approval or self.earlier:
                    raise self._no_longer_possible(problem) from None
                return await self._without_running(str(problem))
            if effect.takes_context:
                scope.require_deps(effect.name)

        if self.needs_approval:
            answer = await ask(scope, self._approval_question())
            if not is_yes(answer):
                return await self._without_running(wording.DECLINED.format(answer=answer))
        if await self._is_in_doubt():
            answer = await ask(scope, self._doubt_question())
            if not _is_retry(answer):
                return ToolEnded(scope.step, answer)
        assert perform
        return await self._enter(perform)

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
        if self.approval:
            return self.approval.question
        effect = self.effect
        prompt = f'"{effect.agent}" wants to call {effect.name}({effect.arguments}). Approve? (yes or no)'
        return Question(self.scope.at("approval"), "approval", effect.name, prompt)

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
        return ToolStarted(self.scope.step, effect.agent, effect.name, effect.arguments, attempt)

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
        scope.run.raise_if_refused()
        await self._record(started)
        try:
            return await scope.enter(perform)
        except asyncio.CancelledError:
            if scope.has_left_a_thread:
                where = f"process {os.getpid()} on {socket.gethostname()}"
                text = f"{started.name} can't be stopped, and may be still running in {where}."
                self.journal.add(Notice(scope.at(f"running{started.attempt}"), "still-running", text))
            raise
        except Exception as error:
            if isinstance(error, self.effect.unwinds_on) or error is scope.run.refusal:
                self.journal.add(ToolEnded(scope.step, "", "unwound"))
                await self.journal.commit()
            raise


def _is_retry(answer: str) -> bool:
    return answer.strip().casefold() == "retry"
