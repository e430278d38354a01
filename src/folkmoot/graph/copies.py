"""Copies of the state for users' functions. A replay skips the function and would lose a change, so one is refused."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from folkmoot.errors import RunFailed
from folkmoot.graph.state import StateType
from folkmoot.values import plain

_LATEST = 8  # the items at a gathered list's end that each loan checks in depth
_ADVICE = "Have a node return a dict of the changes."


class Copies:
    """Lends deep copies of one walk's states.

    Copying a gathered list afresh at each step would take time in the square of the steps, so its copy is kept and only
    extended. A change within one of its older items is found when the list has doubled, or by `check_all`.
    """

    def __init__(self, schema: StateType[Any]) -> None:
        self._fields = schema.fields
        appended = (name for name, reducer in schema.reducers.items() if reducer in (operator.add, operator.iadd))
        self._lists = {name: _GatheredList(name) for name in appended if schema.collects(name)}

    @contextmanager
    def lent(self, state: Any, user: str) -> Iterator[Any]:
        """A copy of `state`, for the function that an error will call `user`."""
        copied = {id(getattr(state, name)): kept.copy_of(getattr(state, name)) for name, kept in self._lists.items()}
        given = copy.deepcopy(state, copied)
        yield given
        for name in self._fields:
            now, kept = getattr(given, name), self._lists.get(name)
            if not (kept.seems_intact(now) if kept else _is_same(now, getattr(state, name))):
                raise RunFailed(f"{user} changed the state in place. {_ADVICE}")

    def check_all(self) -> None:
        """Refuse any change that the loans' own checks have missed."""
        for kept in self._lists.values():
            kept.check()


class _GatheredList:
    def __init__(self, field: str) -> None:
        self._field = field
        self._items: list[Any] = []
        self._copies: list[Any] = []
        self._checked = 0  # its length at the last full check

    def copy_of(self, items: list[Any]) -> list[Any]:
        has_only_grown = items[: len(self._items)] == self._items  # or else a validator has reordered it
        if not has_only_grown or len(items) >= 2 * self._checked:
            self.check()
        kept = self._copies if has_only_grown else []
        self._items, self._copies = items, kept + copy.deepcopy(items[len(kept) :])
        return self._copies[:]

    def seems_intact(self, lent: Any) -> bool:
        has_same_items = lent == self._copies  # quick, as they are the very same objects
        return has_same_items and _is_same(lent[-_LATEST:], self._items[-_LATEST:])

    def check(self) -> None:
        self._checked = len(self._items)
        if not _is_same(self._copies, self._items):
            raise RunFailed(f'A node or a condition changed an item of "{self._field}" in place. {_ADVICE}')


def _is_same(one: Any, other: Any) -> bool:
    return bool(one == other or plain(one) == plain(other))
