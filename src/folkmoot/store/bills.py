"""Adding up the bills of many runs: from the store's `totals` where those can tell, and otherwise line by line."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from operator import add
from typing import Any, NamedTuple

from folkmoot.store.base import Store
from folkmoot.store.migrations.backfill import OldJournal
from folkmoot.store.runs import RunFilter
from folkmoot.store.sql import Script
from folkmoot.store.tally import AMOUNTS
from folkmoot.store.totals import OWN_LABELS, first_of_month
from folkmoot.usage import Usage

Group = tuple[Any, ...]
Query = tuple[str, list[Any]]

_NEVER = 2**24  # a day, some 45,000 years on
_COLUMNS = {"day": "spend.hour / 24", "agent": "spend.agent", "model": "spend.model", "team": "runs.name"}
_SUMS = ", ".join("sum(spend.usd)" if name == "usd" else f"CAST(sum(spend.{name}) AS BIGINT)" for name in AMOUNTS)
_AMOUNTS = ", ".join(AMOUNTS)
_LINE_AMOUNTS = ", ".join(f"spend.{name}" for name in AMOUNTS)
_NOT_TOTALLED = "FROM runs CROSS JOIN spend WHERE runs.totalled = 0 AND spend.run = runs.key AND hour >= ? AND hour < ?"
_TOTALS = "FROM totals WHERE label = ? AND day >= ? AND day < ?"

# Steps from each name to the next in the index, so that it costs the same however many runs have labels.
_LABEL_NAMES = """SELECT name FROM (WITH RECURSIVE names (name) AS (
    SELECT min(name) FROM labels
    UNION ALL SELECT (SELECT min(name) FROM labels WHERE name > names.name) FROM names WHERE name IS NOT NULL
) SELECT name FROM names WHERE name IS NOT NULL LIMIT 100) found"""


class Label(str):
    """The name of a label to group by, even if it is "day", "agent", "model" or "team"."""

    __slots__ = ()


class Bill(NamedTuple):
    """What some calls used. `usd` leaves out the requests that are `unpriced`."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    tool_calls: int = 0
    usd: float = 0.0
    unpriced: int = 0
    estimated: int = 0

    def plus(self, other: Sequence[float]) -> Bill:
        """Each amount with the other's."""
        return Bill._make(map(add, self, other))

    @property
    def usage(self) -> Usage:
        """The same, with no cost if any part of that is unknown."""
        return Usage(
            requests=self.requests,
            tokens=self.tokens,
            usd=None if self.unpriced else self.known_usd,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cached_tokens=self.cached_tokens,
            reasoning_tokens=self.reasoning_tokens,
            tool_calls=self.tool_calls,
            estimated=self.estimated > 0,
        )

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    @property
    def known_usd(self) -> float:
        """`usd`, without the error that adding and taking off leave in its last digits."""
        return max(0.0, round(self.usd, 12))


async def bills(
    store: Store, by: Sequence[str], where: RunFilter, since: float = 0, until: float = _NEVER * 86400
) -> dict[Group, Bill]:
    """What each group spent from the hour of `since` to that of `until`. A day is a number of days since 1970."""
    hours = range(int(max(since, 0) // 3600), int(until // 3600))
    if not await store.is_migrated():
        return await _from_old_journals(store, by, where, hours)
    text, params = _from_totals(by, where, hours) or _from_lines(by, where, hours)
    rows = await store.select(text, *params)
    return {tuple(row[: len(by)]): Bill._make(row[len(by) :]) for row in rows if row[-1] is not None}


async def total_of(store: Store, key: int) -> Usage:
    """What the run with this key has spent, with each call in flight at its worst case."""
    [row] = await store.select(f"SELECT {_SUMS} FROM spend WHERE run = ?", key)
    return Usage() if row[-1] is None else Bill._make(row).usage


async def label_names(store: Store, caller: str | None) -> list[str]:
    """The names of the labels on everyone's runs, or on one caller's, less those that are folkmoot's own."""
    if caller is None:
        rows = await store.select(_LABEL_NAMES)
    else:
        text = "SELECT DISTINCT name FROM labels WHERE run IN (SELECT key FROM runs WHERE caller = ?) LIMIT 100"
        rows = await store.select(text, caller)
    return sorted(name for (name,) in rows if not name.startswith(OWN_LABELS))


def _is_label(name: str) -> bool:
    return isinstance(name, Label) or name not in _COLUMNS


def _grouped(columns: Sequence[str], source: str) -> str:
    grouping = f" GROUP BY {', '.join(columns)}" if columns else ""
    return f"SELECT {', '.join([*columns, _SUMS])} FROM {source}{grouping}"


def _from_totals(by: Sequence[str], where: RunFilter, hours: range) -> Query | None:
    """One query, so that no run is added to the totals between its parts. None if they can't tell."""
    if where != RunFilter() or hours.stop % 24:
        return None
    if not any(map(_is_label, by)):
        return _from_daily_totals(by, hours)
    is_in_whole_months = _begins_a_month(hours.start) and _begins_a_month(hours.stop)
    if len(by) > 1 or by[0].startswith(OWN_LABELS) or not is_in_whole_months:
        return None
    return _from_label_totals(str(by[0]), hours)


def _begins_a_month(hour: int) -> bool:
    return hour == _NEVER * 24 or hour == first_of_month(hour // 24) * 24


def _from_daily_totals(by: Sequence[str], hours: range) -> Query:
    """If `hours` begin within a day, the rest of that day is read line by line."""
    first_whole_day = math.ceil(hours.start / 24)
    lines = f"SELECT hour / 24, runs.name, agent, model, {_LINE_AMOUNTS}"
    rows = f"SELECT day, team, agent, model, {_AMOUNTS} {_TOTALS} UNION ALL {lines} {_NOT_TOTALLED}"
    params = ["", first_whole_day, hours.stop // 24, first_whole_day * 24, hours.stop]
    if hours.start % 24:
        rows += f" UNION ALL {lines} FROM spend CROSS JOIN runs WHERE spend.run = runs.key AND hour >= ? AND hour < ?"
        params += [hours.start, min(first_whole_day * 24, hours.stop)]
    return _grouped(by, f"({rows}) spend"), params


def _from_label_totals(label: str, hours: range) -> Query:
    """What the runs without the label spent is all that was spent, less what those with it did."""
    days, span = [hours.start // 24, hours.stop // 24], [hours.start, hours.stop]
    taken_off = ", ".join(f"-{name}" for name in AMOUNTS)
    value = "(SELECT value FROM labels WHERE labels.run = runs.key AND labels.name = ?)"
    rows = (
        f"SELECT value, lines, {_AMOUNTS} {_TOTALS} "
        f"UNION ALL SELECT NULL, lines, {_AMOUNTS} {_TOTALS} "
        f"UNION ALL SELECT NULL, -lines, {taken_off} {_TOTALS} "
        f"UNION ALL SELECT {value}, 1, {_LINE_AMOUNTS} {_NOT_TOTALLED}"
    )
    params = [label, *days, "", *days, label, *days, label, *span]
    return _grouped(["value"], f"({rows}) spend") + " HAVING sum(lines) > 0", params


def _from_lines(by: Sequence[str], where: RunFilter, hours: range) -> Query:
    columns, joins, label_names = [], [], []
    for place, name in enumerate(by):
        columns.append(f"label{place}.value" if _is_label(name) else _COLUMNS[name])
        if _is_label(name):
            joins.append(f"LEFT JOIN labels label{place} ON label{place}.run = spend.run AND label{place}.name = ?")
            label_names.append(str(name))
    if _COLUMNS["team"] in columns:
        joins.append("JOIN runs ON runs.key = spend.run")
    lines, params = _lines(by, where, hours)
    return _grouped(columns, f"({lines}) spend {' '.join(joins)}"), [*params, *label_names]


def _lines(by: Sequence[str], where: RunFilter, hours: range) -> Query:
    """The lines that count."""
    test, params = where.as_sql()
    of_runs = "" if where == RunFilter() else f"AND run IN (SELECT key FROM runs WHERE {test})"
    source, params = f"FROM spend WHERE hour >= ? AND hour < ? {of_runs}", [hours.start, hours.stop, *params]
    if not by or "agent" in by or "model" in by:
        return f"SELECT * {source}", params
    # Sorting takes most of the time. A run's lines lie together, so adding those up first takes none.
    sums = ", ".join(f"sum({name}) AS {name}" for name in AMOUNTS)
    return f"SELECT run, hour, {sums} {source} GROUP BY run, hour", params


async def _from_old_journals(store: Store, by: Sequence[str], where: RunFilter, hours: range) -> dict[Group, Bill]:
    """Format 1 kept no bills and no labels, and reading must not migrate it."""
    found: dict[Group, Bill] = defaultdict(Bill)
    before = None
    while page := await store.runs(where, before=before, limit=500):
        for run in page:
            journal = await _read_old(store, run.key)
            for line in journal.tally.lines.values():
                known = {"day": line.hour // 24, "agent": line.agent, "model": line.model, "team": run.name}
                group = tuple(None if _is_label(name) else known[name] for name in by)
                if line.hour in hours:
                    found[group] = found[group].plus(line[3:])
        before = page[-1].key
    return dict(found)


async def _read_old(store: Store, key: int) -> OldJournal:
    def script() -> Script[list[Any]]:
        journal = OldJournal()
        yield from journal.read(key)
        return [journal]

    journals: list[OldJournal] = await store.transact(script, write=False) or []
    return journals[0]
