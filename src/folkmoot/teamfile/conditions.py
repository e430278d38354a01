"""A team file's rules of order: transitions, the tests on their edges, and stop conditions."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from folkmoot import stop
from folkmoot.agent.agent import Agent
from folkmoot.agent.reading import find_word
from folkmoot.chat.rules import Condition
from folkmoot.chat.transitions import Predicate
from folkmoot.errors import quoted, suggest
from folkmoot.members.human import Human
from folkmoot.members.labels import fold
from folkmoot.members.member import Member
from folkmoot.messages import Message
from folkmoot.teamfile.document import Place
from folkmoot.teamfile.fields import check_field, schemas_of
from folkmoot.teamfile.python import load_object, names_python
from folkmoot.values import name_of, plain


def _named(words: str, test: Predicate) -> Predicate:
    """A test's name is what `folkmoot check` draws on its edge."""
    test.__name__ = words
    return test


def _output_of(member: Member) -> Any:
    return member.output if isinstance(member, Agent) else str if isinstance(member, Human) else Any


class Rules:
    """Reads the settings of one chat that name its members."""

    def __init__(self, members: Sequence[Member], folder: Path) -> None:
        self._members = {fold(member.name): member.name for member in members}
        self._outputs = {member.name: _output_of(member) for member in members}
        self._schemas = cache(lambda name: schemas_of(self._outputs[name]))
        self._folder = folder

    def member(self, place: Place, name: str | None = None) -> str:
        name = place.value if name is None else name
        if fold(name) not in self._members:
            raise place.error(f'"{name}" is not a member. {suggest(name, self._members.values())}')
        return self._members[fold(name)]

    def function(self, place: Place) -> Callable[..., Any]:
        with place.blamed():
            function: Callable[..., Any] = load_object(place.value, self._folder)
        if not callable(function):
            raise place.error(f"{place.value} is not a function.")
        return function

    def edges(self, place: Place) -> dict[str, dict[str, Predicate | None]]:
        edges: dict[str, dict[str, Predicate | None]] = {}
        for source, targets in place.items():
            if (name := self.member(targets, source)) in edges:
                raise targets.error(f'"{source}" is a duplicate key, in another spelling. Keep one.')
            if isinstance(targets.value, dict):
                edges[name] = {self.member(test, target): self._test(test, name) for target, test in targets.items()}
            else:
                edges[name] = {self.member(target): None for target in targets.each()}
        return edges

    def _test(self, place: Place, speaker: str) -> Predicate | None:
        if "says" in place:
            if not (word := place.value["says"].strip()):
                raise place.error('"says" needs a word.')
            return _named(f"says {word}", lambda message: any(find_word(message.text, word)))
        if "field" in place:
            return self._field_test(place, [speaker])
        if "when" in place:
            return self.function(place["when"])
        if "not" in place:
            inner = self._test(place["not"], speaker) or _named("always", lambda _: True)
            return _named(f"not {name_of(inner)}", lambda message: not inner(message))
        return None

    def until(self, place: Place) -> Condition:
        if isinstance(place.value, list):
            return _combined(operator.or_, [self.until(one) for one in place.each()])
        if "any" in place:
            return self.until(place["any"])
        if "all" in place:
            return _combined(operator.and_, [self.until(one) for one in place["all"].each()])
        with place.blamed():
            return self._condition(place)

    def _condition(self, place: Place) -> Condition:
        given = {place.value: {}} if isinstance(place.value, str) else place.value
        by = self.member(place["by"]) if "by" in place else None
        if "says" in given:
            return stop.says(given["says"], by)
        if "when" in given:
            return stop.when(self.function(place["when"]))
        if "replies" in given:
            return stop.replies()
        if "stalled" in given:
            return stop.stalled(**given["stalled"])
        if "consensus" in given:
            options = dict(given["consensus"])
            if names_python(options.get("key", "")):
                options["key"] = self.function(place["consensus"]["key"])
            return stop.consensus(**options)
        test = self._field_test(place, [by] if by else list(self._members.values()))

        async def field(messages: list[Message]) -> bool:
            return by in (None, messages[-1].speaker) and bool(test(messages[-1]))

        return stop.when(field)

    def _field_test(self, place: Place, speakers: list[str]) -> Predicate:
        if all(self._outputs[name] is str for name in speakers):
            have = "has" if len(speakers) == 1 else "have"
            raise place.error(f"A field is read from a typed reply, but {quoted(speakers)} {have} no output. Add one.")
        check_field(place, (schema for name in speakers for schema in self._schemas(name)))
        path, wanted = place.value["field"], place.value.get("equals")

        def passes(message: Message) -> bool:
            value = plain(message.data)
            for name in path.split("."):
                if not isinstance(value, dict) or name not in value:
                    return False
                value = value[name]
            return bool(value == wanted if "equals" in place else value)

        return _named(f"{path} = {json.dumps(wanted, ensure_ascii=False)}" if "equals" in place else path, passes)


def _combined(join: Callable[[Condition, Condition], Condition], conditions: list[Condition]) -> Condition:
    """By halves, so that a long list doesn't make a deep tree."""
    if not (half := len(conditions) // 2):
        return conditions[0]
    return join(_combined(join, conditions[:half]), _combined(join, conditions[half:]))
