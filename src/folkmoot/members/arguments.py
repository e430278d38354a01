"""Arguments that a model wrote as a string of JSON where the value itself belongs, as in `{"town": "{\\"id\\": 7}"}`.

Such a string is decoded only where it doesn't fit as it is, so text that happens to be JSON stays text.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

# Each round decodes one more level of strings within strings.
MOST_ROUNDS = 4


def decode_at(data: Any, paths: Iterable[Sequence[str | int]]) -> bool:
    """Replace, in `data`, each string at one of `paths` by the object, list or null that it spells. True if any was.

    A step that leads nowhere is passed over, as pydantic's paths also name the members of a union.
    """
    has_changed = False
    for path in list(paths):
        holder, key, value = None, None, data
        for step in path:
            is_key = isinstance(value, dict) and step in value
            if is_key or (isinstance(value, list) and isinstance(step, int) and step < len(value)):
                holder, key, value = value, step, value[step]
        if holder is not None and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                decoded = json.loads(value)
                if isinstance(decoded, dict | list | None):
                    holder[key], has_changed = decoded, True
    return has_changed


def fitted_to_schema(arguments: dict[str, Any], schema: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """`arguments`, decoded if that makes them fit a JSON Schema, and otherwise as they are, with what is wrong."""
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    # With a registry of its own, it fetches nothing that a `$ref` names.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    decoded = deepcopy(arguments)
    for _ in range(MOST_ROUNDS):
        try:
            errors = list(validator.iter_errors(decoded))
        except Exception as error:  # such as a reference that leads nowhere, or a pattern that Python lacks
            return arguments, [f"the tool's own schema can't be checked: {error}"]
        if not errors:
            return decoded, []
        if not decode_at(decoded, _paths(errors)):
            break
    return arguments, [f"{error.json_path}: {error.message[:200]}" for error in errors[:10]]


def _paths(errors: Iterable[Any]) -> Iterator[Sequence[str | int]]:
    for error in errors:
        yield error.absolute_path
        yield from _paths(error.context)
