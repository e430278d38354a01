"""Lending part of a run's budget to work that keeps a journal of its own, as in another process."""

from __future__ import annotations

import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from folkmoot.budget import COUNTED, Budget, Hold, wait_for_room
from folkmoot.events import Lent, Repaid
from folkmoot.run.accounts import keyed_accounts
from folkmoot.run.scope import Scope
from folkmoot.usage import Usage


async def lend(scope: Scope, work: Callable[[Budget], Awaitable[Usage | None]], most: Budget | None = None) -> None:
    """Give `work` an allowance, `most` or else all that is left, and take back what it reports that it didn't use.

    `work` must be safe to repeat, and both its allowance and its report cover all of its attempts. If it raises or
    reports nothing, the allowance stays spent until a resumed run calls it again.

    Nothing is lent from a keyed budget: give `work` the `keys_at` this scope, and it is charged to them directly.
    """
    journal, accounts = scope.journal, [account for account in scope.accounts if account.key is None]
    asked = most.limits() if most else {}
    limited = [name for name in COUNTED if name in asked or any(name in account.limits for account in accounts)]
    charged = _counted(journal.usage(scope.step))  # by earlier attempts
    more: dict[str, Any] = {name: max(asked.get(name, math.inf) - charged[name], 0) for name in limited}

    await wait_for_room(accounts, Usage(**more))
    for name in limited:
        more[name] = min([more[name], *(max(account.left(name), 0) for account in accounts)])
        more[name] = more[name] if name == "usd" else int(more[name])
    allowance: dict[str, Any] = {name: round(charged[name] + more[name], 12) for name in limited}
    seconds = min([asked.get("seconds", math.inf), *(account.deadline - time.monotonic() for account in accounts)])

    hold = Hold(accounts, spent := Usage(**more))
    try:
        if limited:
            await journal.commit(Lent(scope.step, Usage(**allowance, estimated=True)))
        used = await work(Budget(**allowance, seconds=max(seconds, 0) if seconds < math.inf else None))
        if used is not None:
            spent = Usage(**{name: amount - charged[name] for name, amount in _counted(used).items()})
            if limited or used != Usage():
                journal.add(Repaid(scope.step, used))
    finally:
        hold.settle(spent)


def keys_at(scope: Scope) -> list[Budget]:
    """The keyed budgets that hold at `scope`."""
    return [account.budget for account in keyed_accounts(scope.accounts)]


def _counted(usage: Usage) -> dict[str, Any]:
    return {name: getattr(usage, name) or 0 for name in COUNTED}
