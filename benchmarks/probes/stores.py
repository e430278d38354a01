"""Measurements of the store: a keyed budget's cost, reports over many runs, and migration."""

import json
import sqlite3
import statistics
import time
from contextlib import closing
from datetime import timedelta

import folkmoot
from benchmarks.teams import TASK
from benchmarks.teams.with_folkmoot import members
from folkmoot import Budget, Chat
from folkmoot.run.manage import on_store
from folkmoot.store import totals
from folkmoot.store.indexes import FOR_MANY_RUNS
from folkmoot.store.migrations import format_1
from folkmoot.store.sql import SPAN, SQLITE, Sql, as_script
from folkmoot.store.sqlite import APPLICATION_ID

AGENTS = ("researcher", "analyst", "writer", "critic")


async def keyed_turns(url, store, rounds):
    """Chats with and without a key take turns, so that a busy machine slows both alike."""
    chat = Chat(members(url), max_turns=20)
    budgets = {"own": Budget(usd=1000), "keyed": [Budget(usd=1000), Budget(usd=1000, key="k", per="day")]}
    await chat.run(TASK, store=store, budget=budgets["keyed"])
    costs = {name: [] for name in budgets}
    for _ in range(rounds):
        for name, budget in budgets.items():
            started = time.process_time()
            await chat.run(TASK, store=store, budget=budget)
            costs[name].append((time.process_time() - started) * 1000 / 20)
    return {name: statistics.median(own) for name, own in costs.items()}


def _old_entries(number, turns):
    task = f"Discuss item {number} of the agenda."
    given = {"task": {"speaker": "user", "text": task}, "history": []}
    yield "run", "", {"name": "chat", "of": "chat", "fingerprint": "0" * 16, "input": given}
    yield "said", "task", {"speaker": "user", "text": task}
    for turn in range(1, turns + 1):
        agent = AGENTS[turn % 4]
        worst = {"input": 900, "cap": 4096, "usd": 0.003}
        yield "turn", f"{turn}", {"speaker": agent, "why": "in order"}
        yield "call", f"{turn}.0", {"agent": agent, "model": "openai:model", "fingerprint": "0" * 16, **worst}
        yield "reply", f"{turn}.0", {"tokens": [200, 125, 0, 0, 0], "usd": 0.0001, "text": f"{turn:04} " * 100}
        yield "said", f"{turn}", {"speaker": agent, "text": f"${turn - 1}", "turn": turn}
    yield "end", "", {"reason": "max_turns"}


def write_old_store(store, runs, turns):
    """A SQLite store of format 1, whose runs are spread over 30 days."""
    with closing(sqlite3.connect(store)) as db, db:
        db.executescript(f"PRAGMA page_size = 2048; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1")
        db.execute("PRAGMA journal_mode = WAL")
        for statement in format_1.migrate(SQLITE):
            db.execute(statement.text)
        entries = [(kind, step, json.dumps(data)) for kind, step, data in _old_entries(0, turns)]
        for key in range(1, runs + 1):
            at = time.time() - 30 * 86400 * (1 - key / runs)
            db.execute(
                "INSERT INTO runs VALUES (?, ?, 'chat', 'Discuss.', 'max_turns', ?, ?, ?, 0, 0, '{}', 1, 0, 0)",
                (key, f"run-{key}", at, at, turns),
            )
            rows = [(key * SPAN + seq, kind, step, at, data) for seq, (kind, step, data) in enumerate(entries, 1)]
            db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", rows)
    return {}


def migrate(store, requests):
    started, cpu = time.perf_counter(), time.process_time()
    on_store(store, lambda opened: opened.migrate())
    figures = {"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu}
    if folkmoot.spend(store=store)[()].requests != requests:
        raise RuntimeError("The migrated store's bill is not that of its journals.")
    return figures


def write_many_runs(store, runs):
    """Runs of four agents and 1,000 customers over 30 days. They have no journals, so no report can read one."""
    folkmoot.step(_nothing).run_sync(store=store)
    with closing(sqlite3.connect(store)) as db, db:
        for key in range(2, runs + 2):
            at, customer = time.time() - 30 * 86400 * (1 - key / runs), str(key % 1000)
            status = "max_turns" if key % 5000 else "waiting"
            db.execute(
                "INSERT INTO runs (key, id, name, task, status, created, updated, requests, tokens, usd, owner, "
                "fencing_token, expires, cancel, labels) "
                "VALUES (?, ?, 'chat', ?, ?, ?, ?, 4, 1300, 0.0004, ?, 1, 0, 0, ?)",
                (key, f"run-{key}", TASK, status, at, at, "{}".center(80), json.dumps({"customer": customer})),
            )
            db.execute("INSERT INTO labels (run, name, value) VALUES (?, 'customer', ?)", (key, customer))
            lines = [(key, int(at // 3600), agent) for agent in AGENTS]
            db.executemany(
                "INSERT INTO spend VALUES (?, ?, ?, 'openai:model', 1, 200, 125, 0, 0, 0, 0.0001, 0, 0)", lines
            )
    keep_up(store)
    return {}


def keep_up(store):
    """Do what creating the runs one by one would have done, and stop where the most are not in the totals yet."""

    def script():
        yield from as_script(FOR_MANY_RUNS)
        yield from totals.add_all_stopped_runs(SQLITE)
        for (key,) in (yield Sql("SELECT key FROM runs ORDER BY key DESC LIMIT ?", [(totals.EVERY_RUNS,)])):
            yield from totals.take_out(key)
        return []

    on_store(store, lambda opened: opened.transact(script))


def _nothing() -> None:
    pass


def reports(store):
    questions = {
        "`list_runs()`": lambda: folkmoot.list_runs(store=store),
        "`list_runs(labels=...)`": lambda: folkmoot.list_runs(store=store, labels={"customer": "7"}),
        '`list_runs(status="waiting")`': lambda: folkmoot.list_runs(store=store, status="waiting"),
        "`spend(labels=...)`": lambda: folkmoot.spend(store=store, labels={"customer": "7"}),
        "`spend(since=...)`, a week": lambda: folkmoot.spend(store=store, since=timedelta(days=7)),
        '`spend(by=["day"])`': lambda: folkmoot.spend(store=store, by=["day"]),
        '`spend(by=["customer"])`': lambda: folkmoot.spend(store=store, by=["customer"]),
        '`spend(by=["team", "agent", "model"])`': lambda: folkmoot.spend(store=store, by=["team", "agent", "model"]),
        '`spend(by=["customer", "day"], since=...)`, 30 days': lambda: folkmoot.spend(
            store=store, by=["customer", "day"], since=timedelta(days=30)
        ),
    }
    figures = {}
    for name, ask in questions.items():
        started = time.process_time()
        if not ask():
            raise RuntimeError(f"{name} found nothing.")
        figures[name] = time.process_time() - started
    return figures
