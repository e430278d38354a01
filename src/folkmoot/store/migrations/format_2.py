"""Format 2: labels, spend, keyed budgets, search, conversations and mailboxes.

In the statements, `{key}` is a generated integer key, and `{clustered}` saves SQLite a separate index for the primary
key. Each table and index takes a page of every SQLite file, so those that only a large store needs are in `indexes`.
"""

from __future__ import annotations

from folkmoot.store.migrations.backfill import backfill
from folkmoot.store.migrations.mailboxes import MAILBOXES, line_up
from folkmoot.store.migrations.totals import add_totals
from folkmoot.store.sql import Dialect, Script, Sql

_RUNS = (
    # Every statement by which a process of format 1 takes, writes or deletes a run names this column, and so now fails.
    "ALTER TABLE runs RENAME COLUMN fence TO fencing_token",
    "ALTER TABLE runs ADD COLUMN labels TEXT",  # as JSON. The table of that name has them again, to filter and group by
    "ALTER TABLE runs ADD COLUMN budgets TEXT",  # its keyed ones, as JSON
    "ALTER TABLE runs ADD COLUMN conversation_id TEXT",
    "ALTER TABLE runs ADD COLUMN caller TEXT",
    "ALTER TABLE runs ADD COLUMN batch_id TEXT",
    "ALTER TABLE runs ADD COLUMN forked_from TEXT",
    "CREATE INDEX runs_by_status ON runs (status, key)",
    "CREATE INDEX runs_by_conversation ON runs (conversation_id, key) WHERE conversation_id IS NOT NULL",
    "CREATE TABLE labels (run BIGINT, name TEXT, value TEXT, PRIMARY KEY (run, name)) {clustered}",
    "CREATE INDEX labels_by_value ON labels (name, value, run)",
    "CREATE TABLE words (run {key}, folded TEXT)",
)
_SPEND = (
    """CREATE TABLE spend (run BIGINT, hour BIGINT, agent TEXT, model TEXT, requests BIGINT, input_tokens BIGINT,
    output_tokens BIGINT, cached_tokens BIGINT, reasoning_tokens BIGINT, tool_calls BIGINT, usd DOUBLE PRECISION,
    unpriced BIGINT, estimated BIGINT, PRIMARY KEY (run, hour, agent, model)) {clustered}""",
    """CREATE TABLE accounts (key TEXT, period TEXT, requests BIGINT, tool_calls BIGINT, tokens BIGINT,
    usd DOUBLE PRECISION, PRIMARY KEY (period, key)) {clustered}""",
    """CREATE TABLE holds (key TEXT, run BIGINT, id TEXT, fencing_token BIGINT, tokens BIGINT, usd DOUBLE PRECISION,
    PRIMARY KEY (key, run, id)) {clustered}""",
)
_CONVERSATIONS = (
    "CREATE TABLE conversations (id TEXT, place BIGINT, run_id TEXT, data TEXT, PRIMARY KEY (id, place))",
)

# Put before a SELECT, this lets it read a store of format 1 as if it had been migrated.
AS_IF_MIGRATED = """WITH runs AS NOT MATERIALIZED (SELECT *, fence AS fencing_token, CAST(NULL AS TEXT) AS labels,
CAST(NULL AS TEXT) AS conversation_id, CAST(NULL AS TEXT) AS caller, CAST(NULL AS TEXT) AS batch_id,
CAST(NULL AS TEXT) AS budgets, CAST(NULL AS TEXT) AS forked_from FROM {schema}.runs),
labels AS (SELECT key AS run, id AS name, id AS value FROM {schema}.runs WHERE 1 = 0),
words AS NOT MATERIALIZED (SELECT key AS run, lower(id || ' ' || name || ' ' || task) AS folded FROM {schema}.runs)
"""


def migrate(dialect: Dialect) -> Script[list[str]]:
    """Add the tables, and fill them in for the runs that are already there."""
    for text in _RUNS + _SPEND + _CONVERSATIONS + MAILBOXES:
        yield Sql(text.format(key=dialect.key, clustered=dialect.clustered))
    filled_in = yield from backfill()
    yield from add_totals(dialect)
    filled_in += yield from line_up(dialect)
    return ["Added the tables for labels, spend, keyed budgets, search, conversations and mailboxes.", *filled_in]
