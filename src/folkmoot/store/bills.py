"""Adding up the bills of many runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from folkmoot.store.base import Store
from folkmoot.store.migrations.backfill import OldJournal
from folkmoot.store.runs import RunFilter
from folkmoot.store.sql import Script
from folkmoot.store.tally import AMOUNTS
from folkmoot.usage import Usage

Group = tuple[Any, ...]

_COLUMNS = {"day": "spend.hour / 24", "agent": "spend.agent", "model": "spend.model", "team": "runs.name"}
_SUMS = ", ".join("sum(spend.usd)" if name == "usd" else f"CAST(sum(spend.{name}) AS BIGINT)" for name in AMOUNTS)


async def totals(store: Store, by: Sequence[str], where: RunFilter, since: float = 0) -> dict[Group, Usage]:
    """What the runs spent from the hour of `since` on, for each group. A day is a number of days since 1970."""
    first_hour = int(since // 3600)
    if not await store.is_migrated():
        return await _from_old_journals(store, by, where, first_hour)
    columns, joins, label_names = [], [], []
    for place, name in enumerate(by):
        columns.append(_COLUMNS.get(name, f"label{place}.value"))
        if name not in _COLUMNS:
            joins.append(f"LEFT JOIN labels label{place} ON label{place}.run = spend.run AND label{place}.name = ?")
            label_names.append(name)
    if "team" in by:
        joins.append("JOIN runs ON runs.key = spend.run")
    lines, params = _lines(by, where, first_hour)
    rows = await store.select(
        f"SELECT {', '.join([*columns, _SUMS])} FROM ({lines}) spend {' '.join(joins)} "
        + (f"GROUP BY {', '.join(columns)}" if columns else ""),
        *params,
        *label_names,
    )
    return {tuple(row[: len(by)]): _as_usage(row[len(by) :]) for row in rows if row[-1] is not None}


def _lines(by: Sequence[str], where: RunFilter, first_hour: int) -> tuple[str, list[Any]]:
    """A query for the lines that count, and its parameters."""
    test, params = where.as_sql()
    of_runs = "" if where == RunFilter() else f"AND run IN (SELECT key FROM runs WHERE {test})"
    source = f"FROM spend WHERE hour >= ? {of_runs}"
    if not by or "agent" in by or "model" in by:
        return f"SELECT * {source}", [first_hour, *params]
    # Sorting takes most of the time. A run's lines lie together, so adding those up first takes none.
    sums = ", ".join(f"sum({name}) AS {name}" for name in AMOUNTS)
    return f"SELECT run, hour, {sums} {source} GROUP BY run, hour", [first_hour, *params]


async def total_of(store: Store, key: int) -> Usage:
    """What the run with this key has spent, with each call in flight at its worst case."""
    [row] = await store.select(f"SELECT {_SUMS} FROM spend WHERE run = ?", key)
    return Usage() if row[-1] is None else _as_usage(row)


async def _from_old_journals(store: Store, by: Sequence[str], where: RunFilter, first_hour: int) -> dict[Group, Usage]:
    """Format 1 kept no bills, and reading must not migrate it."""
    found: dict[Group, Usage] = defaultdict(Usage)
    before = None
    while page := await store.runs(where, before=before, limit=500):
        for run in page:
            journal = await _read_old(store, run.key)
            for line in journal.tally.lines.values():
                known = {"day": line.hour // 24, "agent": line.agent, "model": line.model, "team": run.name}
                if line.hour >= first_hour:
                    found[tuple(map(known.get, by))].add(_as_usage(line[3:]))
        before = page[-1].key
    return dict(found)


async def _read_old(store: Store, key: int) -> OldJournal:
    def script() -> Script[list[Any]]:
        journal = OldJournal()
        yield from journal.read(key)
        return [journal]

    journals: list[OldJournal] = await store.transact(script, write=False) or []
    return journals[0]


def _as_usage(amounts: Sequence[Any]) -> Usage:
    requests, input_tokens, output_tokens, cached, reasoning, tool_calls, usd, unpriced, estimated = amounts
    return Usage(
        requests=requests,
        tokens=input_tokens + output_tokens,
        usd=None if unpriced else round(usd, 12),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_tokens=cached,
        reasoning_tokens=reasoning,
        tool_calls=tool_calls,
        estimated=estimated > 0,
    )
