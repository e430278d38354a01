"""Limits, and the accounts that hold work to them.

Work takes a hold for its worst case on every account above it before it starts, and settles to its true cost after.
Checking and taking happen with no `await` between them, which makes them atomic. The accounts of keyed budgets,
which processes share through the store, are in `run.accounts`.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from folkmoot.errors import BudgetExceeded, ConfigError, require_count, suggest
from folkmoot.usage import Usage

COUNTED = ("requests", "tool_calls", "tokens", "usd")
LIMITS = ("usd", "tokens", "requests", "tool_calls", "seconds")

Period = Literal["hour", "day", "month"]


@dataclass(frozen=True, slots=True)
class Budget:
    """The most that a run may use, with everything nested in it, or with a `key`, that many runs may use together.

    Args:
        usd: Dollars, at each model's price.
        tokens: Input and output together.
        requests: Every attempt that is sent to a model.
        tool_calls: Every call that a model asks for.
        seconds: Time spent running, not time paused. It can't be keyed.
        key: Makes it one ceiling over every run, process and machine that names this key in the same store.
        per: Starts a keyed budget afresh each "hour", "day" or "month", in UTC. By default it is for all time.
    """

    usd: float | None = None
    tokens: int | None = None
    requests: int | None = None
    tool_calls: int | None = None
    seconds: float | None = None
    _: KW_ONLY
    key: str | None = None
    per: Period | None = None

    def __post_init__(self) -> None:
        for name, limit in self.limits().items():
            if name not in ("usd", "seconds"):
                require_count(f"The budget's {name}", limit, least=0)
            elif isinstance(limit, bool) or not isinstance(limit, int | float) or not 0 <= limit < math.inf:
                raise ConfigError(f"The budget's {name} must be a number, zero or more, not {limit!r}.")
        if self.per is not None and self.per not in get_args(Period):
            raise ConfigError(f"per={self.per!r} is not a period. {suggest(str(self.per), get_args(Period))}")
        if self.key is None:
            if self.per:
                raise ConfigError(f'A budget per {self.per} is shared by runs, so give it a key, such as "customer-7".')
        elif not (isinstance(self.key, str) and self.key.strip() and self.key.isprintable() and len(self.key) <= 300):
            raise ConfigError(f"A budget's key is 1 to 300 printable characters, not {self.key!r:.80}.")
        elif self.seconds is not None:
            raise ConfigError("A limit on seconds can't be keyed. Give it in a budget of its own, with no key.")

    def limits(self) -> dict[str, float]:
        """The limits that are set, by name."""
        return {name: getattr(self, name) for name in LIMITS if getattr(self, name) is not None}

    def to_dict(self) -> dict[str, Any]:
        """The arguments that would make it again, as JSON values."""
        shared = {"key": self.key, "per": self.per}
        return {**self.limits(), **{name: value for name, value in shared.items() if value}}


Budgets = Budget | Sequence[Budget] | None
"""What `budget=` takes. Every budget in a list must be kept."""


def check_budget(budget: object) -> None:
    """Refuse what `budget=` doesn't take."""
    given = budget if isinstance(budget, list | tuple) else [budget]
    if budget is not None and not all(isinstance(one, Budget) for one in given):
        raise ConfigError(f"budget must be a Budget, such as Budget(usd=0.05), or a list of them, not {budget!r}.")


def as_list(budget: Budgets) -> list[Budget]:
    """`budget`, however it was given."""
    return [budget] if isinstance(budget, Budget) else list(budget or ())


def own_limits(budget: Budgets) -> dict[str, Any]:
    """The limits on the run itself: the tightest of those that have no key."""
    return _tightest(one for one in as_list(budget) if one.key is None) if budget else {}


def keyed(budget: Budgets) -> list[Budget]:
    """The budgets that have a key: one for each key and period, with the tightest limits given for it."""
    if not budget:
        return []
    given = [one for one in as_list(budget) if one.key is not None]
    return [
        Budget(**_tightest(one for one in given if (one.key, one.per) == (key, per)), key=key, per=per)
        for key, per in dict.fromkeys((one.key, one.per) for one in given)
    ]


def keyed_over(stored: Iterable[Mapping[str, Any]], budget: Budgets) -> tuple[dict[str, Any], ...]:
    """A resumed run's keyed budgets, as stored: limits given for a key and period replace its own. The rest stay."""
    merged = {(one["key"], one.get("per")): dict(one) for one in stored}
    for one in keyed(budget):
        merged.setdefault((one.key, one.per), {}).update(one.to_dict())
    return tuple(merged.values())


def _tightest(budgets: Iterable[Budget]) -> dict[str, Any]:
    limits: dict[str, float] = {}
    for budget in budgets:
        for name, limit in budget.limits().items():
            limits[name] = min(limit, limits.get(name, limit))
    return limits


def in_words(name: str, limit: float) -> str:
    """A limit as a message says it: "$0.05", "1 request" or "2,000 tokens"."""
    if name == "usd":
        return f"${limit:.10f}".rstrip("0").rstrip(".")
    plural = f"{limit:,} {name.replace('_', ' ')}"
    return plural.removesuffix("s") if limit == 1 else plural


def keyed_in_words(budget: Budget, name: str) -> str:
    """One limit of a keyed budget, as in `$1 per day under the key "customer-7"`."""
    period = f" per {budget.per}" if budget.per else ""
    return f'{in_words(name, budget.limits()[name])}{period} under the key "{budget.key}"'


class Account:
    """One budget in use. `owner` is what it was given to, at `step`."""

    def __init__(self, budget: Budget, owner: str, step: str, spent: Usage, seconds_used: float) -> None:
        if budget.usd is not None and spent.usd is None:
            raise ConfigError("This run has used a model with no price, so it can't take a dollar limit. Limit tokens.")
        self.limits = budget.limits()
        self.key = budget.key
        self.owner = owner
        self.step = step
        self.deadline = time.monotonic() + self.limits.get("seconds", math.inf) - seconds_used
        self._used = {name: getattr(spent, name) or 0 for name in COUNTED}
        self._has_estimates = spent.estimated
        self._holds = 0
        self._settled = asyncio.Event()
        self._queue = asyncio.Lock()

    def left(self, name: str) -> float:
        """How much of this limit is neither spent nor held."""
        return round(self.limits.get(name, math.inf) - float(self._used[name]), 12)

    def short_of(self, want: Usage) -> str | None:
        """The first limit that `want` would pass."""
        if time.monotonic() >= self.deadline:
            return "seconds"
        return next((name for name in COUNTED if (getattr(want, name) or 0) > max(self.left(name), 0)), None)

    def exceeded(self, name: str) -> BudgetExceeded:
        """The error for running out of this limit."""
        amount = in_words(name, self.limits[name])
        if self.step:
            message = f'The budget of {amount} that "{self.owner}" was given has run out. Raise it there, then resume.'
        else:
            message = f"The budget of {amount} has run out. Resume with a larger one to go on."
        if self._has_estimates and name in ("tokens", "usd"):
            message += (
                " A call that was lost, or gave no usage, is counted at its worst case."
                " A lower max_output_tokens makes that smaller."
            )
        return BudgetExceeded(message, name, self.step)

    def may_make_room(self, want: Usage) -> bool:
        """Whether `want` doesn't fit, but might once the work in flight has settled."""
        return bool(self._holds and self.short_of(want))

    async def wait(self, want: Usage) -> None:
        """Wait for as long as that is so."""
        async with self._queue:  # so that a settlement wakes one waiter, not all
            while self.may_make_room(want):
                self._settled.clear()
                await self._settled.wait()

    async def refresh(self) -> None:
        """Catch up with what other processes have used. Only a keyed account has any to do."""

    def take(self, want: Usage) -> None:
        """Hold `want`, whether or not it fits."""
        self._charge(want, 1)
        self._holds += 1

    def settle(self, want: Usage, spent: Usage) -> None:
        """Replace the hold of `want` with what was `spent`."""
        self._charge(want, -1)
        self._charge(spent, 1)
        self._has_estimates |= spent.estimated
        self._holds -= 1
        self._settled.set()

    def _charge(self, usage: Usage, sign: int) -> None:
        for name in COUNTED:
            self._used[name] += sign * (getattr(usage, name) or 0)


async def wait_for_room(accounts: Sequence[Account], want: Usage) -> None:
    """Wait until `want` fits, or until no other work holds anything that it might give back."""
    while short := next((account for account in accounts if account.may_make_room(want)), None):
        await short.wait(want)


class Hold:
    """`want`, taken from all of `accounts` or from none."""

    def __init__(self, accounts: Sequence[Account], want: Usage) -> None:
        for account in accounts:
            if name := account.short_of(want):
                raise account.exceeded(name)
        self._accounts, self._want = accounts, want
        for account in accounts:
            account.take(want)

    def settle(self, spent: Usage) -> None:
        """End the hold, and count what the work really used."""
        for account in self._accounts:
            account.settle(self._want, spent)
