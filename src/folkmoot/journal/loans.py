"""Lending part of a run's budget to work in another process."""

from __future__ import annotations

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from folkmoot.budget import COUNTED, Budget, Hold, wait_for_room
from folkmoot.events import Lent, Repaid
from folkmoot.journal.scope import Scope
from folkmoot.usage import Usage


async def lend(scope: Scope, work: Callable[[Budget], Awaitable[Usage]], most: Budget | None = None) -> None:
    """Give `work` an allowance, `most` or else all that is left, and take back what it reports that it didn't use.

    `work` must be safe to repeat, and report its total over all attempts. If it raises, the allowance stays spent
    until a resumed run calls it again.
    """
    journal, accounts = scope.journal, scope.accounts
    asked = most.limits() if most else {}
    limited = [name for name in COUNTED if name in asked or any(name in account.limits for account in accounts)]
    before = _counted(journal.usage(scope.step))  # the accounts have been charged this much already

    await wait_for_room(
        accounts, Usage(**_fields({name: asked.get(name, math.inf) - before[name] for name in limited}))
    )
    left = {name: min((max(account.left(name), 0) for account in accounts), default=math.inf) for name in limited}
    allowance = {name: max(min(asked.get(name, math.inf), left[name] + before[name]), 0) for name in limited}
    hold = Hold(accounts, extra := Usage(**_fields({name: max(allowance[name] - before[name], 0) for name in limited})))
    seconds = min([asked.get("seconds", math.inf), *(account.deadline - time.monotonic() for account in accounts)])
    budget = replace(Budget(**_fields(allowance)), seconds=max(seconds, 0) if seconds < math.inf else None)
    try:
        await journal.commit(Lent(scope.step, Usage(**_fields(allowance), estimated=True)))
        used = await work(budget)
        extra = Usage(**{name: amount - before[name] for name, amount in _counted(used).items()})
    finally:
        hold.settle(extra)
    await journal.commit(Repaid(scope.step, used))


def _counted(usage: Usage) -> dict[str, Any]:
    return {name: getattr(usage, name) or 0 for name in COUNTED}


def _fields(amounts: dict[str, float]) -> dict[str, Any]:
    return {name: amount if name == "usd" or amount == math.inf else int(amount) for name, amount in amounts.items()}
