"""A caller's runs a page at a time, and those of them that wait for a person."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from folkmoot.errors import ConfigError, suggest
from folkmoot.run import lease
from folkmoot.run.labels import check_labels
from folkmoot.run.reports import STATUSES
from folkmoot.service.callers import Access
from folkmoot.service.logs import Logs
from folkmoot.service.refusals import Refused
from folkmoot.store import RunFilter, RunInfo, Store, batches
from folkmoot.store.batches import Progress
from folkmoot.views.questions import OpenQuestion

Row = TypeVar("Row")

_LARGEST_KEY = 2**53


class Page(NamedTuple, Generic[Row]):
    """Newest first. `next` is what to give as `before` for the next page, if there is one."""

    rows: Sequence[Row]
    next: int | str | None


class Listing:
    """What one caller may list. A filter names conversations by the caller's own ids."""

    def __init__(self, store: Store, logs: Logs, access: Access) -> None:
        self._store, self._logs, self._access = store, logs, access

    async def runs(self, where: RunFilter, *, status: str | None, before: str | None, limit: int) -> Page[RunInfo]:
        """The runs that meet `where` and are seen to have `status`."""
        where, key = await self._checked(where, status), await self._key_of(before)
        found: list[RunInfo] = []
        while len(found) <= limit:  # more than once only to tell the running from the crashed
            some = await self._store.runs(where, before=key, limit=limit + 1)
            found += [run for run in some if status in (None, lease.as_seen(run).status)]
            if len(some) <= limit:
                break
            key = some[-1].key
        runs = [await self._logs.listed(run) for run in found[:limit]]
        return Page(runs, self._cursor_at(runs[-1]) if len(found) > limit else None)

    async def overview(self, *, before: str | None, limit: int) -> Page[RunInfo | Progress]:
        """All runs, with each batch as one row, in the place of its latest run."""
        if not self._access.is_staff:  # no caller has a batch
            return Page(*await self.runs(RunFilter(), status=None, before=before, limit=limit))
        key = await self._key_of(before)
        runs = await self._store.runs(RunFilter(in_no_batch=True), before=key, limit=limit + 1)
        latest = await batches.latest_batches(self._store, before=key, limit=limit + 1)
        by_key: dict[int, RunInfo | str] = {run.key: run for run in runs}
        by_key |= {run_key: batch_id for batch_id, run_key in latest.items()}
        keys = heapq.nlargest(limit, by_key)
        rows = [await self._row(by_key[one]) for one in keys]
        return Page([row for row in rows if row], keys[-1] if len(by_key) > limit else None)

    async def batch(self, batch_id: str) -> Progress | None:
        """How far the batch has got, if the caller may see one of that id."""
        return await batches.progress(self._store, batch_id) if self._access.is_staff else None

    async def teams(self) -> list[str]:
        """The names that the caller's latest runs go by."""
        runs = await self._store.runs(RunFilter(caller=self._access.only_caller), limit=200)
        return sorted({run.name for run in runs})

    async def waiting(self, limit: int) -> list[RunInfo]:
        """The runs that have waited longest for a person."""
        return await self._store.waiting(self._access.only_caller, limit)

    async def questions(self, run: RunInfo) -> list[OpenQuestion]:
        """What one of the caller's runs has asked and has no answer to."""
        return await self._logs.questions(run, for_staff=self._access.is_staff)

    async def _row(self, one: RunInfo | str) -> RunInfo | Progress | None:
        return await self.batch(one) if isinstance(one, str) else await self._logs.listed(one)

    async def _checked(self, where: RunFilter, status: str | None) -> RunFilter:
        check_labels(where.labels)
        if status is not None:
            if status not in STATUSES:
                raise ConfigError(f'No run has the status "{status}". {suggest(status, STATUSES)}')
            where = replace(where, statuses=["running" if status == "crashed" else status])
        if where.conversation_id is not None:
            where = replace(where, conversation_id=self._access.stored_id(where.conversation_id, "conversation"))
        if where.reads_bills and not await self._store.is_migrated():
            raise ConfigError('To pick runs by model, agent or day, bring this store up to date: "folkmoot migrate".')
        return replace(where, caller=self._access.only_caller)

    def _cursor_at(self, run: RunInfo) -> int | str:
        """Keys count everyone's runs, which is no customer's business, so a customer gets an id."""
        return run.key if self._access.is_staff else self._access.shown_id(run.id)

    async def _key_of(self, cursor: str | None) -> int | None:
        if cursor is None:
            return None
        if self._access.is_staff:
            if not (cursor.isascii() and cursor.isdecimal() and int(cursor) < _LARGEST_KEY):
                raise ConfigError('"before" must be the "next" of an earlier page.')
            return int(cursor)
        run = await self._store.find(self._access.stored_id(cursor))
        if not run:
            raise Refused("not_found", f'There is no run "{cursor}" to go on from. Ask for the first page again.')
        return run.key
