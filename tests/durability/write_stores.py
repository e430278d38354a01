"""Writes `stores/format-N/` with whichever folkmoot is installed: `python -m tests.durability.write_stores`.

Run it for a new format, up to its release. After that its stores are never written again.
"""

import asyncio
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import chdir, closing, contextmanager, suppress
from multiprocessing import forkserver
from pathlib import Path

import psycopg

import folkmoot
from folkmoot import Budget, BudgetExceeded, InputNeeded
from folkmoot.store import Store
from folkmoot.store.base import FORMAT_VERSION
from tests.durability import kept
from tests.durability.actor_scenarios import leave_work_behind, open_mailboxes
from tests.durability.scenarios import SCENARIOS, World, finish
from tests.support.postgres import Postgres
from tests.support.programs import find_program
from tests.support.temporal import start_temporal

FOLDER = kept.folder_of(FORMAT_VERSION)
PROCESSES = multiprocessing.get_context("forkserver")
FORKED = ("round_robin", "consensus_by_vote")

SLOW_IMPORTS = [
    "tests.durability.actor_scenarios",
    "tests.durability.kept",
    "tests.support.temporal",
    "folkmoot.store.postgres",
    "pydantic.main",
    "docstring_parser",
    "genai_prices.data",
    "psutil",
]

IN_TRACEBACKS = (Path(folkmoot.__file__).parents[1], Path(__file__).parents[2], sys.prefix, sys.base_prefix)

# No trace of the machine that wrote them, and nothing that depends on the reader's clock.
FOR_KEEPS = (
    """UPDATE runs SET owner = '{"host": "", "pid": 0, "process": "", "attempt": 0}'""",
    "UPDATE runs SET expires = 1 WHERE expires > 0",
    "UPDATE letters SET ended = 1e10 WHERE ended IS NOT NULL",
    *(f"UPDATE letters SET receipt = replace(receipt, '{root}/', '')" for root in IN_TRACEBACKS),
)


def die_after_reply(world, number):
    """Kill the process as soon as that reply is committed, before anything is made of it."""
    append, replies = Store.append, []

    async def append_then_die(store, lease, rows, *args, **kwargs):
        done = await append(store, lease, rows, *args, **kwargs)
        replies.extend(row for row in rows if row.kind == "reply")
        if len(replies) >= number:
            world.die()
        return done

    Store.append = append_then_die


def run_until(stop, program, store, run_id):
    """In a process of its own. It leaves the world's acts in acts.json, in the current folder."""

    def save():
        Path("acts.json").write_text(json.dumps(world.acts))

    async def run():
        options = {"store": store, "run_id": run_id, "budget": Budget(usd=1)}
        if stop == "paused":
            return await program(world, **options)
        if stop == "budget":
            options["budget"] = Budget(requests=program.cut)
        return await finish(program, world, **options)

    world = World(
        on_death=save,
        die_in_call=program.cut + 1 if stop == "killed-in-call" else None,
        die_after_effect=1 if stop == "killed-after-effect" else None,
    )
    if stop == "killed-after-reply":
        die_after_reply(world, program.cut)
    random.seed(1)
    with suppress(InputNeeded, BudgetExceeded):
        asyncio.run(run())
    save()


def write_run(stop, program, store, run_id):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        process = PROCESSES.Process(target=run_until, args=(stop, program, store, run_id), daemon=True)
        process.start()
        process.join(120)
        assert process.exitcode in (0, -signal.SIGKILL), run_id
        return {"acts": json.loads(Path("acts.json").read_text()), "files": kept.files_here()}


def write_runs(store):
    runs = {}
    for name, program in SCENARIOS.items():
        for stop in ("finished", *program.stops):
            runs[f"{name}--{stop}"] = write_run(stop, program, store, f"{name}--{stop}")
    for name in FORKED:
        first = runs[f"{name}--finished"]
        folkmoot.fork(f"{name}--finished", at=1, store=store, new_run_id=f"{name}--fork")
        runs[f"{name}--fork"] = first | {"acts": ["call: ada"]}
    return runs


def with_outcomes(runs, store):
    """Add what each run holds, and what it comes to. This uses the store up."""
    for run_id, run in runs.items():
        run["stored"] = kept.summary(folkmoot.load(run_id, store=store))
    for run_id, run in runs.items():
        run["resumed"] = asyncio.run(kept.resume(run_id, run, store))
    return runs


async def write_actors(store, address):
    world = World()
    await leave_work_behind(world, address, store)
    return {"acts": world.acts, "mailboxes": await open_mailboxes(address)}


@contextmanager
def sqlite_store():
    """An empty store, and a function that keeps it as it is then."""

    def keep(name):
        with closing(sqlite3.connect(store, isolation_level=None)) as db:
            for statement in FOR_KEEPS:
                db.execute(statement)
            db.execute("VACUUM")
        shutil.copy(store, FOLDER / f"{name}.sqlite")

    with tempfile.TemporaryDirectory() as scratch:
        store = str(Path(scratch, "store.sqlite"))
        yield store, keep


@contextmanager
def postgres_store():
    def keep(name):
        with psycopg.connect(url, options="-c search_path=folkmoot") as db:
            for statement in FOR_KEEPS:
                db.execute(statement)
        command = [find_program("pg_dump"), "--no-owner", "--rows-per-insert=10000", url]
        dump = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
        # Without comments, psql's own commands, and settings that an older server lacks.
        statements = re.sub(r"^(--.*|\\(un)?restrict .*|SET .*|)\n", "", dump, flags=re.MULTILINE)
        (FOLDER / f"{name}.sql").write_text(statements, encoding="utf-8")

    with Postgres() as server:
        url = server.new_database()
        yield url, keep


def write_json(name, values):
    lines = [f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def write(backend):
    new_store = {"sqlite": sqlite_store, "postgres": postgres_store}[backend]
    with new_store() as (store, keep):
        runs = write_runs(store)
        keep("runs")
        write_json(f"runs-{backend}", with_outcomes(runs, store))
    temporal = start_temporal()
    try:
        with new_store() as (store, keep):
            write_json(f"actors-{backend}", asyncio.run(write_actors(store, temporal.address)))
            keep("actors")
    finally:
        temporal.process.kill()


if __name__ == "__main__":
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # each process would spend most of its time importing them
    PROCESSES.set_forkserver_preload(SLOW_IMPORTS)
    forkserver.ensure_running()  # from here, where `tests` can be imported
    FOLDER.mkdir(exist_ok=True)
    for backend in sys.argv[1:] or kept.BACKENDS:
        write(backend)
