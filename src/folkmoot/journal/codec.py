"""Events as stored JSON, with each long text stored once.

A text of 48 characters or more is written out the first time, and is `"$N"` after that, where N counts such texts from
the start of the run. `"$N:L"` is the first L characters of one. A very long text is a blob, `"$#<sha256>"`. A text that
really starts with `$` gets a second one. So a run's entries can only be decoded in order, from the first.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from folkmoot import events
from folkmoot.events import Event
from folkmoot.store import Row

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_SHARED_FROM = 48
_BLOB_FROM = 65_536
_BLOB = re.compile(r'(?<!\\)"\$#([0-9a-f]{64})"')
_KINDS = {cls.kind: cls for cls in vars(events).values() if isinstance(cls, type) and hasattr(cls, "kind")}
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def blobs_in(row: Row) -> list[str]:
    return _BLOB.findall(row.data)


class Codec:
    def __init__(self) -> None:
        self.blobs: dict[str, str] = {}  # those made and not yet stored, or fetched and not yet decoded
        self._texts: list[str] = []
        self._numbers: dict[str, int] = {}

    def encode(self, event: Event) -> Row:
        return Row(event.seq, event.kind, event.step, event.at, _dumps(self._pack(event)))

    def decode(self, row: Row) -> Event:
        data = self._unpack(json.loads(row.data)) | {"step": row.step, "at": row.at, "seq": row.seq}
        return _adapter(row.kind).validate_python(data)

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
