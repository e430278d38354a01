"""The bills of finished runs, added up, so that a report over many runs reads few rows.

The table `totals` has a row for each day, team, agent and model, and one for each month and value of each label. It
holds exactly the lines of the runs that are marked `totalled`, and a report adds those of the few that are not.

No call or ending writes to it, so it has no row that writers queue for. Every so often a new run adds those that have
stopped since, in the transaction that creates it. A run is taken out again when it is resumed or deleted.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache
from operator import add
from typing import Any

from folkmoot.store.sql import POSTGRES, Dialect, Script, Sql, marks
from folkmoot.store.tally import AMOUNTS

EVERY_RUNS = 50  # how often the stopped runs are added
OWN_LABELS = "folkmoot."  # such a label has another value on every run, so its totals would save nothing
EPOCH = date(1970, 1, 1)

_RUNS_AT_ONCE = 250
_PLACE = ("label", "day", "value", "team", "agent", "model")
_COUNTS = ("lines", *AMOUNTS)
_ADD = (
    f"INSERT INTO totals ({', '.join(_PLACE + _COUNTS)}) VALUES ({marks(_PLACE + _COUNTS)}) "
    f"ON CONFLICT ({', '.join(_PLACE)}) DO UPDATE "
    f"SET {', '.join(f'{name} = totals.{name} + excluded.{name}' for name in _COUNTS)}"
)
_DROP_IF_EMPTY = f"DELETE FROM totals WHERE ({', '.join(_PLACE)}) = ({marks(_PLACE)}) AND lines = 0"


def add_stopped_runs(dialect: Dialect) -> Script[int]:
    """Add some of the runs that have stopped and are not in the totals yet. Return how many."""
    unless_held = " FOR UPDATE SKIP LOCKED" if dialect is POSTGRES else ""
    rows = yield Sql(
        f"SELECT key FROM runs WHERE totalled = 0 AND status <> 'running' ORDER BY key LIMIT ?{unless_held}",
        [(_RUNS_AT_ONCE,)],
    )
    keys = [key for (key,) in rows]
    if keys:
        yield Sql(f"UPDATE runs SET totalled = 1 WHERE key IN ({marks(keys)})", [keys])
        yield from _add_lines(keys, 1)
    return len(keys)


def add_all_stopped_runs(dialect: Dialect) -> Script[list[Any]]:
    """The same, until none is left."""
    while (yield from add_stopped_runs(dialect)):
        pass
    return []


def take_out(key: int) -> Script[list[Any]]:
    """Take a run out if it is in, before its bill or labels change. A row that only it was in goes too."""
    if (yield Sql("UPDATE runs SET totalled = 0 WHERE key = ? AND totalled = 1 RETURNING 1", [(key,)])):
        places = yield from _add_lines([key], -1)
        yield Sql(_DROP_IF_EMPTY, places)
    return []


@lru_cache(maxsize=1024)
def first_of_month(day: int) -> int:
    """The first day of the month that `day` is in. Both count from 1970."""
    return day + 1 - (EPOCH + timedelta(days=day)).day


def _add_lines(keys: Sequence[int], sign: int) -> Script[list[tuple[Any, ...]]]:
    """Add the runs' lines, or with a `sign` of -1 take them off, and return the places that changed."""
    lines = yield Sql(
        f"SELECT runs.name, runs.labels, hour / 24, agent, model, {', '.join(f'spend.{name}' for name in AMOUNTS)} "
        f"FROM spend JOIN runs ON runs.key = spend.run WHERE spend.run IN ({marks(keys)})",
        [keys],
    )
    sums: dict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0] * len(_COUNTS))
    for team, labels, day, agent, model, *amounts in lines:
        named = [label for label in json.loads(labels or "{}").items() if not label[0].startswith(OWN_LABELS)]
        by_label = [(name, first_of_month(day), value, "", "", "") for name, value in named]
        for place in [("", day, "", team, agent, model), *by_label]:
            sums[place] = list(map(add, sums[place], (1, *amounts)))
    places = sorted(sums)  # one order, so that two writers don't deadlock
    yield Sql(_ADD, [(*place, *(sign * amount for amount in sums[place])) for place in places])
    return places
