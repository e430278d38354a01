"""Messages, replies and state as JSON. JSON is only ever decoded into a type that the reader's own code names."""

from __future__ import annotations

import dataclasses
import re
import sys
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from folkmoot.errors import ConfigError
from folkmoot.values import explain

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")


class Codec:
    """Both directions raise `ValueError`. The value is put in a list, as pydantic takes no config for a bare model."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        try:
            adapter = TypeAdapter(tuple[annotation], config=_CONFIG)
            self._dump, self._load = adapter.serializer.to_json, adapter.validator.validate_json
            self._plain = adapter.serializer.to_python
        except PydanticUserError:
            raise ConfigError(
                f"{getattr(annotation, '__name__', annotation)} can't be sent or stored as JSON. "
                "Use dataclasses, pydantic models and plain values, and define them at the top of their module."
            ) from None

    def dump(self, value: Any) -> bytes:
        data = self._dump((value,), round_trip=True, by_alias=True, warnings="error")[1:-1]
        if b'"**********"' in data and re.search(r"Secret\w*\(b?'\*{10}'\)", repr(self._plain((value,)))):
            raise ValueError("it holds a secret, of which only the mask would arrive. Give secrets to the factory.")
        return data

    def load(self, data: bytes) -> Any:
        try:
            return self._load(b"[%b]" % data)[0]
        except ValidationError as error:
            raise ValueError(explain(error).removeprefix("0").lstrip(".: ").replace("; 0.", "; ")) from None


codec_for = lru_cache(maxsize=1024)(Codec)


def is_record(cls: object) -> bool:
    return isinstance(cls, type) and (issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls))


@lru_cache(maxsize=1024)
def kinds_of(cls: type) -> tuple[str, ...]:
    """The names by which a handler can take a message of this class, nearest first.

    Names leave out the module, since a script is `__main__` to itself and something else to its workers.
    """
    return tuple(base.__name__ for base in cls.__mro__ if base is str or (is_record(base) and base is not BaseModel))


def class_beside(cls: type, name: str) -> Any:
    """The dataclass or model called `name` in the module of `cls`, or else `Any`."""
    module = sys.modules.get(cls.__module__)
    found = vars(module).get(name) if module else None
    return found if is_record(found) else Any
