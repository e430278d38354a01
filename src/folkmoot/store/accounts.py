"""What has been used under each budget key, by every process that shares the store.

A key has a row for each hour, day and month in which it was used, and one for all time. Every charge goes to all four,
so runs may name one key with different periods. The totals include the worst case of each call in flight. Such a call
also has a row in `holds`, which says only that it may give some back: if its run dies, it simply stays spent.

A row also notes the limits that its period was last held to. They bind nobody, and are only there to be shown.
"""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from folkmoot.store import owners
from folkmoot.store.base import Store
from folkmoot.store.runs import RunInfo
from folkmoot.store.sql import Script, Sql

_ADD = (
    "INSERT INTO accounts (key, period, requests, tool_calls, tokens, usd, limits) "
    f"VALUES {', '.join(['(?, ?, ?, ?, ?, ?, ?)'] * 4)} ON CONFLICT (period, key) DO UPDATE "
    "SET requests = accounts.requests + excluded.requests, tool_calls = accounts.tool_calls + excluded.tool_calls, "
    "tokens = accounts.tokens + excluded.tokens, usd = accounts.usd + excluded.usd, "
    "limits = coalesce(excluded.limits, accounts.limits)"
)

Limits = Mapping[str, float]


class Amounts(NamedTuple):
    """The things that a key counts."""

    requests: int = 0
    tool_calls: int = 0
    tokens: int = 0
    usd: float = 0.0

    def minus(self, other: Amounts) -> Amounts:
        """Each amount less the other's."""
        return Amounts._make(mine - theirs for mine, theirs in zip(self, other, strict=True))


class Periods(NamedTuple):
    """The names of the periods that a moment is in, such as "2026-12", "2026-12-27" and "2026-12-27T09"."""

    all_time: str
    month: str
    day: str
    hour: str

    @classmethod
    def at(cls, moment: float) -> Periods:
        """Those of `moment`, in UTC."""
        hour = time.strftime("%Y-%m-%dT%H", time.gmtime(moment))
        return cls("", hour[:7], hour[:10], hour)

    def of(self, per: str | None) -> str:
        """The one that a budget with this `per` goes by."""
        return str(getattr(self, per or "all_time"))


class Standing(NamedTuple):
    """A keyed budget in one `period`, such as "2026-12-27" for a budget `per` day."""

    key: str
    per: str | None
    period: str
    limits: Limits
    used: Amounts


def charge(key: str, periods: Periods, amounts: Amounts, limits: Mapping[str, Limits]) -> Script[dict[str, Amounts]]:
    """Add to a key's totals, lock them until the commit, and return each period's as they now stand.

    `limits` has those that the charge is held to, by their period.
    """
    values = _rows(key, periods, amounts, limits)
    rows = yield Sql(f"{_ADD} RETURNING period, requests, tool_calls, tokens, usd", [values])
    return {period: Amounts(*totals) for period, *totals in rows}


def note_hold(lease: RunInfo, hold_id: str, keys: Sequence[str], held: Amounts) -> Sql:
    """Say that a call which has been charged its worst case is in flight."""
    return Sql(
        "INSERT INTO holds (key, run, id, fencing_token, tokens, usd) VALUES (?, ?, ?, ?, ?, ?)",
        [(key, lease.key, hold_id, lease.fence, held.tokens, held.usd) for key in keys],
    )


def settle(lease: RunInfo, hold_id: str, key: str, periods: Periods, change: Amounts) -> Script[None]:
    """End a hold, and add `change` to the periods in which it was taken. If there is no such hold, do nothing."""
    ended = yield Sql("DELETE FROM holds WHERE key = ? AND run = ? AND id = ? RETURNING 1", [(key, lease.key, hold_id)])
    if ended:
        yield Sql(_ADD, [_rows(key, periods, change, {})])


async def balance(store: Store, key: str, period: str) -> tuple[Amounts, Amounts]:
    """What a key has used in a period, and how many of those tokens and dollars are held by runs that are alive."""
    rows = await store.select(  # one query, so that no hold is taken or settled between the two answers
        "SELECT accounts.requests, accounts.tool_calls, accounts.tokens, accounts.usd, "
        "holds.tokens, holds.usd, runs.owner, runs.expires FROM accounts "
        "LEFT JOIN holds ON holds.key = accounts.key "
        "LEFT JOIN runs ON runs.key = holds.run AND runs.fencing_token = holds.fencing_token "
        "WHERE accounts.key = ? AND accounts.period = ?",
        key,
        period,
    )
    live = [(tokens, usd) for *_, tokens, usd, owner, expires in rows if owner and owners.is_live(owner, expires)]
    held = Amounts(tokens=sum(tokens for tokens, _ in live), usd=sum(usd for _, usd in live))
    return Amounts(*rows[0][:4]) if rows else Amounts(), held


async def in_use(store: Store, periods: Periods) -> list[Standing]:
    """Each keyed budget that has been charged in its period among these."""
    rows = await store.select(
        "SELECT key, period, limits, requests, tool_calls, tokens, usd FROM accounts "
        "WHERE period IN (?, ?, ?, ?) AND limits IS NOT NULL",
        *periods,
    )
    per = dict(zip(periods, (None, *Periods._fields[1:]), strict=True))
    return [Standing(key, per[period], period, json.loads(most), Amounts(*used)) for key, period, most, *used in rows]


async def forget_periods(store: Store, ended_before: float) -> None:
    """Remove the totals of the hours, days and months that were over by then."""
    text = "DELETE FROM accounts WHERE period <> '' AND period < substr(?, 1, length(period))"
    await store.transact(Sql(text, [(Periods.at(ended_before).hour,)]))


def _rows(key: str, periods: Periods, amounts: Amounts, limits: Mapping[str, Limits]) -> list[str | float | None]:
    noted = {period: json.dumps(its_limits) for period, its_limits in limits.items()}
    return [value for period in periods for value in (key, period, *amounts, noted.get(period))]
