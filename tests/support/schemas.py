"""The smallest value that fits a JSON Schema, for the keywords that pydantic writes (but for `pattern`)."""

_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def minimal_instance(schema, root=None):
    root = root or schema
    if not isinstance(schema, dict):
        return None
    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        return minimal_instance(target, root)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        # Null where it is allowed, as that is what ends a recursive type.
        return None if {"type": "null"} in options else minimal_instance(options[0], root)
    kind = schema.get("type", "object" if "properties" in schema else "null")
    match kind if isinstance(kind, str) else "null" if "null" in kind else kind[0]:
        case "object":
            fields = schema.get("properties", {})
            return {name: minimal_instance(fields.get(name), root) for name in schema.get("required", ())}
        case "array":
            items = schema.get("prefixItems") or [schema.get("items")] * schema.get("minItems", 0)
            return [minimal_instance(item, root) for item in items]
        case "string":
            return _FORMATS.get(schema.get("format")) or "x" * max(schema.get("minLength", 1), 1)
        case "integer" | "number":
            low = schema.get("minimum", schema.get("exclusiveMinimum", -1) + 1)
            high = schema.get("maximum", schema.get("exclusiveMaximum", low + 1) - 1)
            if "exclusiveMinimum" in schema and high < low and kind == "number":
                return (schema["exclusiveMinimum"] + schema.get("maximum", schema.get("exclusiveMaximum"))) / 2
            return min(low, high)
        case "boolean":
            return False
    return None
