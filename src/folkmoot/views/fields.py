"""The form in which a reviewer edits a tool call's arguments, made from the tool's schema.

It only helps the reviewer to type. The tool's own validation decides whether the changes fit.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["text", "integer", "number", "choice", "json"]

_MOST_HOPS = 10  # references may go round in a circle
_KINDS: dict[str, Kind] = {"string": "text", "integer": "integer", "number": "number"}
_TYPES: dict[type, str] = {str: "string", int: "number", float: "number", bool: "boolean"}


@dataclass(frozen=True, slots=True)
class Field:
    """One argument.

    Attributes:
        name: The argument's.
        kind: How it is typed.
        value: As it is, for `text`, and otherwise in JSON, since a browser would round a long number. None if the call
            left it out.
        help: The schema's description of it.
        default: What the tool takes if it is left out, in JSON.
        options: The values of a `choice`, in JSON.
        least: The smallest that a number may be.
        most: The largest.
    """

    name: str
    kind: Kind
    value: str | None
    help: str = ""
    default: str = ""
    options: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None


def fields_for(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> list[Field]:
    """A field for each of the schema's properties, and for each other argument, whose type is then its value's."""
    properties = schema.get("properties")
    known = properties if isinstance(properties, dict) else {}
    return [_field(name, arguments, _resolved(known.get(name), schema)) for name in {**known, **arguments}]


def _field(name: str, arguments: Mapping[str, Any], schema: dict[str, Any]) -> Field:
    given, is_given = arguments.get(name), name in arguments
    of_value = _TYPES.get(type(given))
    declared = schema.get("type", of_value)
    values = [True, False] if declared == "boolean" else schema.get("enum")
    options = tuple(map(_json, values)) if isinstance(values, list) else ()
    kind: Kind = "choice" if options else _KINDS.get(str(declared), "json")
    fits = _json(given) in options if options else of_value == ("string" if kind == "text" else "number")
    if is_given and not fits:  # such as a null, or a number that the model wrote as text
        kind, options = "json", ()
    return Field(
        name,
        kind,
        value=(given if kind == "text" else _json(given, indent=2)) if is_given else None,
        help=str(schema.get("description", "")),
        default=_json(schema["default"]) if "default" in schema else "",
        options=options,
        least=schema.get("minimum"),
        most=schema.get("maximum"),
    )


def _resolved(schema: Any, root: Mapping[str, Any]) -> dict[str, Any]:
    """`schema` with its reference followed, and without the choice of null."""
    merged = dict(schema) if isinstance(schema, dict) else {}
    for _ in range(_MOST_HOPS):
        choices = [one for one in merged.get("anyOf", ()) if one != {"type": "null"}]
        if "$ref" in merged:
            inner: Any = root
            for part in str(merged.pop("$ref")).split("/")[1:]:
                inner = inner.get(part) if isinstance(inner, Mapping) else None
        elif len(choices) == 1:
            inner = choices[0]
            del merged["anyOf"]
        else:
            break
        merged = (inner if isinstance(inner, dict) else {}) | merged
    return merged | {"type": "any"} if "anyOf" in merged else merged


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
