"""One writer per run.

Whoever holds the lease renews it. Taking it raises the run's fencing number, which every append checks, so a wrong
guess that the old owner is dead costs that owner its run but never corrupts the journal.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
import time
from dataclasses import replace

from folkmoot.errors import RunLocked
from folkmoot.store import RunInfo, Store

LEASE_SECONDS = 30
RENEW_SECONDS = 1
_PROCESS = os.urandom(4).hex()  # tells us from an earlier process with our pid, as in a restarted container


def expiry() -> float:
    return time.time() + LEASE_SECONDS


def _owner(attempt: int) -> str:
    return json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "process": _PROCESS, "attempt": attempt})


async def create(store: Store, run_id: str, name: str, task: str, attempt: int = 0) -> RunInfo | None:
    return await store.create(run_id, name, task, _owner(attempt), expiry())


async def acquire(store: Store, run_id: str, name: str, task: str, attempt: int = 0) -> RunInfo:
    """Create the run or take it over. A higher `attempt` of the same job takes it even from a live owner."""
    patience = 10
    while not (lease := await create(store, run_id, name, task, attempt)):
        if not (run := await store.find(run_id)):
            continue  # pruned just now
        owner = json.loads(run.owner)
        if is_live(run) and not 0 < owner["attempt"] < attempt:
            is_ours = owner["process"] == _PROCESS and owner["pid"] == os.getpid()
            if is_ours and (patience := patience - 1):  # a stream that was just abandoned takes a moment to close
                await asyncio.sleep(0.05)
                continue
            writer = "this process" if is_ours else f"process {owner['pid']} on {owner['host']}"
            raise RunLocked(
                f'The run "{run_id}" is being written by {writer}. '
                "Wait for it to finish, cancel it, or use another run id."
            )
        if lease := await store.claim(run, _owner(attempt), expiry()):
            break
    return lease


def is_live(run: RunInfo) -> bool:
    if run.expires < time.time():
        return False
    owner = json.loads(run.owner)
    if owner["host"] != socket.gethostname():
        return True
    if owner["pid"] == os.getpid():
        return bool(owner["process"] == _PROCESS)
    import psutil

    try:
        return psutil.Process(owner["pid"]).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def as_seen(run: RunInfo) -> RunInfo:
    """`run`, with the status `crashed` if it claims to be running and nobody is."""
    return replace(run, status="crashed") if run.status == "running" and not is_live(run) else run
