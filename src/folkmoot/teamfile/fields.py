"""Refusing a `field` test that no reply could pass. A typo there would otherwise be paid for until `max_turns`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from folkmoot.errors import suggest
from folkmoot.teamfile.document import Place
from folkmoot.teamfile.schema import Schema


def check_field(place: Place, schemas: Iterable[Schema]) -> None:
    """`schemas` are those of the replies that the test may meet."""
    found = [(schema, schema.get("$defs", {})) for schema in schemas]
    for name in place.value["field"].split("."):
        shapes = [(shape, defs) for schema, defs in found for shape in _alternatives(schema, defs)]
        if any(_is_open(shape) for shape, _ in shapes):
            return
        found = [(shape["properties"][name], defs) for shape, defs in shapes if name in shape.get("properties", ())]
        if not found:
            names = dict.fromkeys(one for shape, _ in shapes for one in shape.get("properties", ()))
            advice = suggest(name, names) if names else "What it is looked for in has no fields."
            raise place["field"].error(f'No reply can have the field "{name}". {advice}')
    choices = [_values(shape) for schema, defs in found for shape in _alternatives(schema, defs)]
    if "equals" in place and all(choices):
        wanted, values = place.value["equals"], [value for own in choices for value in own]
        if wanted not in values:
            advice = suggest(_written(wanted), dict.fromkeys(map(_written, values)))
            raise place["equals"].error(
                f'"{place.value["field"]}" is never {json.dumps(wanted, ensure_ascii=False)}. {advice}'
            )


def schemas_of(output: Any) -> list[Schema]:
    """A test reads a pydantic model by its aliases, and a dataclass by its names."""
    from pydantic import TypeAdapter

    adapter = TypeAdapter(output)
    return [adapter.json_schema(mode="serialization", by_alias=by_alias) for by_alias in (True, False)]


def _alternatives(schema: Schema | bool, defs: Schema) -> Iterator[Schema]:
    if not isinstance(schema, dict):
        yield {}
    elif "$ref" in schema:
        yield from _alternatives(defs[schema["$ref"].rpartition("/")[2]], defs)
    elif branches := schema.get("anyOf") or schema.get("oneOf"):
        for branch in branches:
            yield from _alternatives(branch, defs)
        if "properties" in schema:
            yield schema
    else:
        yield schema


def _is_open(shape: Schema) -> bool:
    """Whether it can have fields that it doesn't list."""
    if any(shape.get(key) for key in ("additionalProperties", "patternProperties", "allOf", "if")):
        return True
    return "properties" not in shape and "object" in shape.get("type", "object")


def _values(shape: Schema) -> list[Any]:
    """All that it can be, where it can be only a few things."""
    if "const" in shape:
        return [shape["const"]]
    if shape.get("type") == "null":
        return [None]
    return [True, False] if shape.get("type") == "boolean" else list(shape.get("enum", ()))


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
