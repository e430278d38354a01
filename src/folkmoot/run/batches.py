"""A batch: many tasks, each a run of its own, under one budget.

An item's run id is made from the batch's id and its key, so running the batch again finds every item's journal. The
batch's limits are a keyed budget, and so cover every attempt at it.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Hashable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, TypeVar

from folkmoot.budget import Budget, Budgets, as_list, in_words, keyed, own_limits
from folkmoot.errors import BudgetExceeded, ConfigError, FolkmootError, ReplayMismatch, StoreError, require_count
from folkmoot.events import RunStarted
from folkmoot.journal.log import Log
from folkmoot.result import UNFINISHED, Result, Stop
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import current
from folkmoot.run.screening import is_same_call
from folkmoot.store import Store, open_store
from folkmoot.store.batches import save_size
from folkmoot.usage import Usage
from folkmoot.values import fingerprint

K = TypeVar("K", bound=Hashable)

MAX_BATCH_ID = 100
BUDGET_KEY = "batch:"  # and a batch's id: the key of its budget
_LONGEST_READABLE_KEY = 80


def _run_id_of(batch_id: str, key: object) -> str:
    """The id of an item's run. A key that couldn't stand in one is replaced by its digest."""
    text = str(key)
    is_readable = text.isprintable() and len(text) <= _LONGEST_READABLE_KEY and not {":", "#"} & set(text)
    return f"{batch_id}:{text if is_readable else '#' + fingerprint(text)}"


@dataclass(slots=True)
class Batch(Generic[K]):
    """Tasks by key, and how to run them.

    Attributes:
        job_for: Checks a task and describes its work.
        options: Their `budget` is the batch's, but for `seconds`, which bounds each item.
        each: More limits for each item.
    """

    id: str
    tasks: Mapping[K, Any]
    job_for: Callable[[Any], Job]
    options: Options
    concurrency: int
    each: Budgets = None

    def __post_init__(self) -> None:
        if not (
            isinstance(self.id, str) and self.id.strip() and self.id.isprintable() and len(self.id) <= MAX_BATCH_ID
        ):
            raise ConfigError(f"A batch id is 1 to {MAX_BATCH_ID} printable characters, not {self.id!r:.120}.")
        require_count("concurrency", self.concurrency)
        self.options.check()
        if self.options.store is None and keyed(self.options.budget):
            raise ConfigError('A keyed budget is counted in a store. Give the batch one, such as store="runs.db".')
        if current.get():
            raise ConfigError("Each item of a batch is a run of its own, so it can't be inside a run. Use gather.")
        self._check_keys()

    def _check_keys(self) -> None:
        if not isinstance(self.tasks, Mapping):
            raise ConfigError('tasks is a dict from a key to a task, such as {"ann": "Write to Ann."}.')
        seen: set[str] = set()
        for key in self.tasks:
            if not isinstance(key, str | int):
                raise ConfigError(f"A task's key is text or a whole number, not {key!r:.80}.")
            if str(key) in seen:
                raise ConfigError(f'Two tasks have the key "{key}", as text and as a number. Keep one.')
            seen.add(str(key))

    @property
    def _budget_key(self) -> str:
        return BUDGET_KEY + self.id

    async def results(self) -> AsyncGenerator[tuple[K, Result[Any]], None]:
        """Each key with its result, as it ends. Those that had finished before come first."""
        async with open_store(self.options.store) as store:
            keys = await self._in_order(store)
            await save_size(store, self.id, len(keys))
            options = replace(self.options, store=store, batch_id=self.id, budget=await self._budgets(store))
            options.on_change = options.on_change or "continue"
            async with aclosing(self._run(keys, options)) as results:
                async for item in results:
                    yield item

    async def _in_order(self, store: Store) -> list[K]:
        """The finished first, so that a spent budget keeps none of them back. A changed task is refused here."""
        finished: list[K] = []
        others: list[K] = []
        for key in self.tasks:
            run = await store.find(_run_id_of(self.id, key))
            if run:
                await self._check_unchanged(key, Log(store, run))
            is_finished = run is not None and run.status not in (*UNFINISHED, "running")
            (finished if is_finished else others).append(key)
        return finished + others

    async def _check_unchanged(self, key: K, log: Log) -> None:
        await log.refresh()
        started = log.find(RunStarted, "")
        try:
            job = self.job_for(self.tasks[key])
        except ConfigError:
            return  # it fails alone, when its turn comes
        if started and not is_same_call(log, started, job, job.fingerprint):
            raise ReplayMismatch(
                f'The batch "{self.id}" has already given "{started.name}" another task under the key "{key}". '
                "Give this task a new key, or use a new batch id."
            )

    async def _budgets(self, store: Store) -> list[Budget]:
        """For each item. As on a resume, the limits that are given replace the stored ones, and the rest stay."""
        given = own_limits(self.options.budget)
        seconds = given.pop("seconds", None)
        while True:  # until no other process has written in between
            version, stored = await store.load(self._budget_key)
            limits = json.loads(stored or "{}") | given
            if not given or await store.save({self._budget_key: (version, json.dumps(limits))}):
                break
        shared = [Budget(**limits, key=self._budget_key), *keyed(self.options.budget)]
        return [*shared, Budget(seconds=seconds), *as_list(self.each)]

    async def _run(self, keys: list[K], options: Options) -> AsyncGenerator[tuple[K, Result[Any]], None]:
        waiting = iter(keys)
        running: dict[asyncio.Task[tuple[Result[Any] | None, FolkmootError | None]], K] = {}
        stop: FolkmootError | None = None
        try:
            while True:
                for key in islice(waiting, 0 if stop else self.concurrency - len(running)):
                    running[asyncio.create_task(self._item(key, options))] = key
                if not running:
                    break
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in [task for task in running if task.done()]:
                    key, (result, error) = running.pop(task), task.result()
                    stop = stop or error
                    if result:
                        yield key, result
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        if stop:
            raise stop

    async def _item(self, key: K, options: Options) -> tuple[Result[Any] | None, FolkmootError | None]:
        """Its result, and any error that is the whole batch's."""
        run_id = _run_id_of(self.id, key)
        try:
            job = self.job_for(self.tasks[key])
        except ConfigError as error:
            return Result(None, [], Stop("failed", detail=str(error)), Usage(), run_id), None
        try:
            return await launch(job, replace(options, run_id=run_id)), None
        except FolkmootError as error:
            if not hasattr(error, "result") or isinstance(error, StoreError):
                return None, error
            is_shared_budget = isinstance(error, BudgetExceeded) and error.key is not None and not error.step
            if isinstance(error, BudgetExceeded) and error.key == self._budget_key:
                limit = in_words(error.limit, as_list(options.budget)[0].limits()[error.limit])
                error.args = (f'The batch "{self.id}" has used its budget of {limit}. Run it again with a larger one.',)
            error.result.stop = replace(error.result.stop, detail=str(error))
            return error.result, error if is_shared_budget else None
