"""A scope for a hook's own work, which sees text that may never be stored.

An agent that a hook runs has a journal in memory. The run's real one gets only what it spends.
"""

from __future__ import annotations

import time
from dataclasses import replace

from folkmoot.events import CallEnded, CallStarted, Event, Lent, Repaid, ToolEnded, ToolStarted
from folkmoot.journal.writer import Journal
from folkmoot.run.scope import Scope
from folkmoot.run.state import Run
from folkmoot.store.sql import Statement


def unrecorded_scope(outer: Scope) -> Scope:
    """A scope under the budgets of `outer`, but not under its hooks."""
    step = outer.at(f"hook{len(outer.journal.events)}")  # a hook that was cut off starts afresh
    options = replace(outer.run.options, ask=None, senders_hooks=())
    scope = Scope(Run(_SpendOnly(outer.journal, step), options), step)
    scope.accounts, scope.deps, scope.depth_left = outer.accounts, outer.deps, outer.depth_left
    return scope


class _SpendOnly(Journal):
    def __init__(self, outer: Journal, step: str) -> None:
        super().__init__(outer.store, outer.info, is_observed=False)
        self.secrets = outer.secrets
        self._outer, self._step = outer, step
        self._public_steps: dict[str, str] = {}

    def is_format_1(self, event: Event) -> bool:
        return False

    def add(self, event: Event) -> None:
        self._keep(event)
        if spend := self._public(event):
            self._outer.add(spend)

    async def commit(self, event: Event | None = None) -> None:
        if event:
            self.add(event)
        await self._outer.commit()

    async def commit_if(self, event: Event, *conditions: Statement) -> bool:
        spend = self._public(event)
        assert spend
        try:
            return await self._outer.commit_if(spend, *conditions)
        finally:
            if spend.seq:
                self._keep(event)

    def attach(self, statement: Statement) -> None:
        self._outer.attach(statement)

    def _keep(self, event: Event) -> None:
        event.at, event.seq = time.time(), len(self.events) + 1
        self._index(event)
        self.tell(event)

    def _public(self, event: Event) -> Event | None:
        spend = _without_content(event)
        if spend:  # a step's own id may hold a digest of its input
            spend.step = self._public_steps.setdefault(event.step, f"{self._step}.{len(self._public_steps)}")
        return spend


def _without_content(event: Event) -> Event | None:
    match event:
        case CallStarted():
            return replace(event, fingerprint="", setup=0, recipe=None)
        case CallEnded():
            return CallEnded("", event.tokens, event.usd, event.estimated, error=event.error.partition(":")[0])
        case ToolStarted():
            return replace(event, arguments="{}")
        case ToolEnded():
            return ToolEnded("", "", event.outcome)
        case Lent() | Repaid():
            return replace(event)
    return None
