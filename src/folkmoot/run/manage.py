"""Stored runs, from outside: list, read, fork, cancel and prune them."""

from __future__ import annotations

import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from folkmoot import loops
from folkmoot.errors import ConfigError, StoreError, suggest
from folkmoot.events import Event, Forked, Notice, RunStarted
from folkmoot.journal.codec import Codec, blobs_in
from folkmoot.journal.log import Log
from folkmoot.messages import printable
from folkmoot.result import UNFINISHED, Result
from folkmoot.run import lease
from folkmoot.run.forks import entries_to_copy, repeated_effects
from folkmoot.run.options import check_run_id, new_run_id
from folkmoot.store import RunInfo, Store, StoreSpec, accounts, bills, open_store
from folkmoot.usage import Usage

T = TypeVar("T")


async def find_run(store: Store, run_id: str) -> RunInfo:
    check_run_id(run_id)
    if info := await store.find(run_id):
        return lease.as_seen(info)
    recent = [run.id for run in await store.runs()]
    advice = suggest(run_id, recent) if recent else "It has no runs yet."
    raise ConfigError(f'The store {store} has no run "{run_id}". {advice}')


async def read_run(store: Store, run_id: str) -> Log:
    log = Log(store, await find_run(store, run_id))
    await log.refresh()
    return log


def recounted(info: RunInfo, log: Log) -> RunInfo:
    """A run's totals are written once a second, so those of one that crashed are counted from its journal."""
    usage = log.usage()
    return replace(info, requests=usage.requests, tokens=usage.tokens, usd=usage.usd)


async def as_listed(store: Store, info: RunInfo) -> RunInfo:
    """`info` as a listing shows it: if it crashed, with that status and with all that it had spent."""
    info = lease.as_seen(info)
    if info.status != "crashed":
        return info
    if await store.is_migrated():
        usage = await bills.total_of(store, info.key)
        return replace(info, requests=usage.requests, tokens=usage.tokens, usd=usage.usd)
    log = Log(store, info)
    try:
        await log.refresh()
    except StoreError:  # one damaged run must not hide the others, and showing it reports the damage
        return info
    return recounted(info, log)


async def fork_run(
    store: Store, run_id: str, at: int | None, new_id: str | None = None, *, before: str | None = None
) -> str:
    check_run_id(new_id := new_run_id() if new_id is None else new_id)
    log = await read_run(store, run_id)
    rows = (await store.read(log.info))[: entries_to_copy(log, at, before)]
    turn = sum(1 for said in log.said() if said.turn and said.seq <= len(rows))
    blobs = {digest: await store.blob(log.info, digest) for row in rows for digest in blobs_in(row)}
    tags = replace(log.info.tags, conversation_id=None, batch_id=None, forked_from=run_id)
    copy = await lease.create(store, new_id, log.info.name, _whole_task(log), tags=tags)
    if not copy:
        raise ConfigError(f'There is already a run "{new_id}". Choose another id for the fork.')
    own: list[Event] = [Forked("", run_id, turn)]
    if effects := repeated_effects(log, len(rows)):
        text = f'The fork "{new_id}" may run these again, which "{run_id}" has already run: {effects}.'
        own.insert(0, Notice("", "fork-repeats", text))
        logging.getLogger("folkmoot").warning("%s", printable(text))
    for event in own:
        event.at, event.seq = time.time(), len(rows) + 1
        rows.append(Codec().encode(event))
    await store.append(copy, rows, blobs)
    await store.update(copy, "ready", Usage(), 0)
    return new_id


def _whole_task(log: Log) -> str:
    started = log.find(RunStarted, "")
    task = (started.input or {}).get("task") if started else None
    return str(task["text"]) if task else log.info.task


async def prune_runs(store: Store, older_than: timedelta, *, unfinished: bool = False) -> list[str]:
    if older_than < timedelta(0):
        raise ConfigError(f"older_than can't be negative, as {older_than} is.")
    cutoff = time.time() - older_than.total_seconds()
    kept = () if unfinished else (*UNFINISHED, "running", "ready")
    pruned: list[str] = []
    page = await store.runs(limit=500)
    while page:
        old = [run for run in page if run.updated <= cutoff and run.status not in kept and not lease.is_live(run)]
        pruned += [run.id for run in old if await store.delete(run)]
        page = await store.runs(before=page[-1].key, limit=500)
    if await store.is_migrated():
        await accounts.forget_periods(store, cutoff)
    return pruned


async def cancel_run(store: Store, run_id: str) -> bool:
    if running := (await find_run(store, run_id)).status == "running":
        await store.ask_to_cancel(run_id)
    return running


def on_store(spec: StoreSpec, operation: Callable[[Store], Awaitable[T]]) -> T:
    async def work() -> T:
        async with open_store(spec, create=False) as store:
            return await operation(store)

    return loops.run_blocking(work())


def load(run_id: str, *, store: StoreSpec = None) -> Result[Any]:
    """A stored run's result so far, with its values as plain JSON. It needs none of the run's code."""
    return on_store(store, lambda opened: read_run(opened, run_id)).result()


def fork(
    run_id: str,
    *,
    at: int | None = None,
    before: str | None = None,
    store: StoreSpec = None,
    new_run_id: str | None = None,
) -> str:
    """Copy a run up to the end of turn `at`, or up to the step `before`, and return the copy's id.

    Running that id pays only for what follows.
    """
    return on_store(store, lambda opened: fork_run(opened, run_id, at, new_run_id, before=before))


def cancel(run_id: str, *, store: StoreSpec = None) -> bool:
    """Ask whichever process is running this to stop, within about a second. Return whether it was running."""
    return on_store(store, lambda opened: cancel_run(opened, run_id))


def prune(older_than: timedelta, *, store: StoreSpec = None, unfinished: bool = False) -> list[str]:
    """Delete runs that ended that long ago, and return their ids. `unfinished` also takes those that could resume."""
    return on_store(store, lambda opened: prune_runs(opened, older_than, unfinished=unfinished))
