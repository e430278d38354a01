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
from folkmoot.events import Event, Forked, Notice, Recorded, RunEnded, RunStarted, Withdrawn
from folkmoot.journal.codec import Codec, blobs_in
from folkmoot.journal.log import PAST, Log
from folkmoot.journal.writer import Journal
from folkmoot.messages import Message, printable
from folkmoot.result import UNFINISHED, Result
from folkmoot.run import lease
from folkmoot.run.conversations import prune_conversation, read_conversation, read_with_past
from folkmoot.run.forks import entries_to_copy, repeated_effects
from folkmoot.run.labels import handed_on
from folkmoot.run.options import check_conversation_id, check_run_id, new_run_id
from folkmoot.store import RunFilter, RunInfo, Store, StoreSpec, accounts, bills, open_store, owners
from folkmoot.usage import Usage

T = TypeVar("T")


async def find_run(store: Store, run_id: str) -> RunInfo:
    check_run_id(run_id)
    if info := await store.find(run_id):
        return lease.as_seen(info)
    if await store.is_migrated() and (latest := await store.runs(RunFilter(conversation_id=run_id), limit=1)):
        raise ConfigError(f'"{run_id}" is a conversation, not a run. Its latest run is "{latest[0].id}".')
    recent = [run.id for run in await store.runs()]
    advice = suggest(run_id, recent) if recent else "It has no runs yet."
    raise ConfigError(f'The store {store} has no run "{run_id}". {advice}')


async def read_run(store: Store, run_id: str) -> Log:
    """A stored run's journal."""
    return await read_with_past(store, await find_run(store, run_id))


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
    labels = handed_on(log.info.tags.labels)
    tags = replace(log.info.tags, labels=labels, conversation_id=None, batch_id=None, forked_from=run_id)
    copy = await lease.create(store, new_id, log.info.name, _whole_task(log), tags=tags)
    if not copy:
        raise ConfigError(f'There is already a run "{new_id}". Choose another id for the fork.')
    own: list[Event] = [Forked("", run_id, turn)]
    if effects := repeated_effects(log, len(rows)):
        text = f'The fork "{new_id}" may run these again, which "{run_id}" has already run: {effects}.'
        own.insert(0, Notice("", "fork-repeats", text))
        logging.getLogger("folkmoot").warning("%s", printable(text))
    if log.past:
        own.insert(0, Recorded(PAST, "conversation", "", log.past.dump()))
    for event in own:
        event.at, event.seq = time.time(), len(rows) + 1
        codec = Codec()
        rows.append(codec.encode(event))
        blobs |= codec.blobs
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

    def is_idle(run: RunInfo) -> bool:
        return run.updated <= cutoff and run.status not in kept and not lease.is_live(run)

    pruned: list[str] = []
    conversations: set[str] = set()
    page = await store.runs(limit=500)
    while page:
        for run in filter(is_idle, page):
            conversation_id = run.tags.conversation_id
            if conversation_id is None:
                pruned += [run.id] if await store.delete(run) else []
            elif conversation_id not in conversations:
                conversations.add(conversation_id)
                pruned += await prune_conversation(store, conversation_id, is_idle)
        page = await store.runs(before=page[-1].key, limit=500)
    if await store.is_migrated():
        await accounts.forget_periods(store, cutoff)
    return pruned


async def cancel_run(store: Store, run_id: str) -> bool:
    """`cancel`, on an open store."""
    run = await find_run(store, run_id)
    if run.status == "waiting" and not await _withdraw_questions(store, run):
        return await cancel_run(store, run_id)  # someone has just resumed it
    if run.status == "running":
        await store.ask_to_cancel(run_id)
    return run.status == "running"


async def _withdraw_questions(store: Store, run: RunInfo) -> bool:
    held = await store.claim(run, owners.this_process(0), lease.expiry())
    if not held:
        return False
    journal, status = Journal(store, held, is_observed=False), run.status
    try:
        await journal.refresh()
        for question in journal.pending():
            journal.add(Withdrawn(question.id))
        ended = journal.ended or RunEnded("", "cancelled")
        journal.add(replace(ended, reason="cancelled", error="It was cancelled while it waited for a person."))
        await journal.save()
        status = "cancelled"
    finally:
        await store.update(held, status, journal.usage(), 0)
    return True


def on_store(spec: StoreSpec, operation: Callable[[Store], Awaitable[T]]) -> T:
    async def work() -> T:
        async with open_store(spec, create=False) as store:
            return await operation(store)

    return loops.run_blocking(work())


def load(run_id: str, *, store: StoreSpec = None) -> Result[Any]:
    """A stored run's result so far, with its values as plain JSON. It needs none of the run's code."""
    return on_store(store, lambda opened: read_run(opened, run_id)).result()


def conversation(conversation_id: str, *, store: StoreSpec = None) -> list[Message]:
    """A conversation's messages, with their data as plain JSON. It needs none of the team's code.

    Args:
        conversation_id: As it was given to `run`. One that has had no message gives an empty list.
        store: A SQLite file or a `postgresql://` URL.
    """
    check_conversation_id(conversation_id)
    return on_store(store, lambda opened: read_conversation(opened, conversation_id)).messages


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
    """Stop a run, and return whether it was running. It can be resumed.

    Whichever process is running it stops within about a second. If it waits for a person, its questions are withdrawn.
    """
    return on_store(store, lambda opened: cancel_run(opened, run_id))


def prune(older_than: timedelta, *, store: StoreSpec = None, unfinished: bool = False) -> list[str]:
    """Delete runs that ended that long ago, and return their ids. `unfinished` also takes those that could resume."""
    return on_store(store, lambda opened: prune_runs(opened, older_than, unfinished=unfinished))
