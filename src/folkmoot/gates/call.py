"""One attempt at a model call: bound it, reserve budget, record it, send it, record the reply, settle.

Every paid request goes this way, whether one of our agents makes it or another framework does.
"""

from __future__ import annotations

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import NamedTuple

from folkmoot.budget import wait_for_room
from folkmoot.errors import BudgetExceeded, ModelError
from folkmoot.events import CallEnded, CallStarted
from folkmoot.gates.draft import Draft
from folkmoot.journal import tracing
from folkmoot.journal.faults import describe
from folkmoot.journal.log import spend
from folkmoot.messages import encodable
from folkmoot.models import Model, Reply, Request
from folkmoot.models.wire import OnText
from folkmoot.run.accounts import Reservation, keyed_accounts
from folkmoot.run.scope import Scope
from folkmoot.usage import Tokens, Usage

_TIMEOUT_SLACK = 0.01  # a stream that falls silent may get this much more than its time-out, and never less

# True within a request that has been through the gate, so that `meter` doesn't count it a second time.
is_gated: ContextVar[bool] = ContextVar("folkmoot_is_gated", default=False)


@contextmanager
def gated() -> Iterator[None]:
    """Mark the HTTP requests made meanwhile as accounted for."""
    token = is_gated.set(True)
    try:
        yield
    finally:
        is_gated.reset(token)


Slot = Callable[[], AbstractAsyncContextManager[object]]  # entered once a call may be sent, and held until it ends


class Caps(NamedTuple):
    """A request's output cap: that which its author `asked` for, the `usual` one otherwise, and the `least` allowed."""

    asked: int | None
    usual: int
    least: int


class Plan(NamedTuple):
    """What one attempt may use. `cap` is None when none is sent, and `squeezed` is set when the budget lowered it."""

    worst: Tokens
    usd: float | None
    cap: int | None
    squeezed: BudgetExceeded | None


@dataclass(slots=True)
class Call(ABC):
    """A request to a model. A subclass says how large it is, how it is sent and which replies are answers."""

    scope: Scope
    step: str
    agent: str
    fingerprint: str
    setup: int

    @abstractmethod
    def caps(self, model: Model) -> Caps:
        """Its output caps."""

    @abstractmethod
    def bound(self, model: Model) -> int:
        """The most input tokens that it can be billed for."""

    async def count(self, model: Model) -> int | None:
        """A closer figure than that, where one can be had, such as the provider's own count."""
        return None

    @abstractmethod
    def request(self, model: Model, cap: int | None) -> Request:
        """What to send, as a trace shows it."""

    @abstractmethod
    async def send(self, model: Model, request: Request, on_text: OnText) -> Reply:
        """Send it, once. A fault is a `ModelError`."""

    @abstractmethod
    def judge(self, model: Model, plan: Plan, reply: Reply, ended: CallEnded) -> None:
        """Raise if the reply, though paid for, is no answer. It may amend `ended`, which is about to be recorded."""

    def describe(self, started: CallStarted) -> None:  # noqa: B027
        """Add to `started`, which is about to be recorded, what a reader needs in order to tell what was sent."""

    @property
    def may_wait(self) -> bool:
        """Whether it may wait for other calls to give back what they hold."""
        return True

    async def _plan(self, model: Model) -> Plan:
        accounts, caps = self.scope.accounts, self.caps(model)
        output, bound = caps.asked or caps.usual, self.bound(model)
        price = model.price_at(bound)

        def worst(output: int) -> Usage:
            return spend(Tokens(bound, output), price.at_most(bound, output) if price else None)

        def shortage(output: int) -> BudgetExceeded | None:
            want = worst(output)
            return next((one.exceeded(name) for one in accounts if (name := one.short_of(want))), None)

        squeezed = shortage(output) if accounts else None
        if squeezed:
            if squeezed.limit in ("tokens", "usd"):
                bound = await self.count(model) or bound
                price = model.price_at(bound)
            if self.may_wait:
                await wait_for_room(accounts, worst(output))
            else:
                for account in accounts:
                    await account.refresh()
            squeezed = shortage(output)
        if squeezed:
            # A reply that is cut short is paid for and then asked for again, so don't start one that likely would be.
            floor = min(max(caps.least, self._longest_reply()), output)
            if exhausted := shortage(floor):
                raise exhausted
            while floor < output:  # the largest cap that fits
                middle = (floor + output + 1) // 2
                floor, output = (floor, middle - 1) if shortage(middle) else (middle, output)
        cap = output if caps.asked or self.is_metered else None
        return Plan(Tokens(bound, output), worst(output).usd, cap, squeezed)

    def _longest_reply(self) -> int:
        """The most output tokens that this agent has used for one reply in the run."""
        own_steps, longest = set[str](), 0
        for event in self.scope.journal.events:
            if isinstance(event, CallStarted) and event.agent == self.agent:
                own_steps.add(event.step)
            elif isinstance(event, CallEnded) and event.step in own_steps and not event.estimated:
                longest = max(longest, event.tokens.output)
        return longest

    @property
    def is_metered(self) -> bool:
        """Whether a token or dollar limit holds here."""
        return any("tokens" in account.limits or "usd" in account.limits for account in self.scope.accounts)

    async def attempt(self, model: Model, slots: Slot | None = None) -> None:
        """Make the call once, in one of the model's `slots`. Whatever happens, the journal ends up with its cost."""
        journal, accounts = self.scope.journal, self.scope.accounts
        try:
            while True:  # again only if another run took what a keyed budget had left
                plan = await self._plan(model)
                hold = Reservation(journal, accounts, spend(plan.worst, plan.usd))
                async with AsyncExitStack() as stack:
                    if await self._start(model, plan, hold, stack, slots):
                        return await self._make(model, plan, hold)
        except ModelError:
            if keyed_accounts(accounts):  # other runs may be waiting for the hold while this one backs off
                await journal.commit()
            raise

    async def _start(
        self, model: Model, plan: Plan, hold: Reservation, stack: AsyncExitStack, slots: Slot | None
    ) -> bool:
        """Take a slot, and record that the call is about to be sent. If it won't be, end the hold."""
        journal, worst = self.scope.journal, (plan.worst.input, plan.worst.output, plan.usd)
        started = CallStarted(self.step, self.agent, model.name, self.fingerprint, *worst, self.setup)
        try:
            # The slot comes second. Whoever has the budget that a call waits for may need that slot to give any back.
            if slots:
                await stack.enter_async_context(slots())
            self.scope.raise_if_stopped()
            self.describe(started)
            if await hold.record(started):
                return True
        except BaseException as error:
            is_in_the_journal = started.seq > 0
            if is_in_the_journal:
                hold.settle(spend(Tokens(), 0.0))
                journal.add(CallEnded(self.step, Tokens(), 0.0, error=journal.redact(describe(error))))
            else:
                hold.release()
            raise
        hold.release()
        return False

    async def _make(self, model: Model, plan: Plan, hold: Reservation) -> None:
        journal = self.scope.journal
        ended = CallEnded(self.step, plan.worst, plan.usd, estimated=True)
        draft = Draft(journal, self.step, self.agent) if journal.listeners else None
        try:
            try:
                reply = await self._send(model, plan, draft)
            except ModelError as error:
                if not error.billed:
                    ended = CallEnded(self.step, Tokens(), 0.0)
                raise
            tracing.probes.replied(journal, self.step, reply)
            if reply.tokens:
                ended = CallEnded(self.step, reply.tokens, model.cost_of(reply))
            ended.text, ended.native = encodable(reply.text), reply.native
            ended.tool_calls = tuple((c.id, encodable(c.name), encodable(c.arguments)) for c in reply.tool_calls)
            self.judge(model, plan, reply, ended)
            if draft:
                draft.finish(ended.text)
        except BaseException as error:
            if draft:
                draft.retract()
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
        self._stop_if_overbilled(model, plan, ended)

    def _stop_if_overbilled(self, model: Model, plan: Plan, ended: CallEnded) -> None:
        billed, reserved = ended.tokens, plan.worst
        too_many = billed.input + billed.output > reserved.input + reserved.output or billed.output > reserved.output
        if self.is_metered and too_many:
            raise BudgetExceeded(
                f'{model.name} billed {billed.input:,} tokens in and {billed.output:,} out for "{self.agent}", '
                f"where it should have been at most {reserved.input:,} and {reserved.output:,}, so the budget "
                "can't be kept. Its server ignores the output cap or adds to the prompt: check its profile and resume.",
                "tokens",
            )
        has_dollar_limit = any("usd" in account.limits for account in self.scope.accounts)
        if has_dollar_limit and (ended.usd or 0) > (plan.usd or 0) + 1e-9:
            raise BudgetExceeded(
                f'{model.name} billed ${ended.usd:g} for "{self.agent}", where it should have been at most '
                f"${plan.usd or 0:g}, so the budget can't be kept. Give its rates as Model(price=...), and resume.",
                "usd",
            )

    async def _send(self, model: Model, plan: Plan, draft: Draft | None) -> Reply:
        journal = self.scope.journal
        chunks = size = 0
        extend_at = 0.0

        def on_text(text: str) -> None:
            nonlocal chunks, size, extend_at
            now = journal.loop.time()
            if now >= extend_at:  # a new timer for every chunk would be a tenth of a stream's cost
                extend_at = now + model.timeout * _TIMEOUT_SLACK
                clock.reschedule(extend_at + model.timeout)
            if text:
                chunks, size = chunks + 1, size + len(text)
                # We have no tokenizer, so cut only what is surely too long: by its chunks, or by sheer size.
                if max(min(chunks, size / 2), size / 16) > (plan.cap or math.inf):
                    raise _RanPastCap
                if draft:
                    draft.add_text(text)

        try:
            async with asyncio.timeout(model.timeout) as clock:
                request = self.request(model, plan.cap)
                if draft:
                    request = replace(request, on_reasoning=draft.add_reasoning)
                with tracing.probes.within(journal, self.step, request), gated():
                    return await self.send(model, request, on_text)
        except TimeoutError:
            message = f"Nothing came for {model.timeout:g} seconds. Resume to try again, or raise the model's timeout."
            raise ModelError(message, "timeout", retry=True, billed=True) from None
        except _RanPastCap:
            message = (
                f"Its server ignored the output cap of {plan.cap:,} tokens, so we cut the reply. Check its profile."
            )
            if self.is_metered:
                raise BudgetExceeded(f'"{self.agent}" got no answer from {model.name}. {message}', "tokens") from None
            raise ModelError(message, "cut-off", billed=True) from None


class _RanPastCap(Exception):
    pass
