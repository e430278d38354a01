"""Deleting runs so that nothing of them is left, as when a customer asks to be forgotten."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from folkmoot.errors import ConfigError, RunLocked
from folkmoot.run import lease
from folkmoot.run.actor_conversations import forget_in_actors
from folkmoot.run.conversations import forget_parts
from folkmoot.run.labels import check_labels
from folkmoot.run.manage import on_store
from folkmoot.run.options import check_conversation_id, check_run_id
from folkmoot.run.sent_mail import delete_mail, runs_of_handlers
from folkmoot.store import RunFilter, RunInfo, Store, StoreSpec
from folkmoot.store.base import removal
from folkmoot.store.conversations import StoredConversation
from folkmoot.store.memories import take_back_facts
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
    where = _deletion_filter(run_id, conversation_id, labels)
    return on_store(store, lambda opened: delete_runs(opened, where))


def _deletion_filter(run_id: str | None, conversation_id: str | None, labels: Mapping[str, str] | None) -> RunFilter:
    """The runs that these name. Naming nothing is an error, since it would match them all."""
    check_labels(labels)
    if run_id is None and conversation_id is None and not labels:
        raise ConfigError("Say what to delete: a run's id, a conversation's id or labels. To delete by age, use prune.")
    if run_id is not None:
        check_run_id(run_id)
    if conversation_id is not None:
        check_conversation_id(conversation_id)
    return RunFilter(run_id=run_id, conversation_id=conversation_id, labels=labels or {})


async def delete_runs(store: Store, where: RunFilter) -> int:
    """`delete`, on an open store, in one transaction."""
    count = 0

    def script() -> Script[list[Any]]:
        nonlocal count
        named = yield from _runs_where(store, *where.as_sql())
        followers: list[RunInfo] = []  # their forks have copies of the conversation so far
        for conversation_id in {run.tags.conversation_id for run in named} - {None}:
            conversation = StoredConversation(store, str(conversation_id))
            for run_id in (yield from forget_parts(conversation, {run.id for run in named})):
                followers += yield from _runs_where(store, "id = ?", [run_id])
        runs = named + (yield from _forks_of(store, named + followers))
        runs += yield from runs_of_handlers(store, runs)
        for run in runs:
            if lease.is_live(run):
                raise RunLocked(f'The run "{run.id}" is running, so nothing was deleted. Cancel it, then try again.')
        for run in runs:
            yield from take_back_facts(store, run)
            yield from as_script(removal(run))
        if runs:
            yield from forget_in_actors(store, {run.id for run in runs})
        names_only_an_id = where == RunFilter(run_id=where.run_id)  # perhaps of a message that has no run
        had_mail = yield from delete_mail(store, runs, where.run_id if names_only_an_id and not named else None)
        count = max(count, len(runs) + had_mail)  # a second try finds none if the first did commit
        return []

    await store.transact(script)
    await store.scrub()  # even if none went, in case an earlier call got no further than this
    return count


def _runs_where(store: Store, test: str, params: list[Any]) -> Script[list[RunInfo]]:
    """Each is locked until the commit."""
    rows = yield Sql(f"SELECT {COLUMNS} FROM runs WHERE {test} ORDER BY key{store.row_lock}", [params])
    return [RunInfo.from_row(row) for row in rows]


def _forks_of(store: Store, runs: list[RunInfo]) -> Script[list[RunInfo]]:
    """Their forks, the forks of those and so on."""
    found = {run.id: run for run in runs}
    parents = list(found)
    while parents:
        some, parents = parents[:_IDS_PER_QUERY], parents[_IDS_PER_QUERY:]
        for fork in (yield from _runs_where(store, f"forked_from IN ({marks(some)})", some)):
            # One that is older than its parent came from an earlier run of that id, since pruned.
            is_its_fork = fork.key > found[fork.tags.forked_from or ""].key
            if is_its_fork and fork.id not in found:
                found[fork.id] = fork
                parents.append(fork.id)
    return list(found.values())[len(runs) :]
