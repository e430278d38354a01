"""What all the steps of a run in progress share, beside its journal."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import cached_property
from typing import Any, TypeVar

from folkmoot.errors import ReplayMismatch
from folkmoot.events import Answered, Recorded, RunEnded, RunStarted, ToolEnded
from folkmoot.journal.writer import Journal
from folkmoot.run.branches import Branches
from folkmoot.run.options import Options

T = TypeVar("T")


class Run:
    """One attempt at a run. None of this is stored."""

    def __init__(self, journal: Journal, options: Options) -> None:
        self.journal = journal
        self.options = options
        self.token_counts: dict[tuple[str, bytes, bytes], int] = {}
        self.caught: dict[str, Exception] = {}
        self.cleanup = AsyncExitStack()
        self._resources: dict[Hashable, Any] = {}
        self._opening = asyncio.Lock()

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.journal.steps())

    async def resource(self, key: Hashable, open_it: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """The run's one object for `key`, such as a connection. It is closed, by another task, when the run ends."""
        async with self._opening:
            if key not in self._resources:
                self._resources[key] = await self.cleanup.enter_async_context(open_it())
        found: T = self._resources[key]
        return found

    def mismatch(self, step: str, what: str) -> ReplayMismatch:
        run_id, first = self.journal.info.id, self.journal.under(step)[0].seq
        turns = [said.seq for said in self.journal.said() if said.turn and said.seq < first]
        # A fork at the last turn would lose any call that finished after it, and repeat that call's effects.
        since = self.journal.events[turns[-1] if turns else 0 : first - 1]
        loses_work = any(isinstance(event, RunEnded | ToolEnded | Recorded | Answered) for event in since)
        option, value = ("before", step) if loses_work else ("at", len(turns))
        if (started := self.journal.find(RunStarted, "")) and started.source:
            fork = f"folkmoot fork {shlex.quote(run_id)} --{option} {value}"
        else:
            fork = f"folkmoot.fork({run_id!r}, {option}={value!r}, store=...)"
        return ReplayMismatch(
            f'The run "{run_id}" can\'t resume: {what} (step {step}) is not what its journal recorded, so a prompt, '
            f"model or tool, or the code, has changed. Undo the change, or keep what came before it with: {fork}"
        )
