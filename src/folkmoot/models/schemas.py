"""Fitting a JSON Schema to the subset that a provider can enforce.

A constraint outside the subset is dropped, which is safe because the reply is validated against the whole schema. A
schema whose very shape is outside it gives None, and is left to the prompt.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from folkmoot.models.tool_schemas import mended

Schema = dict[str, Any]

_EVERYWHERE = {"type", "title", "description", "enum", "required"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


class _Unenforceable(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Subset:
    """The part of JSON Schema that one provider enforces."""

    keywords: frozenset[str] = frozenset()  # the constraints it has beyond those that all have
    closed: bool = True  # an object lists all its keys, and every value has a type
    all_required: bool = False
    recursion: bool = False
    max_depth: int = 50
    max_properties: int = 5000
    max_enum_values: int = 1000
    max_optional: int = 5000
    max_unions: int = 5000

    def fit(self, schema: Schema) -> Schema | None:
        """`schema` less the constraints that this subset lacks, or None if its shape doesn't fit."""
        fitting = _Fitting(self, schema)
        try:
            fitted = fitting.node(schema, ("#",), 0)
        except _Unenforceable:
            return None
        if (
            fitted.get("type") != "object"
            or "anyOf" in fitted
            or fitting.properties > self.max_properties
            or fitting.enum_values > self.max_enum_values
            or fitting.optional > self.max_optional
            or fitting.unions > self.max_unions
        ):
            return None
        return {**fitted, "$defs": fitting.definitions} if fitting.definitions else fitted


_RANGES = frozenset({"minimum", "maximum", "minItems", "maxItems"})
OPENAI = Subset(
    _RANGES | {"exclusiveMinimum", "exclusiveMaximum", "multipleOf"}, all_required=True, recursion=True, max_depth=10
)
ANTHROPIC = Subset(max_optional=24, max_unions=16)
GEMINI = Subset(_RANGES | {"prefixItems"}, closed=False)


def openai_format(schema: Schema) -> Schema:
    """An output schema as both of OpenAI's APIs take it: enforced if it fits their subset, and otherwise advice."""
    strict = OPENAI.fit(schema)
    return {"name": "answer", "schema": strict or mended(schema), "strict": strict is not None}


class _Fitting:
    def __init__(self, subset: Subset, root: Schema) -> None:
        self.subset = subset
        self.root = root
        self.definitions: dict[str, Schema] = {}
        self.properties = self.enum_values = self.optional = self.unions = 0

    def node(self, schema: Any, within: tuple[str, ...], depth: int) -> Schema:
        subset = self.subset
        if not isinstance(schema, dict) or "allOf" in schema or depth > subset.max_depth:
            raise _Unenforceable
        if "$ref" in schema:
            return self.reference(schema["$ref"], within, depth)
        fitted = {key: value for key, value in schema.items() if key in _EVERYWHERE or key in subset.keywords}
        if schema.get("format") in _FORMATS:
            fitted["format"] = schema["format"]
        if "const" in schema:
            fitted["enum"] = [schema["const"]]
        self.enum_values += len(fitted.get("enum", ()))
        if options := schema.get("anyOf") or schema.get("oneOf"):
            self.unions += 1
            fitted["anyOf"] = [self.node(option, within, depth) for option in options]
        elif subset.closed and "type" not in schema:
            raise _Unenforceable
        kinds = schema.get("type", ())
        if "array" in kinds:
            if "prefixItems" in fitted:
                fitted["prefixItems"] = [self.node(item, within, depth + 1) for item in schema["prefixItems"]]
            else:
                fitted["items"] = self.node(schema.get("items", {}), within, depth + 1)
        if "object" in kinds:
            fitted |= self.members(schema, within, depth + 1)
        return fitted

    def members(self, schema: Schema, within: tuple[str, ...], depth: int) -> Schema:
        properties = {name: self.node(value, within, depth) for name, value in schema.get("properties", {}).items()}
        required = list(properties if self.subset.all_required else schema.get("required", ()))
        self.properties += len(properties)
        self.optional += len(properties) - len(required)
        others = schema.get("additionalProperties", "properties" not in schema)
        if others is not False and self.subset.closed:
            raise _Unenforceable  # closing a dict would leave the model only {} to answer with
        others = others if isinstance(others, bool) else self.node(others, within, depth)
        return {"properties": properties, "required": required, "additionalProperties": others}

    def reference(self, target: str, within: tuple[str, ...], depth: int) -> Schema:
        name = target.removeprefix("#/$defs/")
        if target in within:
            if not self.subset.recursion:
                raise _Unenforceable
        elif name not in self.definitions:
            self.definitions[name] = self.node(self.root.get("$defs", {}).get(name), (*within, target), depth)
        return {"$ref": target}
