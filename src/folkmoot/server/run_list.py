"""The routes of the viewer's list of runs."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response

from folkmoot.errors import ConfigError
from folkmoot.server.api import Labels, label_pairs
from folkmoot.server.data import listed, to_json
from folkmoot.server.sessions import CallerSession
from folkmoot.store import RunFilter
from folkmoot.store.batches import Progress
from folkmoot.store.sql import storable
from folkmoot.values import plain

Name = Annotated[str | None, Query(max_length=400)]

_PERIODS = {"%Y-%m": timedelta(days=31), "%Y-%m-%d": timedelta(days=1), "%Y-%m-%dT%H": timedelta(hours=1)}

router = APIRouter()


@router.get("/runs")
async def run_list(
    session: CallerSession,
    search: Annotated[str, Query(max_length=200)] = "",
    status: Name = None,
    team: Name = None,
    label: Labels = (),
    batch: Name = None,
    conversation: Name = None,
    model: Name = None,
    agent: Name = None,
    budget_key: Name = None,
    period: Name = None,
    since: date | None = None,
    before: Name = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> Response:
    """With no filter, a batch is one row. With any, each run that meets it is its own."""
    start, end = _bounds(period) if period else (None, None)
    if since:
        start = max(start or 0, datetime(since.year, since.month, since.day, tzinfo=UTC).timestamp())
    where = RunFilter(
        search=search.strip(),
        labels=label_pairs(label),
        name=team and storable(team),
        batch_id=batch and storable(batch),
        conversation_id=conversation,
        model=model and storable(model),
        agent=agent and storable(agent),
        budget_key=budget_key,
        spent_from=start,
        spent_until=end,
    )
    listing = session.listing
    if where == RunFilter() and status is None:
        found, cursor = await listing.overview(before=before, limit=limit)
    else:
        found, cursor = await listing.runs(where, status=status, before=before, limit=limit)
    rows = [{"batch": plain(row)} if isinstance(row, Progress) else listed(row, session.access) for row in found]
    progress = await listing.batch(where.batch_id) if where.batch_id else None
    return Response(to_json({"rows": rows, "next": cursor, "batch": plain(progress)}), media_type="application/json")


@router.get("/teams")
async def team_names(session: CallerSession) -> list[str]:
    """The names to offer in the filter: those of the served teams, and of the latest runs."""
    served = {team.label for team in session.teams.by_name.values()}
    return sorted(served.union(await session.listing.teams()), key=str.casefold)


def _bounds(period: str) -> tuple[float, float]:
    """When a month, day or hour begins and ends, in UTC."""
    for form, length in _PERIODS.items():
        try:
            start = datetime.strptime(period, form).replace(tzinfo=UTC)
            end = start + length
        except (ValueError, OverflowError):
            continue
        return start.timestamp(), (end.replace(day=1) if form == "%Y-%m" else end).timestamp()
    raise ConfigError(
        f'A period is a month, day or hour, such as 2026-12, 2026-12-27 or 2026-12-27T14, not "{period}".'
    )
