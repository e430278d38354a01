"""Who is asking, and the ids that are theirs.

A caller's runs and conversations are stored under its own prefix: alice's run "pumps" is `@alice:pumps`. Every id that
she gives is read under that prefix, so she has no way to name another's, and two callers never collide. Staff name runs
by their stored ids.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from folkmoot.budget import Budgets, check_budget
from folkmoot.errors import ConfigError
from folkmoot.result import Question
from folkmoot.run.labels import check_labels

MAX_ID_LENGTH = 200
_READABLE = re.compile(r"[A-Za-z0-9._@+-]{1,40}")
_NEED_REVIEW = ("approval", "in_doubt")


@dataclass(frozen=True, slots=True)
class Caller:
    """Someone who uses a server. It sees and moves only its own runs, conversations and named memories.

    Args:
        id: What tells it from every other caller, for good, such as a customer number.
        deps: Passed to its runs, in place of the server's.
        budget: Binds each of its runs, as well as the server's. With a `key`, it binds all of them together.
        labels: Put on its runs, over any that a request gives.
        approves: Whether it may approve its own runs' tool calls, and settle those in doubt.
        staff: Whether it sees, moves and approves everyone's runs.
    """

    id: str
    _: KW_ONLY
    deps: Any = field(default=None, repr=False)
    budget: Budgets = None
    labels: Mapping[str, str] | None = None
    approves: bool = False
    staff: bool = False

    def __post_init__(self) -> None:
        is_text = isinstance(self.id, str) and self.id.strip() and self.id.isprintable()
        if not is_text or len(self.id) > MAX_ID_LENGTH:
            raise ConfigError(f"A caller's id is 1 to {MAX_ID_LENGTH} printable characters, not {self.id!r}.")
        for name in ("approves", "staff"):
            if not isinstance(getattr(self, name), bool):  # the text "false" would grant it
                raise ConfigError(f"A caller's {name} is True or False, not {getattr(self, name)!r}.")
        check_budget(self.budget)
        check_labels(self.labels)


class Access:
    """What a caller may do. With no caller it is the holder of the server's token, who may do anything."""

    def __init__(self, caller: Caller | None) -> None:
        self.caller_id = caller.id if caller else None
        self.is_staff = caller is None or caller.staff
        self.may_approve = caller is None or caller.staff or caller.approves
        self._prefix = _prefix_of(caller.id) if caller and not caller.staff else ""

    @property
    def only_caller(self) -> str | None:
        """The caller to whose runs every listing is kept, or None for staff."""
        return None if self.is_staff else self.caller_id

    def stored_id(self, given: str, what: str = "run") -> str:
        """The id under which the caller's run or conversation `given` is stored."""
        own = self.shown_id(given)
        most = MAX_ID_LENGTH - len(self._prefix)
        if not (own.strip() and own.isprintable() and len(own) <= most):
            raise ConfigError(f"A {what} id is 1 to {most} printable characters, not {given[: most + 1]!r}.")
        return self._prefix + own

    def new_id(self, given: str, what: str = "run") -> str:
        """As `stored_id`, for what is to be started or added to, which staff may not do in a caller's name."""
        if self.is_staff and given.startswith("@"):
            raise ConfigError(f'A {what} id that begins with "@" is a caller\'s. Choose another.')
        return self.stored_id(given, what)

    def shown_id(self, stored: str) -> str:
        """The id by which the caller knows a run or conversation."""
        return stored.removeprefix(self._prefix)

    def may_answer(self, question: Question) -> bool:
        """A customer must not approve their own refund."""
        return self.may_approve or not needs_review(question)


def needs_review(question: Question) -> bool:
    """Whether an answer to `question` decides what a tool does, or is believed to have done."""
    return question.kind in _NEED_REVIEW


def prefix_in(stored_id: str) -> str:
    """The part of a stored id that makes it a caller's, if it is one."""
    prefix, colon, _ = stored_id.partition(":")
    return prefix + colon if colon and prefix.startswith("@") else ""


def _prefix_of(caller_id: str) -> str:
    """Neither form holds a colon, and only the second a tilde, so no prefix begins with another."""
    if _READABLE.fullmatch(caller_id):
        return f"@{caller_id}:"
    return f"@~{hashlib.sha256(caller_id.encode()).hexdigest()[:32]}:"
