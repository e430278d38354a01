"""Users' values as JSON: for the journal, for fingerprints, and back again by their declared type."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
import json
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_type_hints

from folkmoot.errors import ConfigError
from folkmoot.messages import encodable

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

_TEXTS = (str, bytes, bytearray)


def _label(value: object) -> str:
    name = getattr(value, "__name__", None) or getattr(value, "name", "")
    return f"<{type(value).__name__} {name}>" if isinstance(name, str) and name else f"<{type(value).__name__}>"


def plain(value: Any, opaque: Callable[[Any], Any] = _label) -> Any:
    """`value` as JSON values, the same in every process. `opaque` stands in for an object that has no such form."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        return {key if type(key) is str else str(plain(key, opaque)): plain(one, opaque) for key, one in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((plain(one, opaque) for one in value), key=repr)
    if isinstance(value, list | tuple) or (isinstance(value, Sequence | MappingView) and not isinstance(value, _TEXTS)):
        return [plain(one, opaque) for one in value]  # type: ignore[union-attr]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name), opaque) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return plain(value.model_dump(by_alias=True), opaque)
    if hasattr(type(value), "tolist"):  # arrays, and their scalars
        return plain(value.tolist(), opaque)
    if isinstance(value, Iterator):  # reading it would use it up
        return opaque(value)
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, bytes_mode="base64", fallback=opaque)


def _readable(value: Any) -> Any:
    if isinstance(value, Iterator):
        return plain(list(value), _readable)
    if " at 0x" in (text := str(value)):
        raise TypeError(f"a {type(value).__name__} has no form as text or JSON. Return its values instead")
    return text


def as_text(value: Any) -> str:
    """A function's result as a model should read it: text as it is, anything else as JSON."""
    if value is None:
        return ""
    return encodable(value if isinstance(value, str) else json.dumps(plain(value, _readable), ensure_ascii=False))


def _identity(value: object) -> str:
    """Its `repr`, unless that has an address, which differs from one process to the next."""
    return _label(value) if "0x" in (text := repr(value)) else text


def fingerprint(*values: Any) -> str:
    return hashlib.blake2b(json.dumps(plain(values, _identity), sort_keys=True).encode(), digest_size=8).hexdigest()


def name_of(function: Callable[..., Any]) -> str:
    inner = getattr(function, "func", function)  # through functools.partial
    return getattr(inner, "__name__", type(inner).__name__)


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    inner = inspect.unwrap(getattr(function, "func", function))
    try:
        return get_type_hints(inner if inspect.isroutine(inner) else inner.__call__, include_extras=True)
    except NameError as error:
        raise ConfigError(
            f"Can't read the annotations of {name_of(function)}: {error}. Define that type at the top of its module."
        ) from None


def explain(error: ValidationError) -> str:
    """A validation error in one line, without the values, which may be long or private."""
    problems = error.errors(include_url=False, include_input=False)[:10]
    return "; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}" if p["loc"] else p["msg"] for p in problems)


class Returns:
    """Stores what `function` returns and decodes it by the return annotation, so a replay gives an equal value."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _annotation(self) -> Any:
        return hints_of(self._function).get("return", Any)

    @cached_property
    def adapter(self) -> TypeAdapter[tuple[Any]]:
        """Read it before calling the function, so that a type we can't store is refused before any work is done."""
        from pydantic import ConfigDict, PydanticUserError, TypeAdapter

        config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
        try:
            # In a tuple, because pydantic takes no config for a bare model or dataclass.
            return TypeAdapter(tuple[self._annotation], config=config)  # type: ignore[name-defined]
        except PydanticUserError:
            raise ConfigError(
                f"{name_of(self._function)} returns {self._annotation}, which can't be stored as JSON. "
                "Return a dataclass, a pydantic model or plain values."
            ) from None

    def dump(self, value: Any) -> Any:
        try:
            checked = self.adapter.validate_python((value,))
            stored = json.loads(self.adapter.dump_json(checked, round_trip=True, by_alias=True))[0]
        except ValueError as error:
            raise TypeError(f"{name_of(self._function)} returned a value that can't be stored: {error}") from None
        if self._annotation is Any and self.adapter.dump_python(checked) != checked:
            raise TypeError(f"{name_of(self._function)} needs a return annotation, to rebuild its result on resume.")
        return stored

    def load(self, stored: Any) -> Any:
        return self.adapter.validate_json(json.dumps([stored]))[0]
