"""Our own agents' model calls: look in the journal, or else make attempts, with retries and fallbacks.

Only this module retries, so the budget sees every attempt.
"""

from __future__ import annotations

import asyncio
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from folkmoot import loops
from folkmoot.errors import ModelError
from folkmoot.events import CallEnded, CallStarted, Notice, Recorded, ToolStarted, step_in
from folkmoot.gates import health
from folkmoot.gates.call import Call, Caps, Plan, gated
from folkmoot.gates.review import Review
from folkmoot.gates.setups import check_setup, recipes_of, store_setup
from folkmoot.journal.log import PASSED
from folkmoot.models import Item, Model, Reply, Request, ToolCall
from folkmoot.models.checks import check_model, prepare, require, with_fallbacks
from folkmoot.models.prompt import Prompt
from folkmoot.models.wire import OnText
from folkmoot.run.scope import Scope
from folkmoot.usage import Tokens
from folkmoot.values import fingerprint as fingerprint_of

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60
RATE_LIMIT_SECONDS = 61
_RECENT_REPLIES = 40


# Sees a live reply before it is recorded. It may raise `ModelError`, or return an `Item` to record instead.
Accept = Callable[[Item], object]


class Called(NamedTuple):
    """A reply, as the item that continues the prompt, and what it cost. If a hook refused it, `retry` says why."""

    item: Item
    tokens: Tokens
    usd: float | None
    retry: str | None = None


def is_answered(scope: Scope, step: str) -> bool:
    """Whether the call at `step` is a replay."""
    return scope.journal.answer_at(step) is not None


async def call_model(
    scope: Scope,
    step: str,
    agent: str,
    model: Model,
    prompt: Prompt,
    accept: Accept | None = None,
    review: Review | None = None,
) -> Called:
    """Ask `model`, or replay its answer. If `accept` raises `ModelError`, the reply is spend only."""
    journal, fingerprint = scope.journal, prompt.fingerprint(model)
    is_replay = is_answered(scope, step)
    if not is_replay:
        if journal.find(ToolStarted, step):
            raise scope.run.mismatch(step, f'the request of "{agent}"')
        journal.hide(check_model(model, needs_price=any("usd" in account.limits for account in scope.accounts)))
        if prompt.tools:
            require(agent, model, "function_calling")
        if prompt.has_images:
            require(agent, model, "vision")
        if prompt.has_documents:
            require(agent, model, "documents")
        setup = store_setup(scope, agent, model, prompt)
        call = _PromptCall(
            scope, step, agent, fingerprint, setup, prompt=prompt, accept=accept, holds_text=review is not None
        )
        await call.make(model)
        if review and call.held:
            await review.record(scope, step, agent, call.held)
    started, ended = journal.find(CallStarted, step), journal.answer_at(step)
    assert started and ended
    if is_replay:
        check_setup(scope, started, agent, model, prompt)
    # A count holds only for the very prompt that was sent. Some adapters leave out tools that can't be used.
    was_counted = ended.tokens.input and not ended.estimated and prompt.use_tools
    if was_counted and started.fingerprint == fingerprint:
        scope.run.token_counts[prompt.key(started.model)] = ended.tokens.input
    passed = journal.find(Recorded, step_in(step, PASSED)) if ended.held else None
    return Called(_as_item(ended, started.model), ended.tokens, ended.usd, passed.value["retry"] if passed else None)


def _as_item(ended: CallEnded, model: str) -> Item:
    calls = tuple(ToolCall(*call) for call in ended.tool_calls)
    return Item("assistant", ended.text, tool_calls=calls, native=ended.native, made_by=model)


@dataclass(slots=True)
class _PromptCall(Call):
    prompt: Prompt
    accept: Accept | None
    holds_text: bool = False  # for hooks, which get it as `held`
    held: Item | None = None

    async def make(self, first: Model) -> None:
        """Try the model and then its fallbacks, with any that has just failed another call last."""
        *earlier, last = models = sorted(with_fallbacks(first), key=health.is_down) if first.fallback else [first]
        if models[0] is not first:
            text = f"{first.name} has just failed, so {models[0].name} is tried first for a while."
            step = f"skipped{fingerprint_of(text)[:6]}"
            if not self.scope.journal.find(Notice, step):  # once for the run
                self.scope.journal.add(Notice(step, "fallback", text))
        for model in earlier:
            try:
                return await self._with_retries(model, is_last=False)
            except ModelError as error:
                if error.code == "overflow":  # the caller can trim
                    raise
                self._notice("fallback", f"{error} Trying the next model.")
        return await self._with_retries(last, is_last=True)

    async def _with_retries(self, model: Model, *, is_last: bool) -> None:
        await prepare(model)
        await self._note_settings_left_out(model)
        for retries_done in range(model.retries + 1):
            try:
                await self.attempt(model, partial(_slot, model, retries_done, is_last=is_last))
                return health.note_success(model)
            except ModelError as error:
                is_too_long = (error.retry_after or 0) > LONGEST_WAIT_SECONDS
                if not error.retry or retries_done == model.retries or is_too_long:
                    health.note_failure(model, error)
                    raise
                wait = _wait_after(error, model, retries_done, is_last=is_last)
            await asyncio.sleep(wait)
        return None

    def caps(self, model: Model) -> Caps:
        asked = self.prompt.max_output_tokens or model.max_output_tokens
        return Caps(asked, model.adapter.default_output_tokens, model.adapter.min_output_tokens)

    def bound(self, model: Model) -> int:
        return self.prompt.bound(model, self.scope.run.token_counts).total

    async def count(self, model: Model) -> int | None:
        exact = await count_tokens(self.scope, model, self.prompt)
        return exact or self.prompt.closer_bound(model, self.scope.run.token_counts, _recent_replies(self.scope, model))

    def describe(self, started: CallStarted) -> None:
        if self.prompt.setup is not None:  # a program may write each prompt anew, which would mean storing each
            recipes_of(self.scope.run).write(started, self.prompt)

    def request(self, model: Model, cap: int | None) -> Request:
        return self.prompt.request(model, cap)

    async def send(self, model: Model, request: Request, on_text: OnText) -> Reply:
        try:
            if self.holds_text:  # reasoning often quotes the reply
                return await model.complete(replace(request, on_reasoning=None), None)
            return await model.complete(request, on_text if self.scope.journal.listeners else None)
        except asyncio.CancelledError as cancel:
            loops.raise_if_own(cancel)
            raise

    def judge(self, model: Model, plan: Plan, reply: Reply, ended: CallEnded) -> None:
        would_be_quoted = self.holds_text and reply.finish in ("refused", "failed")
        self._check_finish(model, plan, replace(reply, text="") if would_be_quoted else reply)
        amended = self.accept(_as_item(ended, model.name)) if self.accept else None
        if isinstance(amended, Item):
            ended.text, ended.native = amended.text, amended.native
            ended.tool_calls = tuple((call.id, call.name, call.arguments) for call in amended.tool_calls)
        if self.holds_text:
            self.held = _as_item(ended, model.name)
            ended.text, ended.native, ended.held = "", None, True

    def _check_finish(self, model: Model, plan: Plan, reply: Reply) -> None:
        """Raise if the reply, though paid for, is no answer."""
        if reply.finish == "refused":
            raise ModelError(f"It refused: {reply.text} Reword the task, or use another model.", "refused", billed=True)
        if reply.finish == "failed":
            raise ModelError(f"Its reply failed: {reply.text} Resume to try again.", retry=True, billed=True)
        if reply.finish == "length":
            if plan.squeezed:
                raise plan.squeezed
            chosen = self.prompt.max_output_tokens or model.max_output_tokens
            if not chosen or reply.tool_calls or not reply.text.strip():
                message = "Its reply was cut off at the output cap. Raise the model's max_output_tokens, then resume."
                raise ModelError(message, "cut-off", billed=True)
            self._notice("cut-off", f'The reply of "{self.agent}" ends at its cap of {chosen:,} tokens.')

    async def _note_settings_left_out(self, model: Model) -> None:
        for text in model.adapter.left_out:
            noted = await self.scope.run.resource("left-out", lambda: nullcontext(set[str]()))
            if text not in noted:
                noted.add(text)
                self._notice("left-out", text)

    def _notice(self, code: str, text: str) -> None:
        self.scope.journal.add(Notice(self.step, code, text))


async def count_tokens(scope: Scope, model: Model, prompt: Prompt) -> int | None:
    """The provider's exact count, where it has one. Without it the bound still holds, so a failure is no error."""
    counts, key = scope.run.token_counts, prompt.key(model.name)
    if key not in counts and prompt.use_tools:
        await prepare(model)
        try:
            async with asyncio.timeout(model.timeout):
                with gated():
                    count = await model.count_tokens(prompt.request(model, None))
        except (ModelError, TimeoutError):
            return None
        if count:
            counts[key] = count
    return counts.get(key)


def _recent_replies(scope: Scope, model: Model) -> list[tuple[str, int]]:
    """The texts that `model` wrote last in this run, each with the tokens that it was billed as."""
    replies: list[tuple[str, int]] = []
    for event in reversed(scope.journal.events):
        if len(replies) == _RECENT_REPLIES:
            break
        if isinstance(event, CallEnded) and event.text and not event.estimated:
            started = scope.journal.find(CallStarted, event.step)
            if started and started.model == model.name:
                replies.append((event.text.strip(), event.tokens.output - event.tokens.reasoning))
    return replies


def _wait_after(error: ModelError, model: Model, retries_done: int, *, is_last: bool) -> float:
    """Seconds until the next attempt. Each is twice the last, unless the provider has said how long."""
    if error.retry_after is not None:
        return error.retry_after
    if error.code == "rate-limit" and is_last and retries_done < model.retries:
        share = 2.0**retries_done / (2.0**model.retries - 1)  # so that together they outlast a limit per minute
        return RATE_LIMIT_SECONDS * share
    return min(FIRST_BACKOFF_SECONDS * 2.0**retries_done * random.uniform(0.5, 1), LONGEST_WAIT_SECONDS)


@asynccontextmanager
async def _slot(model: Model, retries_done: int, *, is_last: bool) -> AsyncIterator[None]:
    """A turn to call `model`. A rate limit is noted before the turn passes on, so the next call already waits."""
    key = ("slots", model.name, model.base_url, model.concurrency)
    slots = await loops.per_loop(key, partial(asyncio.Semaphore, model.concurrency)) if model.concurrency else None
    async with slots or nullcontext():
        await health.wait_for_rate_limit(model)
        try:
            yield
        except ModelError as error:
            if error.code == "rate-limit" and (error.retry_after or 0) <= LONGEST_WAIT_SECONDS:
                health.hold_back(model, _wait_after(error, model, retries_done, is_last=is_last))
            raise
