"""Noticing a run that begins in a thread of the user's own, and so outside the budget of the run that made the thread.

Python doesn't say who started a thread. So this goes by timing: the thread is newer than a call, under a budget, that
is still going.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_watches: dict[object, tuple[list[threading.Thread], Callable[[str], None]]] = {}


@contextmanager
def watching(tell: Callable[[str], None]) -> Iterator[None]:
    """Meanwhile, `tell` gets the warning for a run that begins in a new thread. It is called from that thread."""
    key = object()
    _watches[key] = threading.enumerate(), tell
    try:
        yield
    finally:
        del _watches[key]


def warn_if_stray(name: str) -> None:
    """Call this when `name` is about to begin a run of its own."""
    thread = threading.current_thread()
    suspects = [tell for threads_before, tell in list(_watches.values()) if thread not in threads_before]
    if not suspects:
        return
    text = (
        f'"{name}" is running in a new thread, outside any run. If a tool or step started that thread, its budget and '
        "journal don't cover this. To have it join them, pass the context along: "
        "pool.submit(contextvars.copy_context().run, agent.run_sync, task)."
    )
    warnings.warn(text, RuntimeWarning, stacklevel=1)
    suspects[-1](text)
