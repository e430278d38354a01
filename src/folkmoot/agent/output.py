"""Typed output: the schema that a model is given, and reading its reply back into the type."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from folkmoot.agent.reading import json_values
from folkmoot.errors import ConfigError
from folkmoot.events import Recorded, Said
from folkmoot.journal.faults import describe
from folkmoot.members.arguments import MOST_ROUNDS, decode_at
from folkmoot.members.turn import Aside
from folkmoot.prompts import agent as wording
from folkmoot.run.scope import Scope
from folkmoot.values import explain

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_MOST_CANDIDATES = 64


def schema_of(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    """Its JSON Schema, without the title that pydantic makes up for each field, which would only cost tokens."""
    from pydantic.json_schema import GenerateJsonSchema

    class Untitled(GenerateJsonSchema):
        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

    return adapter.json_schema(schema_generator=Untitled)


def validate(adapter: TypeAdapter[Any], source: str) -> Any:
    """Whatever a validator raises, the model's JSON is what is wrong. The `ValueError` says how."""
    from pydantic import ValidationError

    for _ in range(MOST_ROUNDS):
        try:
            return adapter.validate_json(source)
        except ValidationError as error:
            problem, paths = explain(error), [one["loc"] for one in error.errors(include_input=False)]
        except Exception as error:
            raise ValueError(describe(error)) from None
        try:
            data = json.loads(source)
        except (ValueError, RecursionError):
            break
        if not decode_at(data, paths):
            break
        source = json.dumps(data)
    raise ValueError(problem)


class Output:
    """Providers want an object at a schema's root, so anything else is wrapped as `{"value": ...}`."""

    def __init__(self, annotation: Any) -> None:
        from pydantic import BaseModel, PydanticUserError, TypeAdapter

        if is_dataclass(type(annotation)) or isinstance(annotation, BaseModel):
            raise ConfigError(f"output takes a type, not an instance. Write output={type(annotation).__name__}.")
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self._schema = schema_of(self._adapter)
        except PydanticUserError:
            raise ConfigError(f"output={annotation!r} is not a type that pydantic can read from JSON.") from None

    def _is_wrapped(self, asides: Sequence[Aside]) -> bool:
        return bool(asides) or self._schema.get("type") != "object"

    def schema(self, asides: Sequence[Aside] = ()) -> dict[str, Any]:
        """JSON mode leaves no room for a closing line, so a chat's asides become fields beside the value."""
        if not self._is_wrapped(asides):
            return self._schema
        value = dict(self._schema)
        definitions = {"$defs": value.pop("$defs")} if "$defs" in value else {}
        fields = {"value": value} | {
            aside.key.lower(): {"type": "string", "enum": list(aside.options), "description": aside.meaning}
            for aside in asides
        }
        return {"type": "object", "properties": fields, "required": list(fields), **definitions}

    def parse(self, text: str, asides: Sequence[Aside] = ()) -> tuple[Any, str, dict[str, str]]:
        """The value, its JSON and the asides. Raises `ValueError` with what to tell the model."""
        problems = []
        for value, beside in islice(self._candidates(text, asides), _MOST_CANDIDATES):
            source = json.dumps(value, ensure_ascii=False)
            try:
                data = validate(self._adapter, source)
            except ValueError as error:
                problems.append(str(error))
            else:
                given = [aside.key for aside in asides if aside.key.lower() in beside]
                return data, source, {key: str(beside[key.lower()]) for key in given}
        raise ValueError(problems[0] if len(problems) > 1 else wording.NO_JSON)

    def settle(self, scope: Scope, data: Any, source: str) -> Any:
        """`data`, or what it was the first time. A default such as a new id or the time would differ on replay."""
        step = scope.at("output")
        if earlier := scope.journal.find(Recorded, step):
            with suppress(ValueError):  # the type has changed since
                return validate(self._adapter, json.dumps(earlier.value))
        with suppress(ValueError):  # a type that doesn't survive the round trip is parsed afresh
            filled = json.loads(self._adapter.dump_json(data, round_trip=True, by_alias=True, warnings=False))
            if filled != json.loads(source) and validate(self._adapter, json.dumps(filled)) == data:
                scope.journal.add(Recorded(step, "output", "", filled))
        return data

    def restore(self, scope: Scope, said: Said) -> Any:
        """The data of the finished turn `scope`: in this type if it fits, or else as the JSON that was recorded."""
        filled = scope.journal.find(Recorded, scope.at("output"))
        try:
            return validate(self._adapter, json.dumps(filled.value) if filled else said.text)
        except ValueError:
            return said.data

    def _candidates(self, text: str, asides: Sequence[Aside]) -> Iterator[tuple[Any, dict[str, Any]]]:
        for value in json_values(text):
            if self._is_wrapped(asides) and isinstance(value, dict) and "value" in value:
                yield value["value"], value
            yield value, value if isinstance(value, dict) else {}
        yield text.strip(), {}  # a bare word, for an enum
