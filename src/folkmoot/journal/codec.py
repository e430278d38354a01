"""Events as stored JSON, with each long text stored once.

A text of 48 characters or more is written out the first time, and is `"$N"` after that, where N counts such texts from
the start of the run. `"$N:L"` is the first L characters of one. A very long text is a blob, `"$#<sha256>"`. A text that
really starts with `$` gets a second one.

An entry is an object, or else a list that says how it differs from an earlier one. `[N, bits, ...]` is a copy of the
Nth object, counted from 0, with the values that follow in place of the fields whose bits are set. So after
`{"speaker": "ann", "text": "Hello.", "turn": 1}`, the list `[0, 6, "Goodbye.", 3]` is Ann's again: 6 is 0b110, for the
second and third fields. Format 1 has only objects, so a run that began in it carries on with no change of rule.

For both reasons, a run's entries can only be decoded in order, from the first.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from folkmoot import events
from folkmoot.errors import StoreError
from folkmoot.events import Event
from folkmoot.store import Row
from folkmoot.store.tally import Tally

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_SHARED_FROM = 48
_BLOB_FROM = 65_536
_BLOB = re.compile(r'(?<!\\)"\$#([0-9a-f]{64})"')
_KINDS = {cls.kind: cls for cls in vars(events).values() if isinstance(cls, type) and hasattr(cls, "kind")}
_NOT_KEPT = object()  # equal to nothing, so a list or an object is always written out
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def blobs_in(row: Row) -> list[str]:
    """The hashes of the blobs that must be fetched before `row` is decoded."""
    return _BLOB.findall(row.data)


class Codec:
    """Encodes and decodes one run's events, which must all pass through it, in order."""

    def __init__(self) -> None:
        self.blobs: dict[str, str] = {}  # those made and not yet stored, or fetched and not yet decoded
        self._texts: list[str] = []
        self._numbers: dict[str, int] = {}
        self._objects: list[dict[str, Any]] = []
        self._object_like: dict[tuple[Any, ...], int] = {}
        self._tally = Tally()

    def encode(self, event: Event) -> Row:
        """The row for the run's next event."""
        data = _dumps(self._abridge(event.kind, self._pack(event)))
        return Row(event.seq, event.kind, event.step, event.at, data, self._tally.add(event))

    def decode(self, row: Row) -> Event:
        """The event in the run's next row."""
        if row.kind not in _KINDS:
            raise StoreError(
                f'This run was written by a newer folkmoot: its entry {row.seq} is of the kind "{row.kind}", '
                "which this one doesn't know. Upgrade folkmoot to read it."
            )
        fields = self._unpack(self._expand(row.kind, json.loads(row.data)))
        event = _adapter(row.kind).validate_python(fields | {"step": row.step, "at": row.at, "seq": row.seq})
        self._tally.add(event)
        return event

    def _abridge(self, kind: str, fields: dict[str, Any]) -> dict[str, Any] | list[Any]:
        number = self._object_like.get(_likeness(kind, fields))
        if number is None:
            self._remember_object(kind, fields)
            return fields
        earlier, bits, values = self._objects[number], 0, []
        for place, (name, value) in enumerate(fields.items()):
            is_same = type(value) is type(earlier[name]) and value == earlier[name]  # 1, 1.0 and True are all equal
            if not is_same:
                bits |= 1 << place
                values.append(value)
        return [number, bits, *values]

    def _expand(self, kind: str, stored: Any) -> dict[str, Any]:
        if isinstance(stored, dict):
            self._remember_object(kind, stored)
            return stored
        number, bits, *values = stored
        earlier: dict[str, Any] = self._objects[number]
        changed = [name for place, name in enumerate(earlier) if bits >> place & 1]
        return earlier | dict(zip(changed, values, strict=True))

    def _remember_object(self, kind: str, fields: dict[str, Any]) -> None:
        self._object_like.setdefault(_likeness(kind, fields), len(self._objects))
        self._objects.append(
            {name: _NOT_KEPT if isinstance(value, list | dict) else value for name, value in fields.items()}
        )

    def _pack(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._pack_text(value)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, list | tuple):
            return [self._pack(item) for item in value]
        if isinstance(value, dict):
            return {key: self._pack(item) for key, item in value.items()}
        stored = _stored_fields(type(value))  # type: ignore[arg-type]
        return {name: self._pack(item) for name, default in stored if (item := getattr(value, name)) != default}

    def _pack_text(self, text: str) -> str:
        if len(text) >= _SHARED_FROM:
            if text in self._numbers:
                return f"${self._numbers[text]}"
            if self._texts and self._texts[-1].startswith(text):  # a reply, less its closing line
                return f"${len(self._texts) - 1}:{len(text)}"
            self._remember(text)
            if len(text) >= _BLOB_FROM:
                blob = _dumps(text)
                digest = hashlib.sha256(blob.encode()).hexdigest()
                self.blobs[digest] = blob
                return f"$#{digest}"
        return "$" + text if text.startswith("$") else text

    def _unpack(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._unpack(item) for item in value]
        if isinstance(value, dict):
            return {key: self._unpack(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if value.startswith("$#"):
            value = json.loads(self.blobs.pop(value[2:]))
        elif value.startswith("$$"):
            value = value[1:]
        elif value.startswith("$"):
            number, _, length = value[1:].partition(":")
            return self._texts[int(number)][: int(length) if length else None]
        if len(value) >= _SHARED_FROM:
            self._remember(value)
        return value

    def _remember(self, text: str) -> None:
        self._numbers[text] = len(self._texts)
        self._texts.append(text)


def _likeness(kind: str, fields: dict[str, Any]) -> tuple[Any, ...]:
    """What an entry shares with the one that it is written against: its kind, its fields and whose it is."""
    return kind, str(fields.get("speaker") or fields.get("agent")), *fields


def _dumps(value: Any) -> str:
    return _to_json(value).encode(errors="backslashreplace").decode()  # a lone surrogate becomes its JSON escape


@cache
def _stored_fields(cls: type) -> list[tuple[str, Any]]:
    columns = {field.name for field in dataclasses.fields(Event)} if issubclass(cls, Event) else set()
    return [(field.name, field.default) for field in dataclasses.fields(cls) if field.name not in columns]


@cache
def _adapter(kind: str) -> TypeAdapter[Event]:
    from pydantic import TypeAdapter

    return TypeAdapter(_KINDS[kind])
