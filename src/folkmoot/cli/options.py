"""Options that several commands share.

To give a run's option a flag, add a field to `RunFlags`, pass it on in `RunFlags.options`, and list the flag in
`run_flags`. Every command that starts or carries on a run then has it.
"""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar

import click

from folkmoot.budget import Budgets
from folkmoot.cli.budgets import budgets_from, key_options
from folkmoot.cli.filters import label_option
from folkmoot.errors import ConfigError

if TYPE_CHECKING:
    from folkmoot.run.options import OnChange, Options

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
conversation_option = click.option(
    "--conversation", "conversation_id", metavar="ID", help="Begin or carry on the conversation with this id."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on standard output.")


def on_change_option(default: OnChange | None) -> Callable[[F], F]:
    """`--on-change`, whose default depends on the command. None leaves it to the run."""
    shown = default or "stop, but continue in a conversation"
    return click.option(
        "--on-change",
        type=click.Choice(["stop", "continue"], case_sensitive=False),
        default=default,
        help=f"What to do if instructions, tools, models or members differ from those recorded. Default: {shown}.",
    )


@dataclass(frozen=True, slots=True)
class RunFlags:
    """What the flags say about how to run. Each field but `limits` is the value of the flag of that name."""

    limits: Mapping[str, Any]  # the --max-* flags, and the key and period that they are for
    store: str
    on_change: OnChange | None
    labels: Mapping[str, str]

    def options(self, run_id: str | None, base: Budgets, **others: Any) -> Options:
        """The run's options. A limit that was given as a flag replaces the same one in `base`."""
        from folkmoot.run.options import Options

        budget = budgets_from(self.limits, base)
        return Options(budget, self.store, run_id, on_change=self.on_change, labels=self.labels, **others)


def run_flags(*, on_change: OnChange | None) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of a run. It gets their values as one argument, `flags`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @store_option
        @on_change_option(on_change)
        @label_option("File the run under this label.")
        @limit_options
        @key_options
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            limits = {name: given.pop(name) for name in (*_LIMITS, "budget_key", "per")}
            others = {field.name: given.pop(field.name) for field in fields(RunFlags) if field.name != "limits"}
            command(flags=RunFlags(limits, **others), **given)

        return with_flags

    return decorate


def limit_options(command: F) -> F:
    """A `--max-*` flag for each limit of a budget."""
    for name, (kind, unit) in reversed(_LIMITS.items()):
        option = click.option(limit_flag(name), name, type=kind, metavar="N", help=f"Use at most N {unit} in all.")
        command = option(command)
    return command


def limit_flag(name: str) -> str:
    """The flag that sets the limit `name` of a budget."""
    return f"--max-{name.replace('_', '-')}"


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


def typed(argument: str) -> str:
    """Text from the command line, unless the shell passed bytes that are not text."""
    from folkmoot.messages import encodable

    if encodable(argument) != argument:
        raise ConfigError("That text is not in the encoding of this shell's locale. Set LANG to match the terminal.")
    return argument
