"""Deleting runs so that nothing of them is left, as when a customer asks to be forgotten."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from folkmoot.errors import ConfigError, RunLocked
from folkmoot.run import lease
from folkmoot.run.labels import check_labels
from folkmoot.run.manage import on_store
from folkmoot.run.options import check_run_id
from folkmoot.store import RunFilter, RunInfo, Store, StoreSpec
from folkmoot.store.base import removal
from folkmoot.store.runs import COLUMNS
from folkmoot.store.sql import Script, Sql, as_script, marks

_IDS_PER_QUERY = 500


def delete(
    *,
    store: StoreSpec = None,
    run_id: str | None = None,
    conversation_id: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> int:
    """Remove runs for good, with their forks, and return how many went. What they spent under a key stays counted.

    Args:
        store: A SQLite file or a `postgresql://` URL.
        run_id: The one run to delete.
        conversation_id: Delete that conversation and its runs.
        labels: Delete the runs that have all of these. Given several of the three, a run must match each.

    Raises:
        RunLocked: One of them is running, and so none was deleted.
    """
    where = deletion_filter(run_id, conversation_id, labels)
    return on_store(store, lambda opened: delete_runs(opened, where))


def deletion_filter(run_id: str | None, conversation_id: str | None, labels: Mapping[str, str] | None) -> RunFilter:
    """The runs that these name. Naming nothing is an error, since it would match them all."""
    check_labels(labels)
    if run_id is None and conversation_id is None and not labels:
        raise ConfigError("Say what to delete: a run's id, a conversation's id or labels. To delete by age, use prune.")
    if run_id is not None:
        check_run_id(run_id)
    is_an_id = isinstance(conversation_id, str) and conversation_id.strip() and conversation_id.isprintable()
    if conversation_id is not None and not is_an_id:
        raise ConfigError(f"A conversation's id is printable text, not {conversation_id!r:.80}.")
    return RunFilter(run_id=run_id, conversation_id=conversation_id, labels=labels or {})


async def delete_runs(store: Store, where: RunFilter) -> int:
    """`delete`, on an open store, in one transaction."""
    count = 0

    def script() -> Script[list[Any]]:
        nonlocal count
        runs = yield from _with_their_forks(store, where)
        for run in runs:
            if lease.is_live(run):
                raise RunLocked(f'The run "{run.id}" is running, so nothing was deleted. Cancel it, then try again.')
        for run in runs:
            yield from as_script(removal(run))
        # An actor's run has the id of its message.
        yield Sql("DELETE FROM letters WHERE id = ?", [(run.id,) for run in runs])
        count = max(count, len(runs))  # a second try finds none if the first did commit
        return []

    await store.transact(script)
    await store.scrub()  # even if none went, in case an earlier call got no further than this
    return count


def _with_their_forks(store: Store, where: RunFilter) -> Script[list[RunInfo]]:
    """The runs that match, their forks, the forks of those and so on, each locked until the commit."""

    def runs_where(test: str, params: list[Any]) -> Script[list[RunInfo]]:
        rows = yield Sql(f"SELECT {COLUMNS} FROM runs WHERE {test} ORDER BY key{store.row_lock}", [params])
        return [RunInfo.from_row(row) for row in rows]

    found = {run.id: run for run in (yield from runs_where(*where.as_sql()))}
    parents = list(found)
    while parents:
        some, parents = parents[:_IDS_PER_QUERY], parents[_IDS_PER_QUERY:]
        for fork in (yield from runs_where(f"forked_from IN ({marks(some)})", some)):
            # One that is older than its parent came from an earlier run of that id, since pruned.
            is_its_fork = fork.key > found[fork.tags.forked_from or ""].key
            if is_its_fork and fork.id not in found:
                found[fork.id] = fork
                parents.append(fork.id)
    return list(found.values())
