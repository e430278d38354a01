"""The part of format 2 that the viewer's Spend section reads: the table `totals`, and each keyed budget's limits.

Not every store of format 2 was made with it. One that was not gets it when it is next opened.
"""

from __future__ import annotations

from folkmoot.store.indexes import FOR_MANY_RUNS, MANY_RUNS
from folkmoot.store.sql import POSTGRES, Dialect, Script, Sql, as_script
from folkmoot.store.totals import add_all_stopped_runs

_STATEMENTS = (
    "ALTER TABLE runs ADD COLUMN totalled INTEGER NOT NULL DEFAULT 0",  # whether its bill is in the table `totals`
    "ALTER TABLE accounts ADD COLUMN limits TEXT",  # as JSON
    """CREATE TABLE totals (label TEXT, day BIGINT, value TEXT, team TEXT, agent TEXT, model TEXT, lines BIGINT,
    requests BIGINT, input_tokens BIGINT, output_tokens BIGINT, cached_tokens BIGINT, reasoning_tokens BIGINT,
    tool_calls BIGINT, usd DOUBLE PRECISION, unpriced BIGINT, estimated BIGINT,
    PRIMARY KEY (label, day, value, team, agent, model)) {clustered}""",
)


def add_totals(dialect: Dialect) -> Script[None]:
    """Add the table and the indexes that a store of this size needs, and add up the runs that have stopped."""
    for text in _STATEMENTS:
        yield Sql(text.format(clustered=dialect.clustered))
    [(runs,)] = yield Sql("SELECT count(*) FROM runs")
    if dialect is POSTGRES or runs >= MANY_RUNS:
        yield from as_script(FOR_MANY_RUNS)
    yield from add_all_stopped_runs(dialect)
