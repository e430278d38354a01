"""Options that several commands share."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from folkmoot.budget import Budget

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_STORE = ".folkmoot/runs.db"

_LIMITS = {
    "usd": (float, "dollars"),
    "tokens": (int, "tokens"),
    "requests": (int, "model requests"),
    "tool_calls": (int, "tool calls"),
    "seconds": (float, "seconds of running"),
}


def _not_blank(context: click.Context, option: click.Parameter, model: str | None) -> str | None:
    if model is not None and not model.strip():  # an unset shell variable must not mean the file's own, dearer, model
        raise click.BadParameter("It is empty. Write it as provider:name, or leave it out.")
    return model


store_option = click.option(
    "--store",
    metavar="PATH|URL",
    envvar="FOLKMOOT_STORE",
    default=DEFAULT_STORE,
    help=f"A SQLite file or a postgresql:// URL. Default: FOLKMOOT_STORE, else {DEFAULT_STORE}.",
)
model_option = click.option(
    "--model",
    metavar="MODEL",
    callback=_not_blank,
    help="Replace every model in the team file, as in openai:gpt-6-luna or local.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on standard output.")


def limit_options(command: F) -> F:
    for name, (kind, unit) in reversed(_LIMITS.items()):
        option = click.option(limit_flag(name), name, type=kind, metavar="N", help=f"Use at most N {unit} in all.")
        command = option(command)
    return command


def limit_flag(name: str) -> str:
    return f"--max-{name.replace('_', '-')}"


def budget_from(limits: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> Budget:
    """The limits that were given as flags, over those of `base`."""
    from folkmoot.budget import Budget

    return Budget(**{**(base or {}), **{name: limit for name, limit in limits.items() if limit is not None}})


def shown_store(store: str) -> str:
    """`store` without its password. PostgreSQL's client then takes one from PGPASSWORD or ~/.pgpass."""
    if "://" not in store:
        return store
    store = re.sub(r"(?<=[?&])\w*password=[^&]*&?", "", store).rstrip("?&")
    return re.sub(r"(://[^:/@]*):.*@", r"\1@", store)


def store_flag(store: str) -> str:
    """What a printed command needs in order to find this store."""
    is_default = store == (os.environ.get("FOLKMOOT_STORE") or DEFAULT_STORE)
    return "" if is_default else f" --store {shlex.quote(shown_store(store))}"
