"""Why a request can't be met, in words that its caller may see. Each protocol gives the reason its own form."""

from __future__ import annotations

from typing import Literal

from folkmoot.errors import BudgetExceeded, ConfigError, FolkmootError, ReplayMismatch, RunLocked, StoreError
from folkmoot.messages import clip, encodable

Code = Literal[
    "invalid", "unknown_team", "not_found", "forbidden", "conflict", "budget", "full", "unavailable", "failed"
]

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


def refusal_for(error: FolkmootError) -> Refused:
    """Any of our errors as a refusal."""
    if isinstance(error, Refused):
        return error
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return Refused(code, str(error))
    return Refused("failed", str(error))
