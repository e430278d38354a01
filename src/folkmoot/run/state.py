"""What all the steps of a run in progress share, beside its journal."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import cached_property
from typing import Any, TypeVar

from folkmoot.errors import FolkmootError, ReplayMismatch
from folkmoot.events import Notice, Setup, parent_of
from folkmoot.journal.writer import Journal
from folkmoot.run.answers import GivenAnswers
from folkmoot.run.branches import Branches
from folkmoot.run.forks import advise_fork
from folkmoot.run.options import OnChange, Options
from folkmoot.values import fingerprint

T = TypeVar("T")
E = TypeVar("E", bound=FolkmootError)


class Run:
    """One attempt at a run. None of this is stored.

    Attributes:
        format: That in which the run began, by whose rules its steps are matched.
        on_change: What a changed setup does, at each step that was given the option.
        refusal: Why this attempt must not go on. Once it is set, nothing more is started.
        token_counts: Providers' counts, by the key of the exact prompt.
        setups: Each stored version of a setup, by its fingerprint.
        accepted: For the place of a stored setup, the parts of those that the run has gone on with instead.
        caught: The errors that callers have carried on from, by step.
    """

    def __init__(self, journal: Journal, options: Options) -> None:
        self.journal = journal
        self.options = options
        self.pid = os.getpid()
        self.format = journal.first_format
        self.answers = GivenAnswers(journal)
        self.on_change: dict[str, OnChange] = {"": "stop"}
        self.refusal: FolkmootError | None = None
        self.token_counts: dict[tuple[str, bytes, bytes], int] = {}
        self.setups: dict[str, Setup] = {}
        self.accepted: dict[int, list[dict[str, str]]] = defaultdict(list)
        self.caught: dict[str, Exception] = {}
        self.cleanup = AsyncExitStack()
        self._has_noticed_change = False
        self._resources: dict[Hashable, Any] = {}
        self._opening = asyncio.Lock()
        for event in journal.events:
            if isinstance(event, Setup):
                self.note_setup(event)

    @cached_property
    def branches(self) -> Branches:
        """Ids for the calls of parallel branches."""
        return Branches(self.journal)

    def note_setup(self, setup: Setup) -> None:
        """Index a version of an agent's setup that the journal holds."""
        self.setups.setdefault(setup.fingerprint, setup)
        if setup.replaces:
            self.accepted[setup.replaces].append(setup.parts)

    async def resource(self, key: Hashable, open_it: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """The run's one object for `key`, such as a connection. It is closed, by another task, when the run ends."""
        async with self._opening:
            if key not in self._resources:
                self._resources[key] = await self.cleanup.enter_async_context(open_it())
        found: T = self._resources[key]
        return found

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """The run's one object for `key`, where it needs no closing."""
        if key not in self._resources:
            self._resources[key] = make()
        found: T = self._resources[key]
        return found

    def refuse(self, error: E) -> E:
        """Note that this attempt ends with `error`, whoever catches it, and return it to be raised."""
        self.refusal = self.refusal or error
        self.answers.stop_waiting()
        return error

    def raise_if_refused(self) -> None:
        """Raise the error with which this attempt must end, if there is one."""
        if self.refusal:
            raise self.refusal

    def mismatch(self, step: str, what: str, why: str = "") -> ReplayMismatch:
        """The error for a difference from the journal that always stops. `why` gives its cause and remedy."""
        why = why or "Its input or the code has changed. Undo the change to go on."
        return self.refuse(
            ReplayMismatch(
                f'The run "{self.journal.info.id}" can\'t resume: {what} (step {step}) is not what its journal '
                f"recorded. {why} {advise_fork(self.journal, step)}"
            )
        )

    def on_change_at(self, step: str) -> OnChange:
        """The option as it was given at `step`, or at the nearest step around it."""
        while step not in self.on_change:
            step = parent_of(step)
        return self.on_change[step]

    def changed(self, step: str, what: str, parts: str = "setup") -> None:
        """The `parts` of `what` are not as they were at `step`. Stop, or say so once and go on."""
        if self.on_change_at(step) == "stop":
            option = "--on-change continue" if self.options.source else 'on_change="continue"'
            raise self.mismatch(step, what, f"Changed: its {parts}. To keep what was recorded and go on, use {option}.")
        if not self._has_noticed_change:
            self._has_noticed_change = True
            text = f"Changed since step {step}: the {parts} in {what}. What was recorded stands, and the run goes on."
            self.journal.add_once(Notice(f"changed{fingerprint(text, len(self.setups))[:6]}", "changed", text))
