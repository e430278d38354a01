"""Options that pick out runs: by label, and by time."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_UNITS = ("seconds", "minutes", "hours", "days", "weeks")


def label_option(purpose: str) -> Callable[[F], F]:
    """`--label NAME=VALUE`, which the command gets as the dict `labels`."""
    return click.option(
        "--label", "labels", metavar="NAME=VALUE", multiple=True, callback=_labels, help=f"{purpose} May be repeated."
    )


def since_option(purpose: str) -> Callable[[F], F]:
    """`--since WHEN`, which the command gets as a `datetime`, a `timedelta` or None."""
    forms = "an age such as 30d, or a date or time such as 2026-12-01, in UTC unless it names a zone"
    return click.option("--since", metavar="WHEN", callback=_since, help=f"{purpose}: {forms}.")


def read_age(given: str) -> timedelta | None:
    """A number and a unit, as in `30d`. None if it is something else."""
    match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?([a-z]+)", given.strip().lower())
    unit = match and next((unit for unit in _UNITS if unit.startswith(match[2])), None)
    return timedelta(**{unit: float(match[1])}) if match and unit else None


def _labels(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in given:
        name, _, value = (part.strip() for part in pair.partition("="))
        if not (name and value):  # as when a shell variable is unset
            raise click.BadParameter(f"Write it as NAME=VALUE, such as customer=7, not {pair!r}.")
        if labels.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two values. A label has one.")
    return labels


def _since(context: click.Context, option: click.Parameter, given: str | None) -> datetime | timedelta | None:
    if given is None:
        return None
    age = read_age(given)
    if age is not None:
        return age
    try:
        moment = datetime.fromisoformat(given.strip())
    except ValueError:
        raise click.BadParameter(f"Write an age such as 30d, or a date such as 2026-12-01, not {given!r}.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
