"""Keyed budgets in use, and holds that cover them as well as a run's own budgets.

Only the store knows what a key has left. A run plans by what it last saw there, and finds out for sure in the
transaction that records the call: if another process has got in between, nothing is recorded, and it plans again.
"""

from __future__ import annotations

import asyncio
import os
import random
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from folkmoot.budget import Account, Budget, Hold, keyed_in_words
from folkmoot.errors import BudgetExceeded
from folkmoot.events import Event
from folkmoot.journal.writer import Journal
from folkmoot.store import accounts as stored
from folkmoot.store.accounts import Amounts, Periods
from folkmoot.store.sql import Script, Sql
from folkmoot.usage import Usage

SHORTEST_PAUSE_SECONDS = 0.01
LONGEST_PAUSE_SECONDS = 0.25

_REFUSE = Sql("SELECT 1 WHERE 1 = 0", guard=True)


class KeyedAccount(Account):
    """One run's view of a keyed budget."""

    key: str

    def __init__(self, budget: Budget, owner: str, step: str, journal: Journal) -> None:
        super().__init__(budget, owner, step, Usage(), 0)
        self.budget = budget
        self._journal = journal
        self._period = self._period_now()  # the one in which `_used` was seen
        self._held: Amounts | None = None  # the part of `_used` that live runs may give back. None if we haven't looked

    def _period_now(self) -> str:
        return Periods.at(time.time()).of(self.budget.per)

    def see(self, period: str, used: Amounts, held: Amounts | None = None) -> None:
        """Take in what the store says."""
        self._period, self._used, self._held = period, used._asdict(), held

    def may_make_room(self, want: Usage) -> bool:
        name = self.short_of(want)
        if name is None:
            return False
        if self._held is None or self._period != self._period_now():
            return True
        # Runs with a higher limit may hold something for ever, so wait only while ours could still have some left.
        held: float = getattr(self._held, name)
        return held > 0 and self.left(name) + held > 0

    async def wait(self, want: Usage) -> None:
        async with self._queue:  # so that one call of the run asks the store, not all
            pause = SHORTEST_PAUSE_SECONDS
            await self.refresh()
            while self.may_make_room(want):
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
                await self.refresh()

    async def refresh(self) -> None:
        await self._journal.commit()  # or it might wait for a hold of its own, whose settlement is only queued
        period = self._period_now()
        self.see(period, *await stored.balance(self._journal.store, self.key, period))

    def exceeded(self, name: str) -> BudgetExceeded:
        resets_at = end_of_period(self.budget.per)
        message = f"The budget of {keyed_in_words(self.budget, name)} has run out. "
        if resets_at:
            message += f"It starts afresh at {resets_at:%Y-%m-%d %H:%M} UTC. To go on sooner, resume with a larger one."
        else:
            message += "Resume with a larger one to go on."
        return BudgetExceeded(message, name, self.step, key=self.key, resets_at=resets_at)

    def take(self, want: Usage) -> None:
        """It is taken in the store, by `Reservation.record`."""

    def settle(self, want: Usage, spent: Usage) -> None:
        """It is settled in the store, by `Reservation.settle`."""


def end_of_period(per: str | None) -> datetime | None:
    """When the present hour, day or month ends, in UTC."""
    hour = datetime.fromtimestamp(time.time(), UTC).replace(minute=0, second=0, microsecond=0)
    if per == "hour":
        return hour + timedelta(hours=1)
    if per == "day":
        return hour.replace(hour=0) + timedelta(days=1)
    if per == "month":
        return (hour.replace(day=1, hour=0) + timedelta(days=31)).replace(day=1)
    return None


def keyed_accounts(accounts: Sequence[Account]) -> list[KeyedAccount]:
    """Those of `accounts` that are kept in the store."""
    return [account for account in accounts if isinstance(account, KeyedAccount)]


class Reservation:
    """A model call's worst case: held at once on the run's own budgets, and on the keyed ones when it is recorded."""

    def __init__(self, journal: Journal, accounts: Sequence[Account], want: Usage) -> None:
        self._hold = Hold(accounts, want)
        self._journal = journal
        keyed = keyed_accounts(accounts)
        self._charge = _Charge(keyed, want) if keyed else None

    async def record(self, started: Event) -> bool:
        """Commit `started`. False, with nothing recorded, if a key no longer has room for it."""
        charge = self._charge
        if charge is None:
            await self._journal.commit(started)
            return True

        def take_and_hold() -> Script[list[Any]]:
            yield from charge.take()
            return (yield stored.note_hold(self._journal.info, charge.id, charge.keys, charge.amounts))

        return await self._journal.commit_if(started, take_and_hold)

    def release(self) -> None:
        """Give it all back, since the call was never recorded."""
        self._hold.settle(Usage())

    def settle(self, spent: Usage) -> None:
        """Give back what the call didn't use. For the keys, that goes with the journal's next commit."""
        self._hold.settle(spent)
        charge = self._charge
        if charge is None:
            return
        change = _as_amounts(spent).minus(charge.amounts)

        def settlement() -> Script[list[Any]]:
            for key in charge.keys:
                yield from stored.settle(self._journal.info, charge.id, key, charge.periods, change)
            return []

        self._journal.attach(settlement)


async def record_charged(journal: Journal, accounts: Sequence[Account], started: Event, cost: Usage) -> None:
    """Commit `started`, and with it charge every key `cost`, which is known and so needs no hold."""
    keyed = keyed_accounts(accounts)
    if not keyed:
        await journal.commit(started)
        return
    charge = _Charge(keyed, cost)
    if not await journal.commit_if(started, charge.take):
        assert charge.refusal
        raise charge.refusal


class _Charge:
    """An amount for all of some keyed accounts, or for none."""

    def __init__(self, accounts: Sequence[KeyedAccount], want: Usage) -> None:
        self._accounts, self._want = accounts, want
        self.id = os.urandom(8).hex()
        self.keys = sorted({account.key for account in accounts})  # one order, so that no two processes deadlock
        self.amounts = _as_amounts(want)
        self.periods = Periods.at(time.time())
        self.refusal: BudgetExceeded | None = None

    def take(self) -> Script[list[Any]]:
        self.periods, totals = Periods.at(time.time()), {}  # as of now, since it may have waited for a slot
        for key in self.keys:
            limits = {self.periods.of(one.budget.per): one.limits for one in self._accounts if one.key == key}
            totals[key] = yield from stored.charge(key, self.periods, self.amounts, limits)
        for account in self._accounts:
            period = self.periods.of(account.budget.per)
            account.see(period, totals[account.key][period].minus(self.amounts))
            name = account.short_of(self._want)
            if name:
                self.refusal = account.exceeded(name)
                yield _REFUSE
        return []


def _as_amounts(usage: Usage) -> Amounts:
    return Amounts(usage.requests, usage.tool_calls, usage.tokens, float(usage.usd or 0))
