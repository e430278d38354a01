"""Limits, and the accounts that hold work to them.

Work takes a hold for its worst case on every account above it before it starts, and settles to its true cost after.
Checking and taking happen with no `await` between them, which makes them atomic.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from folkmoot.errors import BudgetExceeded, ConfigError, require_count
from folkmoot.usage import Usage

COUNTED = ("requests", "tool_calls", "tokens", "usd")


@dataclass(frozen=True, slots=True)
class Budget:
    """The most that a run may use, with everything nested in it. `seconds` counts only time spent running."""

    usd: float | None = None
    tokens: int | None = None
    requests: int | None = None
    tool_calls: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name, limit in self.limits().items():
            if name not in ("usd", "seconds"):
                require_count(f"The budget's {name}", limit, least=0)
            elif isinstance(limit, bool) or not isinstance(limit, int | float) or not 0 <= limit < math.inf:
                raise ConfigError(f"The budget's {name} must be a number, zero or more, not {limit!r}.")

    def limits(self) -> dict[str, float]:
        return {name: limit for name, limit in asdict(self).items() if limit is not None}


def check_budget(budget: object) -> None:
    if budget is not None and not isinstance(budget, Budget):
        raise ConfigError(f"budget must be a Budget, such as Budget(usd=0.05), not {budget!r}.")


class Account:
    """One budget in use. `owner` is what it was given to, at `step`."""

    def __init__(self, budget: Budget, owner: str, step: str, spent: Usage, seconds_used: float) -> None:
        if budget.usd is not None and spent.usd is None:
            raise ConfigError("This run has used a model with no price, so it can't take a dollar limit. Limit tokens.")
        self.limits = budget.limits()
        self.owner = owner
        self.step = step
        self.deadline = time.monotonic() + self.limits.get("seconds", math.inf) - seconds_used
        self._used = {name: getattr(spent, name) or 0 for name in COUNTED}
        self._has_estimates = spent.estimated
        self._holds = 0
        self._settled = asyncio.Event()
        self._queue = asyncio.Lock()

    def left(self, name: str) -> float:
        return round(self.limits.get(name, math.inf) - float(self._used[name]), 12)

    def short_of(self, want: Usage) -> str | None:
        """The first limit that `want` would pass."""
        if time.monotonic() >= self.deadline:
            return "seconds"
        return next((name for name in COUNTED if (getattr(want, name) or 0) > max(self.left(name), 0)), None)

    def exceeded(self, name: str) -> BudgetExceeded:
        limit = self.limits[name]
        amount = f"${limit:.10f}".rstrip("0").rstrip(".") if name == "usd" else f"{limit:,} {name.replace('_', ' ')}"
        amount = amount.removesuffix("s") if limit == 1 else amount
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

    def _charge(self, usage: Usage, sign: int) -> None:
        for name in COUNTED:
            self._used[name] += sign * (getattr(usage, name) or 0)


async def wait_for_room(accounts: Sequence[Account], want: Usage) -> None:
    """Wait until `want` fits, or until no sibling holds anything that it might give back."""
    while short := next((account for account in accounts if account._holds and account.short_of(want)), None):
        async with short._queue:  # so that a settlement wakes one waiter, not all
            while short._holds and short.short_of(want):
                short._settled.clear()
                await short._settled.wait()


class Hold:
    """`want`, taken from all of `accounts` or from none."""

    def __init__(self, accounts: Sequence[Account], want: Usage) -> None:
        for account in accounts:
            if name := account.short_of(want):
                raise account.exceeded(name)
        self._accounts, self._want = accounts, want
        for account in accounts:
            account._charge(want, 1)
            account._holds += 1

    def settle(self, spent: Usage) -> None:
        for account in self._accounts:
            account._charge(self._want, -1)
            account._charge(spent, 1)
            account._has_estimates |= spent.estimated
            account._holds -= 1
            account._settled.set()
