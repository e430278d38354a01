"""A JSON Schema as an agent's output type. Its replies are plain JSON values that passed the schema."""

from __future__ import annotations

from itertools import count
from typing import Annotated, Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from pydantic import AfterValidator, WithJsonSchema
from pydantic_core import PydanticCustomError

from folkmoot.errors import suggest
from folkmoot.teamfile.document import Place
from folkmoot.teamfile.parsing import MAX_NESTING

_MOST_PARTS = 20_000
_ANNOTATIONS = ("$schema", "$id", "$defs", "$comment", "definitions", "title", "description", "default", "examples")
_KEYWORDS = (*Draft202012Validator.VALIDATORS, *_ANNOTATIONS, "then", "else", "deprecated", "readOnly")


def output_type(place: Place) -> Any:
    _check_keywords(place)
    schema = _inlined(place)
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        where = "/".join(map(str, error.path))
        raise place.error(f'This output is not a valid JSON Schema at "{where}": {error.message}.') from None
    validator = Draft202012Validator(schema)

    def check(value: Any) -> Any:
        if error := best_match(validator.iter_errors(value)):
            raise PydanticCustomError("schema", "{problem}", {"problem": f"{error.json_path}: {error.message[:300]}"})
        return value

    return Annotated[Any, AfterValidator(check), WithJsonSchema(schema)]


def _check_keywords(place: Place) -> None:
    """JSON Schema ignores a keyword that it doesn't know, so a misspelt one would let any reply through."""
    for key, inner in place.items() if isinstance(place.value, dict) else ():
        if key not in _KEYWORDS and not key.startswith("x-"):
            raise inner.error(f'"{key}" is not a keyword of JSON Schema; fields go under "properties". ' + _hint(key))
        if key in ("properties", "$defs", "definitions") and isinstance(inner.value, dict):
            for _, one in inner.items():
                _check_keywords(one)
        elif key in ("items", "anyOf", "oneOf", "allOf", "additionalProperties"):
            for one in inner.each():
                _check_keywords(one)


def _hint(key: str) -> str:
    return hint if (hint := suggest(key, _KEYWORDS)).endswith("?") else "Start with type: object."


def _inlined(place: Place) -> dict[str, Any]:
    """The schema with each `$ref` written out. Pydantic can't carry one, and the validator would fetch a remote one."""
    parts = count()
    definitions = {
        f"#/{section}/{name}": definition
        for section in ("$defs", "definitions")
        if isinstance(place.value.get(section), dict)
        for name, definition in place.value[section].items()
    }

    def inline(value: Any, depth: int) -> Any:
        if depth > MAX_NESTING or next(parts) > _MOST_PARTS:
            raise place.error("This output is recursive or too large. Name a Python type instead, as file.py:Type.")
        if isinstance(value, list):
            return [inline(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        for key in ("$ref", "$dynamicRef"):
            if isinstance(reference := value.get(key), str):
                if not isinstance(definitions.get(reference), dict):
                    raise place.error(f'"{reference}" is not one of this output\'s own $defs. Define it there.')
                return inline(definitions[reference] | {k: v for k, v in value.items() if k != key}, depth + 1)
        return {key: inline(item, depth + 1) for key, item in value.items()}

    unneeded = ("$defs", "definitions", "$schema", "$id")
    schema: dict[str, Any] = inline({key: value for key, value in place.value.items() if key not in unneeded}, 0)
    return schema
