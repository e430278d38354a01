"""Knowing a text again, when only what hooks left of it may be stored.

Its outline is its length, and how much of its start and end they left as it was. That tells nothing of what they took.
"""

from __future__ import annotations

from typing import Any


def outline_of(given: str, passed: str) -> dict[str, Any]:
    """What may be stored to tell `given` from other texts."""
    start = _alike_at_start(given, passed)
    end = _alike_at_start(given[start:][::-1], passed[start:][::-1])
    return {"length": len(given), "start": start, "end": end}


def fits_outline(text: str, outline: dict[str, Any], passed: str) -> bool:
    """Whether `text` could be the one that hooks turned into `passed`."""
    start, end = passed[: outline["start"]], passed[len(passed) - outline["end"] :]
    return len(text) == outline["length"] and text.startswith(start) and text.endswith(end)


def _alike_at_start(one: str, other: str) -> int:
    differences = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
