"""A tool's parameters: what the model is told of them, and checking what it gives.

They come from the function's signature or, for a tool that is built at run time, from a JSON Schema.
"""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

from folkmoot.agent.output import schema_of, validate
from folkmoot.errors import ConfigError
from folkmoot.members.arguments import fitted_to_schema

if TYPE_CHECKING:
    from docstring_parser import DocstringParam
    from pydantic import TypeAdapter

_ARGUMENTS_HEADING = re.compile(r"(Keyword |Other )?(Args|Arguments|Parameters|Params):?", re.IGNORECASE)


class SignatureParameters:
    """Those of `signature`, which has only the parameters that the model fills in."""

    def __init__(self, tool: str, signature: inspect.Signature, hints: Mapping[str, Any]) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        # Pydantic validates a call by making it, so give it a stand-in that takes the model's parameters.
        def collect(**arguments: Any) -> dict[str, Any]:
            return arguments

        own = signature.parameters.values()
        for one in own:
            if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
                raise ConfigError(
                    f"The tool {tool} takes {one}, which a model can't fill in. Name each parameter, or give a schema."
                )
        collect.__signature__ = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in own])  # type: ignore[attr-defined]
        collect.__annotations__ = {one.name: hints.get(one.name, Any) for one in own}
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(collect)  # type: ignore[arg-type]
            self.schema = schema_of(self._adapter)
        except PydanticUserError:
            raise ConfigError(
                f"The tool {tool} has a parameter that a model can't give as JSON. "
                "To hand it an object of your own, take a Context parameter and run with deps=."
            ) from None
        for name, described in self.schema["properties"].items():
            for note in _notes_in(hints.get(name)):
                _describe(described, note)

    def read(self, arguments: str) -> dict[str, Any]:
        """The model's arguments as the types that the function takes. A `ValueError` says what is wrong with them."""
        return dict(validate(self._adapter, arguments))


class SchemaParameters:
    """Those of a JSON Schema. The function gets the arguments by name, as JSON values.

    `withheld` names those of its parameters that the model may not set, such as its `Context`.
    """

    def __init__(self, tool: str, signature: inspect.Signature, schema: Mapping[str, Any], withheld: set[str]) -> None:
        from jsonschema import Draft202012Validator, SchemaError
        from jsonschema.validators import validator_for

        try:
            self.schema: dict[str, Any] = json.loads(json.dumps(dict(schema), allow_nan=False))
            validator_for(self.schema, Draft202012Validator).check_schema(self.schema)
        except (SchemaError, TypeError, ValueError) as error:
            problem = f"{error.json_path}: {error.message}" if isinstance(error, SchemaError) else error
            raise ConfigError(f"The schema of the tool {tool} is no JSON Schema: {problem}.") from None
        if self.schema.setdefault("type", "object") != "object":
            raise ConfigError(f"The schema of the tool {tool} must be an object's, with a property for each argument.")
        self._signature, self._withheld, self._given = signature, withheld, deepcopy(self.schema)
        try:
            self._check_names(self.schema.setdefault("properties", {}))
        except ValueError as problem:
            raise ConfigError(f"The tool {tool} doesn't fit its schema: {problem}. Have it take **arguments.") from None

    def read(self, arguments: str) -> dict[str, Any]:
        """The model's arguments. A `ValueError` says what is wrong with them."""
        fitted, problems = fitted_to_schema(json.loads(arguments), self._given)
        if problems:
            raise ValueError("; ".join(problems))
        self._check_names(fitted)
        return fitted

    def _check_names(self, arguments: Mapping[str, Any]) -> None:
        try:
            self._signature.bind(**arguments)
        except TypeError as error:
            raise ValueError(str(error)) from None
        for name in self._withheld & arguments.keys():
            raise ValueError(f"got an unexpected keyword argument {name!r}")


def _notes_in(hint: Any) -> Iterator[str]:
    """The texts in `Annotated[int, "Nights to stay"]`, and in `Annotated[int, Doc("...")]`."""
    if get_origin(hint) is Annotated:
        for note in hint.__metadata__:
            text = getattr(note, "documentation", note)
            if isinstance(text, str):
                yield inspect.cleandoc(text)
    if get_origin(hint) in (Annotated, Union, UnionType):
        for inner in get_args(hint):
            yield from _notes_in(inner)


def _describe(schema: dict[str, Any], text: str) -> None:
    earlier = schema.get("description", "")
    if text not in earlier:
        schema["description"] = f"{earlier}\n{text}".strip()


def read_docstring(docstring: str, schema: dict[str, Any]) -> str:
    """Move what a docstring says of each parameter into `schema`, and return all the rest of it."""
    from docstring_parser import parse

    parsed = parse(docstring)
    moved = [one for one in parsed.params if one.description and one.arg_name in schema["properties"]]
    for parameter in moved:
        _describe(schema["properties"][parameter.arg_name], parameter.description or "")
    if not moved:
        return docstring.strip()
    opening = (parsed.description or "").splitlines()
    kept: list[str] = []
    follows_heading = False
    for line in docstring.splitlines():
        text = line.strip()
        is_heading = _ARGUMENTS_HEADING.fullmatch(text) is not None
        is_underline = follows_heading and set(text) == {"-"}
        is_moved = text and line not in opening and any(_is_about(parameter, text) for parameter in moved)
        if not (is_heading or is_underline or is_moved):
            kept.append(line)
        follows_heading = is_heading
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip()


def _is_about(parameter: DocstringParam, line: str) -> bool:
    """Whether the line says only what `parameter` holds, in Google's, NumPy's or Sphinx's style."""
    first, *rest = [part.strip() for part in (parameter.description or "").splitlines()]
    name = re.escape(parameter.arg_name)
    label = rf"(:param [^:]*)?{name}( \(.*\))? ?:\s*"
    only_type = rf"{name}( : .*)?|:type {name}:.*"
    return line in (first, *rest) or re.fullmatch(rf"{label}({re.escape(first)})?|{only_type}", line) is not None
