"""Messages as JSON. Between processes a message's class is known by its bare name."""

from __future__ import annotations

import json
from dataclasses import is_dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel, TypeAdapter, ValidationError

T = TypeVar("T")

JSON_DATA_CONTENT_TYPE = "application/json"


@runtime_checkable
class MessageSerializer(Protocol[T]):
    @property
    def data_content_type(self) -> str: ...
    @property
    def type_name(self) -> str: ...
    def deserialize(self, payload: bytes) -> T: ...
    def serialize(self, message: T) -> bytes: ...


class _JsonSerializer(Generic[T]):
    data_content_type = JSON_DATA_CONTENT_TYPE

    def __init__(self, cls: type[T]) -> None:
        self.cls, self.type_name = cls, cls.__name__

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        """Made on first use: a message that stays in one process may hold anything."""
        return TypeAdapter(self.cls)

    def deserialize(self, payload: bytes) -> T:
        try:
            return self._adapter.validate_json(payload)
        except ValidationError:
            if not is_dataclass(self.cls):
                raise
            return self.cls(**json.loads(payload))  # as in AutoGen, nothing holds a dataclass to its annotations

    def serialize(self, message: T) -> bytes:
        return self._adapter.dump_json(message, by_alias=True, warnings=False)


def try_get_known_serializers_for_type(cls: type[Any]) -> list[MessageSerializer[Any]]:
    known = isinstance(cls, type) and (is_dataclass(cls) or issubclass(cls, BaseModel))
    return [_JsonSerializer(cls)] if known else []
