"""The route of the viewer's Spend section."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import reduce
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from folkmoot.errors import ConfigError
from folkmoot.server.data import to_json
from folkmoot.server.sessions import CallerSession
from folkmoot.service.spending import KeyedUse
from folkmoot.store.bills import Bill
from folkmoot.values import plain

_YEARS = range(1970, 9999)

router = APIRouter()


@router.get("/spend")
async def spend(
    session: CallerSession,
    month: Annotated[str | None, Query(max_length=40)] = None,
    label: str | None = None,
    rows: Annotated[int, Query(ge=1, le=1000)] = 10,
) -> Response:
    """A month's bill, by default this one's. Each table has its largest `rows`, and says whether it has `more`."""
    spending = session.spending
    first = _first_day(month) if month else datetime.now(UTC).date().replace(day=1)
    groups, names = await spending.in_month(first), await spending.label_names()
    label = label or next(iter(names), None)
    budgets, batches = await spending.budgets(), await spending.batches(rows + 1)
    page = {
        "month": f"{first:%Y-%m}",
        "total": _figures(reduce(Bill.plus, groups["day"].values(), Bill())),
        "days": {day: _figures(bill) for day, bill in groups["day"].items()},
        **{name: _table(groups[name], rows) for name in ("team", "model", "agent")},
        "labelNames": names,
        "labelName": label,
        "label": _table(await spending.by_label(first, label) if label else {}, rows),
        "budgets": {"rows": list(map(_budget, budgets[:rows])), "more": len(budgets) > rows},
        "batches": {
            "rows": [plain(progress) | used._asdict() for progress, used in batches[:rows]],
            "more": len(batches) > rows,
        },
    }
    return Response(to_json(page), media_type="application/json")


def _first_day(month: str) -> date:
    try:
        first = date.fromisoformat(f"{month}-01")
    except ValueError:
        first = date.min
    if first.year not in _YEARS:
        raise ConfigError(f'A month is written as in 2026-12, not "{month}".')
    return first


def _table(groups: Mapping[str, Bill], rows: int) -> dict[str, Any]:
    largest = heapq.nsmallest(rows, groups, key=lambda name: (-groups[name].known_usd, -groups[name].tokens, name))
    return {"rows": [{"name": name, **_figures(groups[name])} for name in largest], "more": len(groups) > rows}


def _figures(bill: Bill) -> dict[str, Any]:
    counts = {name: getattr(bill, name) for name in ("requests", "tokens", "unpriced", "estimated")}
    return counts | {"usd": bill.known_usd}


def _budget(use: KeyedUse) -> dict[str, Any]:
    standing = use.standing
    return {
        "key": standing.key,
        "per": standing.per,
        "period": standing.period,
        "limits": standing.limits,
        "used": standing.used._asdict(),
        "share": use.share,
        "resets": use.resets_at and use.resets_at.timestamp(),
    }
