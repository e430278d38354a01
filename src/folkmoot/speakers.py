"""Ways to choose who speaks next. Each name also works as a string, and transitions bind them all."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from random import choice
from typing import Any

from folkmoot.chat.floor import Floor
from folkmoot.chat.names import fold
from folkmoot.chat.rules import Pick, Speaker
from folkmoot.chat.selector import Auto, Handoff, Nominate
from folkmoot.chat.supervisor import Supervisor
from folkmoot.chat.transitions import member_name
from folkmoot.errors import ConfigError, RunFailed, quoted, suggest
from folkmoot.gates.question import ask
from folkmoot.models.base import Model, as_model
from folkmoot.result import Question, Stop
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint, name_of

__all__ = ["auto", "handoff", "manual", "nominate", "random", "round_robin", "supervisor"]


class _RoundRobin(Speaker):
    opens_in_order = True

    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick]:
        return [Pick(floor.next_in_order(candidates), "in order")]


class _Random(Speaker):
    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick]:
        return [Pick(choice(candidates), "at random")]


class _Manual(Speaker):
    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick]:
        question = Question(scope.step, "speaker", floor.chat.name, "Who speaks next?", tuple(candidates))
        return [Pick(await ask(scope, question), "chosen by a person")]


class _Function(Speaker):
    """`f(messages)` or `f(messages, candidates)` gives a member or its name, or None to end the chat."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._name = function, name_of(function)
        parameters = inspect.signature(function).parameters.values()
        self._arity = sum(1 for one in parameters if one.default is one.empty or one.name == "candidates")
        if self._arity not in (1, 2):
            raise ConfigError(f"As a speaker, {self._name} must take (messages) or (messages, candidates).")

    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick] | Stop:
        async def compute(scope: Scope) -> str | None:
            chosen = await scope.call(self._function, *[list(floor.messages), list(candidates)][: self._arity])
            name = None if chosen is None else member_name(chosen, floor.chat.members, f"The speaker {self._name}")
            if name is not None and name not in candidates:
                raise RunFailed(f'{self._name} chose "{name}", but the transitions allow only {quoted(candidates)}.')
            return name

        name = await scope.child().recorded("speaker", fingerprint(candidates), compute)
        return Stop("done", self._name) if name is None else [Pick(name, f"chosen by {self._name}")]


round_robin: Speaker = _RoundRobin()
"""The next candidate in member order."""

random: Speaker = _Random()
"""Any candidate."""

manual: Speaker = _Manual()
"""A person chooses."""

nominate: Speaker = Nominate()
"""The member who has just spoken chooses, in a closing line, at no extra call."""

handoff: Speaker = Handoff()
"""A member keeps the floor until it passes it on with a tool call."""


def auto(model: Model | str | None = None) -> Speaker:
    """A model chooses: the first agent's, unless one is given."""
    return Auto(None if model is None else as_model(model))


def supervisor(model: Model | str | None = None) -> Speaker:
    """A model plans, assigns work, checks progress and writes the answer: the first agent's, unless one is given."""
    return Supervisor(None if model is None else as_model(model))


def as_speaker(given: str | Speaker | Callable[..., Any]) -> Speaker:
    if isinstance(given, str):
        if (name := fold(given).replace(" ", "_")) not in __all__:
            raise ConfigError(f'"{given}" is not a way to choose speakers. {suggest(name, __all__)}')
        given = globals()[name]
    if given is auto or given is supervisor:
        return given()
    if isinstance(given, Speaker):
        return given
    if not callable(given):
        raise ConfigError(f'speaker takes a name such as "auto", or a function of the messages, not {given!r}.')
    return _Function(given)
