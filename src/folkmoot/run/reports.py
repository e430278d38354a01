"""Many runs at once: which there are, and what they spent. Neither reads a journal."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import get_args

from folkmoot.errors import ConfigError, require_count, suggest
from folkmoot.result import Reason
from folkmoot.run import lease
from folkmoot.run.labels import check_label_name, check_labels
from folkmoot.run.manage import as_listed, on_store
from folkmoot.store import RunFilter, RunInfo, Store, StoreSpec, bills
from folkmoot.usage import Usage

Since = datetime | date | timedelta
Group = tuple[str | None, ...]

STATUSES = (*get_args(Reason), "running", "crashed", "ready")
MOST_GROUPINGS = 10
_LARGEST_PAGE = 1000


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A stored run, in brief.

    Attributes:
        id: What `load`, `resume` and `delete` take.
        name: That of the agent, chat, graph or step that was run.
        task: Its first 200 characters.
        status: A stop reason, or `running`, `crashed`, or `ready` for a fork that has not been run.
        created: When it began, in seconds since 1970.
        updated: When it last ran.
        requests: How many it has sent to models.
        tokens: Input and output together.
        usd: What it cost, or None if a model had no price.
        labels: Those that it was given.
        conversation_id: The conversation of which it is one message, if any.
    """

    id: str
    name: str
    task: str
    status: str
    created: float
    updated: float
    requests: int
    tokens: int
    usd: float | None
    labels: dict[str, str]
    conversation_id: str | None


def list_runs(
    *,
    store: StoreSpec = None,
    labels: Mapping[str, str] | None = None,
    status: str | None = None,
    since: Since | None = None,
    limit: int | None = 50,
) -> list[RunSummary]:
    """Stored runs, newest first.

    Args:
        store: A SQLite file or a `postgresql://` URL.
        labels: Only runs that have all of these.
        status: Only those with this stop reason, or `"running"`, `"crashed"` or `"ready"`.
        since: Only those that began at this time or later. A date begins in UTC, and a `timedelta` is that long ago.
        limit: At most this many, or all if it is None.
    """
    check_labels(labels)
    where = RunFilter(labels=labels or {}, started_since=None if since is None else timestamp(since))
    return on_store(store, lambda opened: summaries(opened, where, status=status, limit=limit))


def spend(
    *,
    store: StoreSpec = None,
    by: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    since: Since | None = None,
) -> dict[Group, Usage]:
    """What stored runs have used, in groups.

    Args:
        store: A SQLite file or a `postgresql://` URL.
        by: What to group by: `"day"`, `"agent"`, `"model"`, `"team"` or a label's name.
        labels: Only runs that have all of these.
        since: Only calls made in this hour or later. A date begins in UTC, and a `timedelta` is that long ago.

    Returns:
        A `Usage` for each group, keyed by a tuple in the order of `by`, such as `("2026-12-27", "writer")`. Days are
        in UTC, and a label that a run lacks is None. With no `by`, the one key is `()`.
    """
    check_labels(labels)
    where = RunFilter(labels=labels or {})
    return on_store(store, lambda opened: add_up_spend(opened, by=by, where=where, since=since))


async def summaries(
    store: Store, where: RunFilter, *, status: str | None = None, limit: int | None = 50
) -> list[RunSummary]:
    """`list_runs`, on an open store."""
    if limit is not None:
        require_count("limit", limit)
    if status is not None:
        if status not in STATUSES:
            raise ConfigError(f"No run has the status {status!r}. {suggest(str(status), STATUSES)}")
        where = replace(where, statuses=["running" if status == "crashed" else status])
    found: list[RunSummary] = []
    size, before = min(limit or _LARGEST_PAGE, _LARGEST_PAGE), None
    while True:
        page = await store.runs(where, before=before, limit=size)
        found += [await _summary(store, run) for run in page if status in (None, lease.as_seen(run).status)]
        if len(page) < size or (limit and len(found) >= limit):
            return found[:limit]
        before = page[-1].key


async def _summary(store: Store, run: RunInfo) -> RunSummary:
    run = await as_listed(store, run)
    return RunSummary(
        id=run.id,
        name=run.name,
        task=run.task,
        status=run.status,
        created=run.created,
        updated=run.updated,
        requests=run.requests,
        tokens=run.tokens,
        usd=run.usd,
        labels=dict(run.tags.labels),
        conversation_id=run.tags.conversation_id,
    )


async def add_up_spend(
    store: Store, *, by: Sequence[str] = (), where: RunFilter, since: Since | None = None
) -> dict[Group, Usage]:
    """`spend`, on an open store."""
    by = [by] if isinstance(by, str) else by
    if not isinstance(by, Sequence) or len(by) > MOST_GROUPINGS:
        raise ConfigError(f'by is a list of up to {MOST_GROUPINGS} names, such as ["day", "model"], not {by!r:.80}.')
    for name in by:
        check_label_name(name)
    found = await bills.bills(store, by, where, 0 if since is None else timestamp(since))
    named = {tuple(map(_shown, by, group)): bill.usage for group, bill in found.items()}
    if not by:
        return named or {(): Usage()}
    return dict(sorted(named.items(), key=lambda item: [part or "" for part in item[0]]))


def _shown(grouping: str, value: str | int | None) -> str | None:
    if grouping == "day" and isinstance(value, int):
        return _day(value)
    return str(value) if value else None


@lru_cache(maxsize=1024)  # the same few days come up in thousands of groups
def _day(since_1970: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=since_1970)).isoformat()


def timestamp(since: Since) -> float:
    """`since` in seconds since 1970."""
    if isinstance(since, datetime):
        return since.timestamp()
    if isinstance(since, date):
        return datetime(since.year, since.month, since.day, tzinfo=UTC).timestamp()
    if isinstance(since, timedelta) and since >= timedelta(0):
        return time.time() - since.total_seconds()
    raise ConfigError(f"since is a datetime, a date, or a timedelta of how long ago, not {since!r:.80}.")
