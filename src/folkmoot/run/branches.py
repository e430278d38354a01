"""Ids for calls that a scope's owner didn't make itself, as in the branches of an `asyncio.gather`.

Such calls come in no fixed order, so an id is `k<call>-<after>-<n>`: a fingerprint of the call, one of the call that
its branch made before, and a count. A replay gives each branch its own record of a call that several made alike. Where
work has moved between branches, as in a pool of workers, it gives any unclaimed record of that call.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextvars import ContextVar

from folkmoot.values import fingerprint

previous: ContextVar[str] = ContextVar("folkmoot_previous_step", default="")  # a new task inherits its parent's


class Branches:
    def __init__(self, recorded: Iterable[str]) -> None:
        self._unclaimed: dict[str, dict[str, None]] = defaultdict(dict)
        for step in recorded:
            self._unclaimed[step.rsplit("-", 2)[0]][step] = None
        self._claimed: set[str] = set()
        self._counts: Counter[str] = Counter()

    def claim(self, call: str) -> str:
        """An id for `call`, which is the parent's path and `k<call>`."""
        own = f"{call}-{fingerprint(previous.get())[:6]}"
        while (step := f"{own}-{self._counts[own]}") in self._claimed:
            self._counts[own] += 1
        if unclaimed := self._unclaimed.get(call):
            step = step if step in unclaimed else next(iter(unclaimed))
            del unclaimed[step]
        self._claimed.add(step)
        previous.set(step)
        return step
