"""Why a request can't be met, in words that its caller may see. Each protocol gives the reason its own form."""

from __future__ import annotations

import logging
from typing import Literal

from folkmoot.errors import BudgetExceeded, ConfigError, FolkmootError, ReplayMismatch, RunLocked, StoreError
from folkmoot.messages import clip, encodable

Code = Literal[
    "invalid",
    "unknown_team",
    "not_found",
    "forbidden",
    "conflict",
    "cancelled",
    "budget",
    "full",
    "unavailable",
    "failed",
]

WAITS_FOR_REVIEW = "This waits for review by a member of staff."

logger = logging.getLogger("folkmoot.server")

_CODES: dict[type[FolkmootError], Code] = {
    RunLocked: "conflict",
    ReplayMismatch: "conflict",
    StoreError: "unavailable",
    BudgetExceeded: "budget",
    ConfigError: "invalid",
}


class Refused(FolkmootError):
    """A request that the service turned down, or whose run gave no answer. `code` says why."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(clip(encodable(message), 2000))
        self.code = code


def refusal_for(error: FolkmootError, *, to_staff: bool = False) -> Refused:
    """Any of our errors as a refusal. The store's name hosts and paths, which are only for staff."""
    if isinstance(error, Refused):
        return error
    if isinstance(error, RunLocked) and not to_staff:
        return Refused("conflict", "The run is running. Wait until it stops, or cancel it.")
    if isinstance(error, StoreError) and not to_staff:
        logger.warning("A request failed: %s", error)
        return Refused("unavailable", "The server can't use its store just now. Try again.")
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return Refused(code, str(error))
    return Refused("failed", str(error))
