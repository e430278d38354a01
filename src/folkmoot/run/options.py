"""How to run something."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from folkmoot.budget import Budget
from folkmoot.errors import (
    ConfigError,
)
from folkmoot.journal.writer import Listener
from folkmoot.result import Question
from folkmoot.store import StoreSpec

Asker = Callable[[Question], Awaitable[str | None]]


@dataclass(slots=True)
class Options:
    """How to run it: the options of `run`, then those for the CLI, server and workers."""

    budget: Budget | None = None
    store: StoreSpec = None
    run_id: str | None = None
    deps: Any = None
    answers: Mapping[str, str | bool] | None = None
    listener: Listener | None = None  # called with every event; replies are streamed when there is one
    ask: Asker | None = None  # gets an answer on the spot, or None to pause
    source: dict[str, Any] | None = None  # how to load the job again
    attempt: int = 0


def new_run_id() -> str:
    return os.urandom(6).hex()


def check_run_id(run_id: object) -> None:
    if not (isinstance(run_id, str) and run_id.strip() and run_id.isprintable() and len(run_id) <= 200):
        raise ConfigError(f"A run id is 1 to 200 printable characters, not {run_id!r}.")
