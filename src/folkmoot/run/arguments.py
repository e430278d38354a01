"""What tells one call to a step from another: its arguments, whose values are never stored.

A value with a JSON form counts by that. Another object counts by its attributes, if those are all plain data. Any
other, such as a client, is opaque: it counts by its type, with its `repr` or name if it has one. So is a method's
`self`, whose attributes are its working state.
"""

from __future__ import annotations

import inspect
import re
import weakref
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from folkmoot.values import fingerprint, is_ours, label_of, plain

_ADDRESS = re.compile(r"\bat 0x[0-9a-fA-F]+|\b0x0*[0-9a-fA-F]{8,12}\b")  # differs from one process to the next


class Arguments:
    """The arguments of one call.

    Attributes:
        fingerprint: The same whenever the call is the same, in any process.
        opaque: The objects that the fingerprint may fail to tell from others of their type.
    """

    def __init__(self, given: Mapping[str, Any], instance: object) -> None:
        self._given, self._instance = given, instance
        self.opaque: list[object] = []
        self.fingerprint = fingerprint(
            plain(given, self._stand_in, stable=True), plain(instance, self._by_type, stable=True)
        )

    @property
    def are_empty(self) -> bool:
        """Whether there is nothing in them that could be an item of work."""
        return not self._given

    def hint(self) -> str:
        """A digest of the opaque objects' plain attributes. These may drift, so it only chooses between records."""
        return fingerprint([_attributes(one)[0] for one in self.opaque])[:6]

    def format_1_fingerprint(self) -> str:
        """By the rule of format 1, in which no object counted by its attributes."""
        return fingerprint(self._given, self._instance)

    def _stand_in(self, value: object) -> Any:
        attributes, are_all_plain = _attributes(value)
        if attributes and are_all_plain:
            return [type(value).__name__, attributes]
        return self._by_type(value)

    def _by_type(self, value: object) -> str:
        self.opaque.append(value)
        text = repr(value)
        return label_of(value) if _ADDRESS.search(text) else text


class OpaqueObjects:
    """Tells the opaque arguments of one attempt's calls apart, without keeping them alive where it need not."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Callable[[], object], int]] = {}  # by id, which a later object may be given too
        self._numbers = count()
        self._hints: dict[tuple[int, ...], str] = {}

    def identify(self, arguments: Arguments) -> tuple[tuple[int, ...], str]:
        """A number for each object, and their hint as it was when they were first passed, before it could drift."""
        numbers = tuple(map(self._number, arguments.opaque))
        if numbers not in self._hints:
            self._hints[numbers] = arguments.hint()
        return numbers, self._hints[numbers]

    def _number(self, value: object) -> int:
        seen = self._seen.get(id(value))
        if not seen or seen[0]() is not value:
            reference = weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value
            seen = self._seen[id(value)] = reference, next(self._numbers)
        return seen[1]


def _attributes(value: object) -> tuple[dict[str, Any], bool]:
    """Those of its attributes that are plain data, and whether they all are."""
    if is_ours(value) or inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
        return {}, False  # an agent's or a model's attributes are setup, and the rest are code
    state = object.__getstate__(value)  # its __dict__, or that and its slots
    parts = state if isinstance(state, tuple) else [state]
    found, are_all_plain = {}, True
    for name, attribute in (item for part in parts if isinstance(part, dict) for item in part.items()):
        try:
            found[name] = plain(attribute, _refuse, stable=True)
        except (ValueError, RecursionError):
            are_all_plain = False
    return found, are_all_plain


def _refuse(value: object) -> None:
    raise ValueError(f"a {type(value).__name__} is not plain data")
