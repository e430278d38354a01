"""Format 2's mailboxes: messages wait in lines in the store, and workers own shards of those lines."""

from __future__ import annotations

from folkmoot.store.lines import HELD, IN_LINE, line_of
from folkmoot.store.sql import POSTGRES, Dialect, Script, Sql

MAILBOXES = (
    # Every statement by which a process of format 1 sends, takes or answers a message names this, and so now fails.
    "ALTER TABLE letters RENAME COLUMN attempts TO fencing_token",
    "ALTER TABLE letters ADD COLUMN deliveries BIGINT",
    "ALTER TABLE letters ADD COLUMN type TEXT",
    "ALTER TABLE letters ADD COLUMN line BIGINT",
    "ALTER TABLE letters ADD COLUMN place BIGINT",
    "ALTER TABLE letters ADD COLUMN since DOUBLE PRECISION",
    "ALTER TABLE letters ADD COLUMN holder TEXT",
    "DROP INDEX letters_waiting",
    "DROP INDEX letters_ended",
    "CREATE INDEX letters_ended ON letters (ended) WHERE ended IS NOT NULL",
    f"CREATE INDEX letters_in_line ON letters (type, line, place) WHERE {IN_LINE}",
    f"CREATE INDEX letters_held ON letters (type, line) WHERE {HELD}",
    """CREATE TABLE shards (id TEXT PRIMARY KEY, type TEXT, low BIGINT, high BIGINT, epoch BIGINT, worker TEXT,
    retired INTEGER, created DOUBLE PRECISION, seen DOUBLE PRECISION) {clustered}""",
    "CREATE TABLE workers (type TEXT, name TEXT, seen DOUBLE PRECISION, PRIMARY KEY (type, name)) {clustered}",
)
_ROUND = 1000  # format 1 counted a message's deliveries in the remainder of `attempts` by this


def line_up(dialect: Dialect) -> Script[list[str]]:
    """Give waiting mail its lines, but no type: Temporal has its true order, so it is unsorted until it is adopted.

    The places are a guess for when Temporal no longer knows: any message that was begun, then the table's own order.
    """
    stored_order = "ctid" if dialect is POSTGRES else "rowid"
    waiting = yield Sql(
        f"SELECT id, actor FROM letters WHERE receipt IS NULL ORDER BY fencing_token % {_ROUND} = 0, {stored_order}"
    )
    yield Sql(
        f"UPDATE letters SET line = ?, place = ?, since = {dialect.now}, deliveries = fencing_token % {_ROUND} "
        "WHERE id = ?",
        [(line_of(actor), place, id) for place, (id, actor) in enumerate(waiting)],
    )
    return [f"Messages that wait for actors, which workers will deliver: {len(waiting):,}."] if waiting else []
