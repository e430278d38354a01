"""Format 1: runs and their journals, records, and actors' mail."""

from __future__ import annotations

from folkmoot.store.sql import POSTGRES, Dialect, Script, Sql

_SCHEMA = (
    """CREATE TABLE runs (key {key}, id TEXT NOT NULL UNIQUE, name TEXT, task TEXT, status TEXT,
    created DOUBLE PRECISION, updated DOUBLE PRECISION, requests BIGINT, tokens BIGINT, usd DOUBLE PRECISION,
    owner TEXT, fence BIGINT, expires DOUBLE PRECISION, cancel INTEGER)""",
    "CREATE TABLE entries (id {key}, kind TEXT, step TEXT, at DOUBLE PRECISION, data TEXT)",
    "CREATE TABLE blobs (run BIGINT, hash TEXT, data TEXT, PRIMARY KEY (run, hash))",
    "CREATE TABLE records (key TEXT PRIMARY KEY, version BIGINT, value TEXT)",
    """CREATE TABLE letters (id TEXT PRIMARY KEY, actor TEXT, mark TEXT, head TEXT, body TEXT, attempts BIGINT,
    receipt TEXT, failed INTEGER, ended DOUBLE PRECISION)""",
    "CREATE INDEX letters_waiting ON letters (actor) WHERE receipt IS NULL",
    "CREATE INDEX letters_ended ON letters (ended)",
)
_POSTGRES_ONLY = (
    "CREATE TABLE format AS SELECT 1 AS version",
    """CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM pg_notify('folkmoot', (NEW.id >> 32)::text); RETURN NULL; END $$""",
    "CREATE TRIGGER announce AFTER INSERT ON entries FOR EACH ROW EXECUTE FUNCTION announce()",
)


def migrate(dialect: Dialect) -> Script[list[str]]:
    """Make the tables in an empty database."""
    for text in _SCHEMA + (_POSTGRES_ONLY if dialect is POSTGRES else ()):
        yield Sql(text.format(key=dialect.key))
    return ["Created the store."]
