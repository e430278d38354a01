"""A command's budgets: its `--max-*` flags, keyed or not, over those of the team file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, get_args

import click

from folkmoot.budget import LIMITS, Budget, Budgets, Period, keyed, keyed_over, own_limits
from folkmoot.errors import ConfigError

F = TypeVar("F", bound=Callable[..., Any])


def key_options(command: F) -> F:
    """`--budget-key` and `--per`, which the command gets among its limits."""
    key = click.option(
        "--budget-key",
        metavar="KEY",
        help="Make the --max limits one ceiling over every run that names KEY in this store. Not --max-seconds.",
    )
    per = click.option(
        "--per",
        type=click.Choice(get_args(Period), case_sensitive=False),
        help="Start the key's limits afresh each period, in UTC. Default: never.",
    )
    return key(per(command))


def budgets_from(flags: Mapping[str, Any], base: Budgets = None) -> list[Budget]:
    """`base`, with each limit that was given as a flag in place of the same one. The run's own budget comes first."""
    given = {name: flags[name] for name in LIMITS if flags.get(name) is not None}
    key, per = flags.get("budget_key"), flags.get("per")
    if key is None:
        if per:
            raise ConfigError(f"--per {per} is for a budget that runs share. Name it with --budget-key.")
        return [Budget(**own_limits(base) | given), *keyed(base)]
    own = {"seconds": given.pop("seconds")} if "seconds" in given else {}
    if not given:
        raise ConfigError(f"--budget-key {key} has nothing to limit. Add a limit, such as --max-usd 1.")
    shared = keyed_over([one.to_dict() for one in keyed(base)], Budget(**given, key=key, per=per))
    return [Budget(**own_limits(base) | own), *(Budget(**one) for one in shared)]


def edited(now: Sequence[Budget], before: Sequence[Budget]) -> list[Budget]:
    """Only the limits of `now` that differ from `before`."""
    earlier = {(one.key, one.per): one.limits() for one in [Budget(**own_limits(before)), *keyed(before)]}
    changes = []
    for one in now:
        limits: dict[str, Any] = dict(one.limits().items() - earlier.get((one.key, one.per), {}).items())
        changes.append(Budget(**limits, key=one.key, per=one.per))
    return changes
