"""Every error that folkmoot raises.

A message says what happened, the cause and the next step, in the user's own names.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from folkmoot.result import Result


class FolkmootError(Exception):
    """The base of our errors. One that ends a run has `result`, with everything paid for so far."""

    result: Result[Any]


class ConfigError(FolkmootError, ValueError):
    """Bad input, found before it could cost anything."""


class StoreError(FolkmootError):
    """The store can't be read or written."""


class RunLocked(StoreError):
    """Another process is writing this run."""


class ReplayMismatch(FolkmootError):
    """A resumed run asked something other than what its journal answers."""


class BudgetExceeded(FolkmootError):
    """The next call doesn't fit the budget.

    Attributes:
        limit: The field of `Budget` that ran out.
        key: That budget's key, or None if it is a run's own.
        resets_at: When that budget starts afresh, in UTC, or None if it never does.
    """

    key: str | None = None
    _resets: float | None = None  # a number, so that the journal keeps it when the error is caught

    def __init__(
        self,
        message: str,
        limit: str = "",
        step: str = "",
        *,
        key: str | None = None,
        resets_at: datetime | None = None,
    ) -> None:
        super().__init__(message)
        self.limit = limit
        self.step = step  # where that budget was set; "" is the whole run
        self.key = key
        self._resets = resets_at.timestamp() if resets_at else None

    @property
    def resets_at(self) -> datetime | None:
        """When a keyed budget with a period starts afresh, in UTC."""
        return None if self._resets is None else datetime.fromtimestamp(self._resets, UTC)


class InputNeeded(FolkmootError):
    """The run waits for a person. `result.pending` lists the questions."""


class RunFailed(FolkmootError):
    """The run could not go on. Any exception behind it is the `__cause__`."""


class HookFailed(RunFailed):
    """A hook raised an error, or returned the wrong type. Its cause is never stored, as it may quote its input."""


class Blocked(FolkmootError):
    """Raise it in a hook to end the run for good. Its text becomes `stop.detail`, and the caller gets no error."""


class Retry(Exception):
    """Raise it in `on_reply` to have the model try again. The model reads its text."""


ModelFault = Literal[
    "auth",
    "bad-output",
    "bad-request",
    "billing",
    "connection",
    "cut-off",
    "empty",
    "overflow",
    "rate-limit",
    "refused",
    "server",
    "timeout",
    "unknown-model",
]


class ModelError(RunFailed):
    """A model gave no usable answer.

    `code` says why. `retry` is whether the same request may yet succeed, and `retry_after` the wait in seconds that
    the provider asked for. `billed` is whether the provider may have charged for it: false for an HTTP rejection or a
    connection that never opened, true once a reply may have begun. `status` is that of an HTTP rejection.
    """

    def __init__(
        self,
        message: str,
        code: ModelFault = "server",
        *,
        retry: bool = False,
        retry_after: float | None = None,
        billed: bool = False,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.retry = retry
        self.retry_after = retry_after
        self.billed = billed
        self.status = status


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that installs the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f'This needs the "{extra}" extra, since {error.name} is not installed. '
            f'In your clone of folkmoot, run: pip install ".[{extra}]"'
        ) from error


def counted(number: int, noun: str) -> str:
    """As in "1 request" or "1,200 tokens"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(names: Iterable[str]) -> str:
    """Each in quotes, with commas between."""
    return ", ".join(f'"{name}"' for name in names)


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows a misspelt name: the nearest right one, or else all of them."""
    from difflib import get_close_matches

    names = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), names, n=1):
        return f'Did you mean "{names[close[0]]}"?'
    return f"Choose from {quoted(list(names.values())[:20])}{', ...' if len(names) > 20 else '.'}"


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise ConfigError(f"{name} must be a whole number of at least {least}, not {value!r}.")
