"""From format 1 to the latest, on SQLite and on PostgreSQL."""

import json
import sqlite3
import subprocess
import sys

import psycopg
import pytest
from click.testing import CliRunner

import folkmoot
from folkmoot import Agent, StoreError
from folkmoot.cli import main
from folkmoot.run.manage import on_store
from folkmoot.store import base, open_store
from folkmoot.store.migrations import FORMAT_VERSION, format_1, format_2
from folkmoot.store.sql import SPAN, Sql
from folkmoot.testing import ScriptedModel


def command(old, *arguments):
    return CliRunner().invoke(main, [*arguments, "--store", str(old.place)])


def write(old):
    return Agent("a", ScriptedModel(["Hi."])).run_sync("Hello.", store=old.place)


def test_reading_leaves_an_old_store_as_it_is(old):
    before = old.contents()

    assert folkmoot.load("trip", store=old.place).usage.requests == 22
    assert [run["id"] for run in json.loads(command(old, "runs", "TRI", "--json").output)] == ["trip"]
    assert "Vienna" in command(old, "show", "trip").output
    assert (old.format, old.contents()) == (1, before)


def test_the_first_write_migrates_and_keeps_every_journal(old):
    before = folkmoot.load("trip", store=old.place)

    write(old)

    assert old.format == FORMAT_VERSION
    assert folkmoot.load("trip", store=old.place) == before


def test_migrate_says_what_it_did_and_fills_in_old_runs(old):
    usage = folkmoot.load("trip", store=old.place).usage

    said = command(old, "migrate").output

    assert "from format 1 to format 2" in said
    assert "its runs: 2." in said
    assert "Nothing was changed" in command(old, "migrate").output
    bill = old.execute("SELECT agent, sum(requests), sum(input_tokens + output_tokens) FROM spend GROUP BY agent")
    assert {agent: (requests, tokens) for agent, requests, tokens in bill} == {
        agent: (own.requests, own.tokens) for agent, own in usage.by_agent.items()
    }
    assert old.execute("SELECT id, forked_from FROM runs ORDER BY key") == [("trip", None), ("copy", "trip")]


@pytest.mark.parametrize("length", [300, 70_000])
def test_an_old_runs_whole_task_becomes_searchable(old, length):
    task = "x" * length + " МОСКВЫ"
    if length > 65_536:
        old.execute("INSERT INTO blobs VALUES (7, ?, ?)", "a" * 64, json.dumps(task))
        task = "$#" + "a" * 64
    started = {"name": "a", "of": "agent", "fingerprint": "", "input": {"task": {"speaker": "user", "text": task}}}
    old.execute("INSERT INTO runs VALUES (7, 'long', 'a', 'xxx', 'done', 0, 0, 0, 0, 0, '{}', 1, 0, 0)")
    old.execute("INSERT INTO entries VALUES (?, 'run', '', 0, ?)", 7 * SPAN + 1, json.dumps(started))

    command(old, "migrate")

    assert [run.id for run in on_store(old.place, lambda store: store.runs(search="москвы"))] == ["long"]


def test_a_damaged_run_does_not_stop_the_migration(old):
    old.execute("UPDATE entries SET data = '{' WHERE id = ?", SPAN + 30)

    assert "counted up to that entry: 1." in command(old, "migrate").output
    assert old.format == FORMAT_VERSION


def test_a_live_old_process_puts_the_migration_off_and_can_be_cancelled(old):
    old.lease("trip")
    before = old.contents()

    with pytest.raises(StoreError, match=r'older folkmoot, process \d+ on .* is still running "trip"'):
        write(old)

    assert old.contents() == before
    assert folkmoot.cancel("trip", store=old.place)
    assert (old.format, old.execute("SELECT cancel FROM runs WHERE id = 'trip'")) == (1, [(1,)])


def test_the_lease_of_a_dead_process_is_no_obstacle(old):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    old.lease("trip", dead.pid)

    assert write(old).output == "Hi."


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO runs (id, name, task, status, created, updated, requests, tokens, usd, owner, fence, expires, "
        "cancel) VALUES ('new', '', '', 'running', 0, 0, 0, 0, 0, '', 1, 0, 0) ON CONFLICT DO NOTHING",
        "UPDATE runs SET status = 'running', owner = '', expires = 9, fence = fence + 1, cancel = 0 "
        "WHERE id = 'trip' AND fence = 2",
        "UPDATE runs SET status = 'done', expires = 0 WHERE id = 'trip' AND fence = 2 RETURNING cancel",
        "SELECT 1 FROM runs WHERE id = 'trip' AND fence = 2",  # which began each of its appends and deletions
    ],
    ids=["create", "claim", "renew", "append"],
)
def test_an_old_process_can_write_no_run_afterwards(old, statement):
    old.execute(statement)
    old.execute("UPDATE runs SET expires = 0")
    write(old)

    with pytest.raises((sqlite3.Error, psycopg.Error), match="fence"):
        old.execute(statement)


def test_a_migration_that_fails_at_its_end_leaves_nothing(old, monkeypatch):
    def failing(dialect):
        yield from format_2.migrate(dialect)
        yield Sql("SELECT 1 FROM nowhere")

    before = old.contents()
    monkeypatch.setattr(base, "MIGRATIONS", (format_1.migrate, failing))

    with pytest.raises(StoreError, match="nowhere"):
        write(old)

    assert (old.format, old.contents()) == (1, before)


def test_of_processes_that_migrate_at_once_one_does_it(old):
    program = [sys.executable, "-m", "folkmoot", "migrate", "--store", old.place]
    processes = [subprocess.Popen(program, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    said = [process.communicate()[0] for process in processes]

    assert [process.returncode for process in processes] == [0, 0, 0]
    assert sum("Migrated" in one for one in said) == 1
    assert old.execute("SELECT sum(requests) FROM spend") == [(22,)]


async def test_a_reader_and_a_writer_both_notice_another_processes_migration(old):
    async with open_store(old.place) as opened:
        other = type(opened)(old.place)
        await other.open(False)
        assert (await opened.find("copy")).tags.forked_from is None

        assert (await other.migrate()).old_format == 1

        assert await opened.migrate() == (FORMAT_VERSION, [])
        opened.format = 1
        assert (await opened.find("copy")).tags.forked_from == "trip"
        await other.close()


def test_an_entry_of_an_unknown_kind_is_from_a_newer_release(old):
    old.execute("UPDATE entries SET kind = 'hologram' WHERE id = ?", SPAN + 3)

    with pytest.raises(StoreError, match=r'newer folkmoot.*"hologram".*Upgrade'):
        folkmoot.load("trip", store=old.place)
