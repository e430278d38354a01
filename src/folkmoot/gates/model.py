"""The one path of every model call: look in the journal, reserve budget, record, call, record, settle.

Only this module retries, so the budget sees every attempt.
"""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from folkmoot import loops
from folkmoot.budget import Hold, wait_for_room
from folkmoot.errors import BudgetExceeded, ModelError
from folkmoot.events import CallEnded, CallStarted, Notice, Token, ToolStarted
from folkmoot.gates.setups import check_setup, store_setup
from folkmoot.journal import tracing
from folkmoot.journal.faults import describe
from folkmoot.journal.log import spend
from folkmoot.messages import encodable
from folkmoot.models import Item, Model, Reply, ToolCall
from folkmoot.models.checks import check_model, require, with_fallbacks
from folkmoot.models.prompt import Prompt
from folkmoot.run.scope import Scope
from folkmoot.usage import Tokens, Usage

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60


# Sees a live reply before it is recorded. It may raise `ModelError`, or return an `Item` to record instead.
Accept = Callable[[Item], object]


class Called(NamedTuple):
    """A reply, as the item that continues the prompt, and what it cost when it was made."""

    item: Item
    tokens: Tokens
    usd: float | None


def is_answered(scope: Scope, step: str) -> bool:
    return bool((ended := scope.journal.find(CallEnded, step)) and not ended.error)


async def call_model(
    scope: Scope, step: str, agent: str, model: Model, prompt: Prompt, accept: Accept | None = None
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
        setup = store_setup(scope, agent, model, prompt)
        await _Call(scope, step, agent, prompt, fingerprint, setup, accept).make(model)
    started, ended = journal.find(CallStarted, step), journal.find(CallEnded, step)
    assert started and ended
    if is_replay:
        check_setup(scope, started, agent, model, prompt)
    # A count holds only for the very prompt that was sent. Some adapters leave out tools that can't be used.
    was_counted = ended.tokens.input and not ended.estimated and prompt.use_tools
    if was_counted and started.fingerprint == fingerprint:
        scope.run.token_counts[prompt.key(started.model)] = ended.tokens.input
    return Called(_as_item(ended, started.model), ended.tokens, ended.usd)


def _as_item(ended: CallEnded, model: str) -> Item:
    calls = tuple(ToolCall(*call) for call in ended.tool_calls)
    return Item("assistant", ended.text, tool_calls=calls, native=ended.native, made_by=model)


class _Plan(NamedTuple):
    """What one attempt may use. `cap` is None when none is sent, and `squeezed` is set when the budget lowered it."""

    worst: Tokens
    usd: float | None
    cap: int | None
    squeezed: BudgetExceeded | None


@dataclass(slots=True)
class _Call:
    scope: Scope
    step: str
    agent: str
    prompt: Prompt
    fingerprint: str
    setup: int
    accept: Accept | None

    async def make(self, first: Model) -> None:
        *earlier, last = with_fallbacks(first)
        for model in earlier:
            try:
                return await self._with_retries(model)
            except ModelError as error:
                if error.code == "overflow":  # the caller can trim
                    raise
                self._notice("fallback", f"{error} Trying the next model.")
        return await self._with_retries(last)

    async def _with_retries(self, model: Model) -> None:
        await model.adapter.prepare()
        for retries_done in range(model.retries + 1):
            try:
                async with await _slot(model):
                    return await self._attempt(model)
            except ModelError as error:
                wait = error.retry_after or FIRST_BACKOFF_SECONDS * 2**retries_done * random.uniform(0.5, 1)
                if not error.retry or retries_done == model.retries or (error.retry_after or 0) > LONGEST_WAIT_SECONDS:
                    raise
            await asyncio.sleep(min(wait, LONGEST_WAIT_SECONDS))
        return None

    async def _plan(self, model: Model) -> _Plan:
        accounts, adapter = self.scope.accounts, model.adapter
        asked = self.prompt.max_output_tokens or model.max_output_tokens
        output = asked or adapter.default_output_tokens
        bound = self.prompt.bound(model, self.scope.run.token_counts).total

        price = model.price_at(bound)

        def worst(output: int) -> Usage:
            return spend(Tokens(bound, output), price.at_most(bound, output) if price else None)

        def shortage(output: int) -> BudgetExceeded | None:
            want = worst(output)
            return next((one.exceeded(name) for one in accounts if (name := one.short_of(want))), None)

        squeezed = shortage(output) if accounts else None
        if squeezed:
            if squeezed.limit in ("tokens", "usd"):
                bound = await count_tokens(self.scope, model, self.prompt) or bound
                price = model.price_at(bound)
            await wait_for_room(accounts, worst(output))
            squeezed = shortage(output)
        if squeezed:
            floor = min(adapter.min_output_tokens, output)
            if exhausted := shortage(floor):
                raise exhausted
            while floor < output:  # the largest cap that fits
                middle = (floor + output + 1) // 2
                floor, output = (floor, middle - 1) if shortage(middle) else (middle, output)
        cap = output if asked or self._is_metered else None
        return _Plan(Tokens(bound, output), worst(output).usd, cap, squeezed)

    @property
    def _is_metered(self) -> bool:
        return any("tokens" in account.limits or "usd" in account.limits for account in self.scope.accounts)

    async def _attempt(self, model: Model) -> None:
        journal, plan = self.scope.journal, await self._plan(model)
        self.scope.run.raise_if_refused()
        hold = Hold(self.scope.accounts, spend(plan.worst, plan.usd))
        ended = CallEnded(self.step, Tokens(), 0.0)
        try:
            await journal.commit(
                CallStarted(self.step, self.agent, model.name, self.fingerprint, *plan.worst[:2], plan.usd, self.setup)
            )
            ended = CallEnded(self.step, plan.worst, plan.usd, estimated=True)
            try:
                reply = await self._send(model, plan)
            except ModelError as error:
                if not error.billed:
                    ended = CallEnded(self.step, Tokens(), 0.0)
                raise
            if reply.tokens:
                price = model.price_at(reply.tokens.input)
                ended = CallEnded(self.step, reply.tokens, price.of(reply.tokens) if price else None)
            ended.text, ended.native = encodable(reply.text), reply.native
            ended.tool_calls = tuple((c.id, encodable(c.name), encodable(c.arguments)) for c in reply.tool_calls)
            self._judge(model, plan, reply)
            amended = self.accept(_as_item(ended, model.name)) if self.accept else None
            if isinstance(amended, Item):
                ended.text, ended.native = amended.text, amended.native
                ended.tool_calls = tuple((call.id, call.name, call.arguments) for call in amended.tool_calls)
        except BaseException as error:
            if isinstance(error, ModelError):
                error.args = (journal.redact(f'"{self.agent}" got no answer from {model.name}. {error}'),)
                error.__cause__ = error.__context__ = None  # the SDK's own error may hold the key
            ended.error = journal.redact(describe(error))
            ended.text, ended.tool_calls, ended.native = "", (), None
            raise
        finally:
            hold.settle(spend(ended.tokens, ended.usd, ended.estimated))
            journal.add(ended)
        await journal.commit()
        billed, reserved = ended.tokens, plan.worst
        too_many = billed.input + billed.output > reserved.input + reserved.output or billed.output > reserved.output
        if self._is_metered and (too_many or (ended.usd or 0) > (plan.usd or 0) + 1e-9):
            raise BudgetExceeded(
                f'{model.name} billed {billed.input:,} tokens in and {billed.output:,} out for "{self.agent}", '
                f"where it should have been at most {reserved.input:,} and {reserved.output:,}, so the budget "
                "can't be kept. Its server ignores the output cap or adds to the prompt: check its profile and resume.",
                "tokens",
            )

    async def _send(self, model: Model, plan: _Plan) -> Reply:
        journal = self.scope.journal
        origin, chunks, size = journal.origin(self.step), 0, 0

        def on_text(text: str) -> None:
            nonlocal chunks, size
            clock.reschedule(journal.loop.time() + model.timeout)
            if text:
                chunks, size = chunks + 1, size + len(text)
                # We have no tokenizer, so cut only what is surely too long: by its chunks, or by sheer size.
                if max(min(chunks, size / 2), size / 16) > (plan.cap or math.inf):
                    raise _RanPastCap
                journal.tell(Token(self.step, self.agent, encodable(text), at=time.time(), origin=origin))

        try:
            async with asyncio.timeout(model.timeout) as clock:
                request = self.prompt.request(model, plan.cap)
                with tracing.hooks.within(journal, self.step, request):
                    return await model.complete(request, on_text if journal.listeners else None)
        except TimeoutError:
            message = f"Nothing came for {model.timeout:g} seconds. Resume to try again, or raise the model's timeout."
            raise ModelError(message, "timeout", retry=True, billed=True) from None
        except _RanPastCap:
            message = (
                f"Its server ignored the output cap of {plan.cap:,} tokens, so we cut the reply. Check its profile."
            )
            if self._is_metered:
                raise BudgetExceeded(f'"{self.agent}" got no answer from {model.name}. {message}', "tokens") from None
            raise ModelError(message, "cut-off", billed=True) from None

    def _judge(self, model: Model, plan: _Plan, reply: Reply) -> None:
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

    def _notice(self, code: str, text: str) -> None:
        self.scope.journal.add(Notice(self.step, code, text))


class _RanPastCap(Exception):
    pass


async def count_tokens(scope: Scope, model: Model, prompt: Prompt) -> int | None:
    """The provider's exact count, where it has one. Without it the bound still holds, so a failure is no error."""
    counts, key = scope.run.token_counts, prompt.key(model.name)
    if key not in counts and prompt.use_tools:
        await model.adapter.prepare()
        try:
            async with asyncio.timeout(model.timeout):
                count = await model.count_tokens(prompt.request(model, None))
        except (ModelError, TimeoutError):
            return None
        if count:
            counts[key] = count
    return counts.get(key)


async def _slot(model: Model) -> AbstractAsyncContextManager[Any]:
    if not model.concurrency:
        return nullcontext()
    key = ("slots", model.name, model.base_url, model.concurrency)
    return await loops.per_loop(key, partial(asyncio.Semaphore, model.concurrency))
