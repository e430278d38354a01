"""Mending the schemas of tools, which providers reject for things that JSON Schema allows.

They want a plain object at the root, and `items` in every array. A mended schema accepts all that the original does,
and the tool's arguments are still validated against the original.
"""

from __future__ import annotations

from typing import Any

Schema = dict[str, Any]

_UNIONS = ("anyOf", "oneOf")
_NOT_AT_ROOT = (*_UNIONS, "allOf", "not", "enum", "const", "$ref")
# The keywords that hold schemas: by name, or as one schema or a list of them.
_HOLD_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_HOLD_UNNAMED = (*_UNIONS, "allOf", "items", "prefixItems", "additionalProperties", "if", "then", "else", "contains")


def mended(schema: Schema) -> Schema:
    """`schema` in a form that every provider takes. The original is left as it is."""
    if schema.get("type") != "object" or "properties" not in schema or any(key in schema for key in _NOT_AT_ROOT):
        properties, required = _members(schema, schema, ())
        kept = {key: value for key, value in schema.items() if key not in (*_NOT_AT_ROOT, "required")}
        schema = {**kept, "type": "object", "properties": properties}
        if required:
            schema["required"] = required
    result: Schema = _with_items(schema)
    return result


def _members(schema: Any, root: Schema, within: tuple[str, ...]) -> tuple[Schema, list[str]]:
    """Every property that an instance of `schema` may have, and those that each instance must have.

    For `anyOf: [{a, b}, {a, c}]` with everything required, that is `a`, `b` and `c`, of which `a` is required.
    """
    if not isinstance(schema, dict):
        return {}, []
    properties, required = dict(schema.get("properties") or {}), list(schema.get("required") or ())
    parts = [_members(part, root, within) for part in schema.get("allOf", ())]
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference not in within:
        parts.append(_members(_target(reference, root), root, (*within, reference)))
    for keyword in _UNIONS:
        if schema.get(keyword):
            parts.append(_either([_members(option, root, within) for option in schema[keyword]]))
    for more_properties, more_required in parts:
        properties |= {name: value for name, value in more_properties.items() if name not in properties}
        required += [name for name in more_required if name not in required]
    return properties, required


def _either(options: list[tuple[Schema, list[str]]]) -> tuple[Schema, list[str]]:
    forms: dict[str, list[Any]] = {}
    for properties, _ in options:
        for name, value in properties.items():
            forms.setdefault(name, []).append(value)
    required = [name for name in options[0][1] if all(name in names for _, names in options)]
    return {name: _any_of(values) for name, values in forms.items()}, required


def _any_of(schemas: list[Any]) -> Any:
    distinct = [schema for position, schema in enumerate(schemas) if schema not in schemas[:position]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _target(reference: str, root: Schema) -> Any:
    found: Any = root
    for key in reference.split("/")[1:]:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _with_items(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_items(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_NAMED and isinstance(value, dict):
            schema[keyword] = {name: _with_items(part) for name, part in value.items()}
        elif keyword in _HOLD_UNNAMED:
            schema[keyword] = _with_items(value)
    kinds = schema.get("type")
    is_array = kinds == "array" or (isinstance(kinds, list) and "array" in kinds)
    if is_array and not isinstance(schema.get("items"), dict):
        if isinstance(schema.get("items"), list):  # a tuple, as JSON Schema wrote it before 2020
            schema["prefixItems"] = schema["items"]
        positions = schema.get("prefixItems") or []
        is_tuple = positions and schema.get("maxItems") == len(positions)
        schema["items"] = _any_of(positions) if is_tuple else {}
    return schema
