"""Sync calls that outlive their run's attempt.

A thread can't be stopped, so a sync tool or step goes on after its run is cancelled. If the run resumes in this
process, it waits for that call and takes its result, rather than start a second beside it.
"""

from __future__ import annotations

import asyncio
from concurrent.futures import CancelledError, Future
from typing import Any

from folkmoot.errors import FolkmootError

_MOST_KEPT = 1000  # of those that have ended

_left: dict[str, Future[Any]] = {}


def leave(key: str, call: Future[Any]) -> None:
    """Keep `call`, which nobody is waiting for any more."""
    _left[key] = call
    for old in list(_left)[:-_MOST_KEPT]:
        if old in _left and _left[old].done():
            _left.pop(old, None)


def is_left(key: str) -> bool:
    """Whether such a call is kept."""
    return key in _left


async def has_outcome(key: str) -> bool:
    """Wait for the call left under `key`, if any. False if it was cut short itself, by calling on its ended run."""
    call = _left.get(key)
    if not call:
        return False
    waiting = asyncio.wrap_future(call)
    await asyncio.wait([waiting])
    was_cut_short = waiting.cancelled() or isinstance(
        waiting.exception(), FolkmootError | CancelledError | RuntimeError
    )
    if was_cut_short:
        _left.pop(key, None)
    return not was_cut_short


def adopt(key: str) -> Future[Any]:
    """Take over the call left under `key`."""
    return _left.pop(key)
