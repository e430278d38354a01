"""Figures and endings in words, the same in every export."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from folkmoot.events import Recorded, RunEnded
from folkmoot.journal.log import BLOCKED
from folkmoot.usage import Usage
from folkmoot.views.outline import Outline

_ENDINGS = {
    "done": ("The run is done.", '"{by}" ended the run.'),
    "consensus": ("The members reached agreement.", ""),
    "max_turns": ("The run reached its limit of turns.", ""),
    "max_rounds": ("The run reached its limit of rounds.", ""),
    "stalled": ("The chat stalled: it was making no progress.", ""),
    "dead_end": ("Nobody was allowed to go on.", 'Nobody may follow "{by}".'),
    "budget": ("The run is paused.", ""),
    "waiting": ("The run is waiting for a person.", ""),
    "blocked": ("A hook blocked the run.", ""),
    "cancelled": ("The run was cancelled.", ""),
    "failed": ("The run failed.", ""),
    "crashed": ("The run's process stopped before the run ended.", ""),
    "ready": ("This fork has not been run yet.", ""),
    "running": ("The run is still going.", ""),
}

VOTES = {"agree": "agrees", "object": "objects", "propose": "proposes", "abstain": "abstains"}


def ending(outline: Outline) -> str:
    plain, named = _ENDINGS.get(outline.status, (outline.status, ""))
    by = outline.ended.by if outline.ended else None
    blocked = outline.log.find(Recorded, BLOCKED)
    if blocked and outline.status == "blocked":
        return f"The hook {blocked.name} blocked the run."
    return named.format(by=by) if by and named else plain


def cause(outline: Outline) -> str:
    """What the run's ending says of why it stopped short."""
    ended = outline.ended
    if not ended or outline.status not in ("failed", "budget", "blocked"):
        return ""
    return (ended.detail or "") if outline.status == "blocked" else ended.error


def has_output(ended: RunEnded) -> bool:
    """That of a blocked run only repeats why it was blocked."""
    return not ended.error and ended.output is not None and ended.reason != "blocked"


def money(usd: float | None) -> str:
    if usd is None:
        return "no price"
    if 0 < usd < 0.001:  # two figures, however small
        return f"${Decimal(f'{usd:.2g}'):f}"
    return f"${usd:,.2f}" if usd >= 1 or usd == round(usd, 2) else f"${usd:.4f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spend(usage: Usage) -> str:
    figures = count(usage.tokens, "token") + ("" if usage.usd is None else f" · {money(usage.usd)}")
    return f"at most {figures}" if usage.estimated else figures


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
