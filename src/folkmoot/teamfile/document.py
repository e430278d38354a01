"""Reading YAML nodes by a schema into plain values, remembering each one's line.

The schema, not YAML's guess, gives a value its type. So `no` and `007` are names where a name belongs, and "8" is a
number where a number does. Keys and choices are read in any letter case, with hyphens or spaces for underscores.
"""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from folkmoot.errors import ConfigError, quoted, suggest
from folkmoot.teamfile.parsing import LOOKALIKE, as_nodes, error_at
from folkmoot.teamfile.schema import PYTHON_NAME, Schema

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WANTED = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "keys with values",
}
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:\w+")
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?(e[-+]?[0-9]{1,2})?")


class _Located(ConfigError):
    pass


@dataclass(slots=True)
class Place:
    """A value, and where it stands. One that was stored with a run has no line, nor `parts`."""

    value: Any
    file: str
    line: int | None = None
    parts: dict[str | int, Place] = field(default_factory=dict)

    def __getitem__(self, key: str | int) -> Place:
        return self.parts.get(key) or Place(self.value[key], self.file)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def items(self) -> list[tuple[str, Place]]:
        return [(key, self[key]) for key in self.value]

    def each(self) -> list[Place]:
        """The entries of a list. One value stands for a list of one."""
        return [self[index] for index in range(len(self.value))] if isinstance(self.value, list) else [self]

    def error(self, problem: str) -> ConfigError:
        return _Located(str(error_at(self.file, self.line, problem)))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this place to any `ConfigError` that has none yet."""
        try:
            yield
        except _Located:
            raise
        except ConfigError as error:
            raise self.error(str(error)) from None


def read(data: bytes, name: str, schema: Schema) -> Place:
    node = as_nodes(data, name)
    return _Reader(name, schema).read(node, schema, "the file", _line(node))


@lru_cache(maxsize=1024)  # every mapping spells out each key that it may have
def spelling(word: str) -> str:
    """The one form of `max_turns`, `Max-Turns`, `maxTurns` and `max turns`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", word).casefold())


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _is_null(node: Node) -> bool:
    return node.tag.endswith(":null")


def _is_unquoted_prose(node: MappingNode, choices: list[Schema]) -> bool:
    """Where text or `{python: ...}` may stand, any other mapping is text that YAML has misread."""
    takes_text_or_python = len(choices) == 2 and list(choices[1].get("properties", ())) == ["python"]
    return takes_text_or_python and not any(spelling(str(key.value)) == "python" for key, _ in node.value)


def _kind(node: Node) -> str:
    return "object" if isinstance(node, MappingNode) else "array" if isinstance(node, SequenceNode) else "string"


@dataclass(slots=True)
class _Reader:
    file: str
    root: Schema
    _flattened: dict[int, tuple[Schema, list[Schema]]] = field(default_factory=dict)  # by id, and so kept alive

    def read(self, node: Node, schema: Schema, label: str, line: int) -> Place:
        place = Place(None, self.file, line)
        if not _STANDARD_TAG.fullmatch(node.tag):
            raise place.error(f'YAML tags such as "{node.tag}" are not read here. If it is text, put it in quotes.')
        if id(schema) not in self._flattened:
            self._flattened[id(schema)] = schema, list(self._choices(schema))
        choices = self._flattened[id(schema)][1]
        if isinstance(node, MappingNode) and _is_unquoted_prose(node, choices):
            choices = choices[:1]
        if isinstance(node, MappingNode) and (fitting := _of_type(choices, "object")):
            self._mapping(place, self._entries(node), fitting, label)
        elif isinstance(node, SequenceNode) and (fitting := _of_type(choices, "array")):
            self._list(place, node, fitting[0], label)
        elif isinstance(node, ScalarNode) and (fitting := _of_type(choices, "string", "integer", "number", "boolean")):
            place.value = _scalar(place, node, fitting, label, _example(choices))
        elif isinstance(node, ScalarNode) and _is_bare(node, choices):
            place.value = {}
        else:
            wanted = " or ".join(dict.fromkeys(_WANTED[choice["type"]] for choice in choices))
            is_prose = wanted == "text" and isinstance(node, MappingNode)
            advice = ' Put quotes around text that holds ": " or starts with "{".' if is_prose else ""
            given = f'"{node.value[:40]}"' if isinstance(node, ScalarNode) and node.value else _WANTED[_kind(node)]
            raise place.error(f"Expected {wanted} for {label}, not {given}.{advice}{_example(choices)}")
        return place

    def _choices(self, schema: Schema) -> Iterator[Schema]:
        if "$ref" in schema:
            yield from self._choices(self.root["definitions"][schema["$ref"].rpartition("/")[2]])
        elif "anyOf" in schema:
            for choice in schema["anyOf"]:
                yield from self._choices(choice)
        else:
            yield schema

    def _list(self, place: Place, node: SequenceNode, schema: Schema, label: str) -> None:
        least, most = schema.get("minItems", 0), schema.get("maxItems", math.inf)
        if not least <= len(node.value) <= most:
            raise place.error(f"Expected {least}{'' if least == most else ' or more'} entries in {label}.")
        for index, item in enumerate(node.value):
            place.parts[index] = self.read(item, schema.get("items", {}), f"an entry of {label}", _line(item))
        place.value = [part.value for part in place.parts.values()]

    def _entries(self, node: MappingNode) -> list[tuple[Node, Node]]:
        """Its own entries, and those merged in by `<<` that it doesn't override."""
        entries, merged = list[tuple[Node, Node]](), list[Node]()
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise error_at(
                    self.file, _line(key), 'A key must be text. Put quotes around text that starts with "{".'
                )
            if not key.style and key.value[:1].isspace():  # it looks indented, and isn't
                raise error_at(self.file, _line(key), LOOKALIKE)
            if key.tag.endswith(":merge"):
                merged += value.value if isinstance(value, SequenceNode) else [value]
            else:
                entries.append((key, value))
        taken = {spelling(key.value) for key, _ in entries}
        for other in merged:
            if not isinstance(other, MappingNode):
                raise error_at(self.file, _line(other), "<< merges only keys with values, as in <<: *defaults.")
            new = [(key, value) for key, value in self._entries(other) if spelling(key.value) not in taken]
            taken.update(spelling(key.value) for key, _ in new)
            entries += new
        return entries

    def _mapping(self, place: Place, entries: list[tuple[Node, Node]], choices: list[Schema], label: str) -> None:
        given = {spelling(key.value) for key, _ in entries}
        meant = [one for one in choices if given.issuperset(map(spelling, one.get("required", ())))]
        schema = meant[0] if meant else choices[-1]
        known = {spelling(name): name for one in (schema, *choices) for name in one.get("properties", ())}
        lines: dict[str, int] = {}
        for key, value in entries:
            name, here = key.value, Place(None, self.file, _line(key))
            if "properties" not in schema:
                inner = schema.get("additionalProperties", {})
            elif not (name := known.get(spelling(name), "")):
                raise here.error(
                    f'"{key.value[:40]}" is not a key of {label}. {suggest(key.value[:40], known.values())}'
                )
            elif name in schema["properties"]:
                inner = schema["properties"][name]
            elif meant:
                raise here.error(f'"{name}" doesn\'t go with {_beside(schema)}')
            else:
                continue
            if name in lines:
                raise here.error(f'"{name}" is a duplicate key: line {lines[name]} has it too. Keep one.')
            lines[name] = _line(key)
            # A key with nothing after it is as good as absent, unless it says what is meant or is a limit left blank.
            if not (
                _is_null(value) and inner and name not in schema.get("required", ()) and _may_be_blank(value, inner)
            ):
                place.parts[name] = self.read(value, inner, f'"{name}"', _line(key))
        if not meant:
            missing = ([name for name in one["required"] if spelling(name) not in given] for one in choices)
            needed = ["name"] if "name" in schema["required"] else [names[0] for names in missing]
            raise place.error(f"Expected {'the key' if len(needed) == 1 else 'one of'} {quoted(needed)} in {label}.")
        place.value = {name: part.value for name, part in place.parts.items()}


def _may_be_blank(node: Node, schema: Schema) -> bool:
    """`null` is no value, except where it could be text, such as a member's name."""
    is_number = schema.get("type") in ("integer", "number")
    return bool(node.value) if is_number else not node.value or schema.get("type") != "string"


def _beside(schema: Schema) -> str:
    deciding = schema["required"][-1]
    combine = ' To combine conditions, list them under "any" or "all".' if "by" in schema["properties"] else ""
    subject = "an agent" if deciding == "name" else f'"{deciding}"'
    return f"{subject}, whose keys are {quoted(schema['properties'])}.{combine}"


def _example(choices: list[Schema]) -> str:
    plainest_first = sorted(choices, key=lambda choice: "required" in choice)
    key = next((key for choice in plainest_first for key in choice.get("properties", ())), None)
    return f" Write keys as in {{{key}: ...}}." if key else ""


def _of_type(choices: list[Schema], *types: str) -> list[Schema]:
    return [choice for choice in choices if choice.get("type", types[0]) in types]


def _is_bare(node: ScalarNode, choices: list[Schema]) -> bool:
    """Whether it asks for a mapping's defaults, as `stalled:` and `stalled: true` do."""
    is_optional = all("properties" in choice and "required" not in choice for choice in choices)
    return is_optional and (_is_null(node) or _FLAGS.get(node.value.casefold(), False))


def _scalar(place: Place, node: ScalarNode, choices: list[Schema], label: str, example: str) -> Any:
    text: str = node.value
    kind = choices[0].get("type")
    if kind is None:  # any JSON value, where only JSON's own words are not text
        if not node.style and (_is_null(node) or _JSON_SCALAR.fullmatch(text.lower())):
            return None if _is_null(node) else json.loads(text.lower())
        return text
    if any(choice.get("pattern") == PYTHON_NAME for choice in choices) and re.match(PYTHON_NAME, text):
        return text
    if kind == "boolean":
        if (flag := _FLAGS.get(text.strip().casefold())) is None:
            raise place.error(f'Expected true or false for {label}, not "{text[:40]}".')
        return flag
    if kind != "string":
        return _number(place, text, choices[0], label)
    options = {spelling(option): option for choice in choices for option in choice.get("enum", ())}
    if options and spelling(text) in options:
        return options[spelling(text)]
    if any("enum" not in choice and re.match(choice.get("pattern", ""), text) for choice in choices):
        return text
    if options:
        raise place.error(f'"{text[:40]}" is not a choice for {label}. {suggest(text[:40], options.values())}{example}')
    assert choices[0]["pattern"] == PYTHON_NAME
    raise place.error(f'Expected file.py:name for {label}, not "{text[:40]}".{example}')


def _number(place: Place, text: str, schema: Schema, label: str) -> float:
    number, is_count = math.nan, schema["type"] == "integer"
    if is_count and re.fullmatch(r"\s*[1-9]\d{0,2}(,\d{3})+\s*", text):
        text = text.replace(",", "")
    with suppress(ValueError):
        number = float(text)
    if is_count and re.fullmatch(r"\s*\d+\.\d{3}\s*", text):  # five, or five thousand
        number = math.nan
    if not schema["minimum"] <= number < math.inf or (is_count and not number.is_integer()):
        form = "with no separators or unit" if is_count else "such as 0.5"
        wanted = f"{_WANTED[schema['type']]} from {schema['minimum']} up, {form},"
        raise place.error(f'Expected {wanted} for {label}, not "{text[:40]}".')
    return int(number) if is_count else number
