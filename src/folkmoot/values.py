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
from folkmoot.messages import OMITTED_IF_EMPTY, Attachment, Content, content, encodable
from folkmoot.tables import is_table, looks_shortened, table_data

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

_TEXTS = (str, bytes, bytearray)

OPTIONAL = {"folkmoot": "optional"}  # the metadata of a field that the plain form has only when it is not None


# The fields of folkmoot's own classes as format 1 named them. A stable form goes by their places, and leaves out a
# later field that is empty, so neither a new name nor a new field changes a stored fingerprint.
_STABLE_FIELDS = {
    "Agreement": "reached answer agreed objections",
    "Budget": "usd tokens requests tool_calls seconds",
    "Document": "name pages base64",
    "Image": "media_type base64",
    "Message": "speaker text data images",
    "Question": "id kind about prompt options",
    "Result": "output messages stop usage run_id pending agreement",
    "Stop": "reason by",
}


def is_ours(value: object) -> bool:
    """Whether its class is one of folkmoot's, or made from one."""
    return any(cls.__module__.startswith("folkmoot.") for cls in type(value).__mro__)


def _is_left_out(field: dataclasses.Field[Any], value: Any) -> bool:
    return (field.metadata == OPTIONAL and value is None) or (field.metadata == OMITTED_IF_EMPTY and not value)


def _fields_of(value: Any, stable: bool) -> dict[str, Any]:
    fields = dataclasses.fields(value)
    if not (stable and type(value).__module__.startswith("folkmoot.") and type(value).__name__ in _STABLE_FIELDS):
        kept = (field for field in fields if not _is_left_out(field, getattr(value, field.name)))
        return {field.name: getattr(value, field.name) for field in kept}
    names = _STABLE_FIELDS[type(value).__name__].split()
    first = {name: getattr(value, field.name) for name, field in zip(names, fields, strict=False)}
    later = (getattr(value, field.name) for field in fields[len(names) :])
    return first | {str(place): one for place, one in enumerate(later) if one}


def label_of(value: object) -> str:
    """Its type, and its name if it has one."""
    name = getattr(value, "__name__", None) or getattr(value, "name", "")
    return f"<{type(value).__name__} {name}>" if isinstance(name, str) and name else f"<{type(value).__name__}>"


def plain(value: Any, opaque: Callable[[Any], Any] = label_of, stable: bool = False) -> Any:
    """`value` as JSON values, the same in every process. `opaque` stands in for an object that has no such form.

    A `stable` form is also the same in every release, for fingerprints.
    """
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        return {
            key if type(key) is str else str(plain(key, opaque, stable)): plain(one, opaque, stable)
            for key, one in value.items()
        }
    if isinstance(value, set | frozenset):
        return sorted((plain(one, opaque, stable) for one in value), key=repr)
    if isinstance(value, list | tuple) or (isinstance(value, Sequence | MappingView) and not isinstance(value, _TEXTS)):
        return [plain(one, opaque, stable) for one in value]  # type: ignore[union-attr]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {name: plain(one, opaque, stable) for name, one in _fields_of(value, stable).items()}
    if hasattr(type(value), "model_dump"):
        return plain(value.model_dump(by_alias=True), opaque, stable)
    if opaque is _readable and is_table(value):  # for a model only: a fingerprint's form must stay as it is
        return plain(table_data(value), opaque)
    if hasattr(type(value), "tolist"):  # arrays, and their scalars
        return plain(value.tolist(), opaque, stable)
    if isinstance(value, Iterator):  # reading it would use it up
        return opaque(value)
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, bytes_mode="base64", fallback=opaque)


def _readable(value: Any) -> Any:
    if isinstance(value, Iterator):
        return plain(list(value), _readable)
    if " at 0x" in (text := str(value)):
        raise TypeError(f"a {type(value).__name__} has no form as text or JSON. Return its values instead")
    if looks_shortened(value, text):
        raise TypeError(f"a {type(value).__name__} prints only part of itself. Return its values instead")
    return text


def as_text(value: Any) -> str:
    """A function's result as a model should read it: text as it is, anything else as JSON."""
    if value is None:
        return ""
    return encodable(value if isinstance(value, str) else json.dumps(plain(value, _readable), ensure_ascii=False))


def as_result(value: Any) -> Content:
    """A tool's result as a model should read it: its text, and any images and documents."""
    parts = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, Attachment) for part in parts):
        return content([part if isinstance(part, Attachment) else as_text(part) for part in parts])
    return Content(as_text(value))


def _identity(value: object) -> str:
    """Its `repr`, unless that has an address, which differs from one process to the next."""
    return label_of(value) if "0x" in (text := repr(value)) else text


def fingerprint(*values: Any) -> str:
    """A short digest of `values`, the same in every process and release."""
    text = json.dumps(plain(values, _identity, stable=True), sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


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


def paired_parts(given: Any, back: Any) -> Iterator[tuple[Any, Any]]:
    """Each part of `given` with what its JSON gives `back` for it, as far down as the two have the same shape."""
    if isinstance(given, Mapping) and isinstance(back, Mapping):
        given, back = list(given.items()), list(back.items())
    elif type(given) is type(back) and _has_fields(given):
        given, back = _attributes(given), _attributes(back)
    if isinstance(given, list | tuple) and isinstance(given, type(back)) and len(given) == len(back):
        for part, part_back in zip(given, back, strict=True):
            yield from paired_parts(part, part_back)
    else:
        yield given, back


def _has_fields(value: Any) -> bool:
    return dataclasses.is_dataclass(value) or hasattr(type(value), "model_dump")


def _attributes(value: Any) -> list[Any]:
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]
    return [attribute for _, attribute in value]


def _narrowed(given: Any, back: Any) -> tuple[str, str] | None:
    """The name of the first class in `given` that comes `back` as one of its bases, and the name of that base."""
    for part, part_back in paired_parts(given, back):
        if _has_fields(part_back) and isinstance(part, type(part_back)):
            own, base = (type(one).__name__.partition("[")[0] for one in (part, part_back))  # Page[int] is a Page
            if own != base:
                return own, base
    return None


class Returns:
    """Stores what `function` returns and decodes it by the return annotation, so a replay gives an equal value."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _annotation(self) -> Any:
        return hints_of(self._function).get("return", Any)

    @cached_property
    def adapter(self) -> TypeAdapter[tuple[Any]]:
        """Validates and dumps the return type. Making it refuses a type that can't be stored."""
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

    def check(self) -> TypeAdapter[tuple[Any]]:
        """Refuse a return type that can't be stored, before the function has done any work."""
        return self.adapter

    def dump(self, value: Any) -> Any:
        """`value` as it is stored. One that could not be rebuilt from that raises `TypeError`."""
        name = name_of(self._function)
        try:
            checked = self.adapter.validate_python((value,))
            data = self.adapter.dump_json(checked, round_trip=True, by_alias=True)
            back = self.adapter.validate_json(data)
        except ValueError as error:
            raise TypeError(f"{name} returned a value that can't be stored: {error}") from None
        if self._annotation is Any and self.adapter.dump_python(checked) != checked:
            raise TypeError(f"{name} needs a return annotation, to rebuild its result on resume.")
        if narrowed := _narrowed(checked, back):
            own, base = narrowed
            raise TypeError(
                f"{name} returned a {own}, which would come back from the journal as a mere {base}. "
                f'Name it in the annotation, as in "{own} | {base}".'
            )
        return json.loads(data)[0]

    def load(self, stored: Any) -> Any:
        """The value again. Raises `ValueError` if it doesn't fit the annotation."""
        return self.adapter.validate_json(json.dumps([stored]))[0]
