"""What this process knows of each model's state. A rate limit or an outage is met once, and then spares every call."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Hashable
from weakref import ref

from folkmoot.errors import ModelError
from folkmoot.models import Model
from folkmoot.values import fingerprint

OUTAGE_SECONDS = 60  # how long a model that failed goes to the back of its line of fallbacks
_OUTAGES = ("auth", "billing", "unknown-model", "rate-limit", "server", "connection", "timeout")


class _Deadlines:
    """A time for each model that has one. Every thread shares them."""

    def __init__(self) -> None:
        self._until: dict[Hashable, float] = {}

    def extend(self, model: Model, seconds: float) -> None:
        now, key = time.monotonic(), _identity(model)
        unexpired = {one: until for one, until in list(self._until.items()) if until > now}
        self._until = unexpired | {key: max(now + seconds, unexpired.get(key, now))}

    def end(self, model: Model) -> None:
        if self._until:
            self._until.pop(_identity(model), None)

    def seconds_left(self, model: Model) -> float:
        return max(self._until.get(_identity(model), 0) - time.monotonic(), 0) if self._until else 0


_rate_limited, _down = _Deadlines(), _Deadlines()


def _identity(model: Model) -> Hashable:
    """Objects for one model, at one address and with one key, share its state. A subclass may be anything."""
    if type(model) is not Model:
        return ref(model)
    return fingerprint(model.name, model.adapter.url, model.adapter.secrets)


def hold_back(model: Model, seconds: float) -> None:
    """Send `model` nothing for this long."""
    _rate_limited.extend(model, seconds)


async def wait_for_rate_limit(model: Model) -> None:
    """Return when `model` may be sent a request."""
    seconds = _rate_limited.seconds_left(model)
    while seconds:
        await asyncio.sleep(seconds)
        seconds = _rate_limited.seconds_left(model)  # another call may have met the limit again


def note_failure(model: Model, error: ModelError) -> None:
    """It has failed a call for good. If that says something about the model, and not the request, remember it."""
    if error.code in _OUTAGES:
        _down.extend(model, OUTAGE_SECONDS)


def note_success(model: Model) -> None:
    """It has answered."""
    _down.end(model)


def is_down(model: Model) -> bool:
    """Whether it has failed lately."""
    return _down.seconds_left(model) > 0
