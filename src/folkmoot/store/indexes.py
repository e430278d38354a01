"""The indexes that only a store of many runs needs.

Each takes a page of a SQLite file, however few its rows, and many a store holds one run. So SQLite gets them once it
has grown, and PostgreSQL from the start.
"""

from __future__ import annotations

from folkmoot.store.sql import Sql

MANY_RUNS = 200

FOR_MANY_RUNS = tuple(
    Sql(f"CREATE INDEX IF NOT EXISTS {index}")
    for index in (
        "runs_by_name ON runs (name, key)",
        "runs_by_caller ON runs (caller, key) WHERE caller IS NOT NULL",
        "runs_by_parent ON runs (forked_from) WHERE forked_from IS NOT NULL",
        "runs_by_batch ON runs (batch_id, key) WHERE batch_id IS NOT NULL",
        "runs_by_progress ON runs (batch_id, status) WHERE batch_id IS NOT NULL",
        "runs_in_no_batch ON runs (key) WHERE batch_id IS NULL",
        "runs_in_conversations ON runs (key) WHERE conversation_id IS NOT NULL",
        "runs_not_totalled ON runs (key) WHERE totalled = 0",
        "runs_waiting ON runs (status, updated) WHERE status = 'waiting'",
        "runs_waiting_by_caller ON runs (caller, status, updated) WHERE status = 'waiting'",
    )
)
