"""The speaker policies by name, and the simple ones themselves."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from random import choice as any_of
from typing import Any

from folkmoot.chat.handoff import Handoff
from folkmoot.chat.rules import Speaker
from folkmoot.chat.selector import Auto, Nominate
from folkmoot.chat.state import ChatState, Pick
from folkmoot.chat.supervisor import Supervisor
from folkmoot.chat.transitions import member_name
from folkmoot.errors import ConfigError, RunFailed, quoted, suggest
from folkmoot.events import Recorded
from folkmoot.gates.question import ask
from folkmoot.members.labels import fold
from folkmoot.models.base import Model, as_model
from folkmoot.result import Question, Stop
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint, name_of


class _RoundRobin(Speaker):
    opens_in_order = True

    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick]:
        return [Pick(state.next_in_order(candidates), "in order")]


class _Random(Speaker):
    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick]:
        return [Pick(any_of(candidates), "at random")]


class _Manual(Speaker):
    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick]:
        question = Question(scope.step, "speaker", state.group.name, "Who speaks next?", tuple(candidates))
        return [Pick(await ask(scope, question), "chosen by a person")]


class _Function(Speaker):
    """`f(messages)` or `f(messages, candidates)` gives a member or its name, or None to end the chat."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._name = function, name_of(function)
        parameters = inspect.signature(function).parameters.values()
        self._arity = sum(1 for one in parameters if one.default is one.empty or one.name == "candidates")
        if self._arity not in (1, 2):
            raise ConfigError(f"As a speaker, {self._name} must take (messages) or (messages, candidates).")

    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick] | Stop:
        async def compute(scope: Scope) -> str | None:
            chosen = await scope.call(self._function, *[list(state.messages), list(candidates)][: self._arity])
            name = None if chosen is None else member_name(chosen, state.group.members, f"The speaker {self._name}")
            if name is not None and name not in candidates:
                raise RunFailed(f'{self._name} chose "{name}", but the transitions allow only {quoted(candidates)}.')
            return name

        choice, given = scope.child(), fingerprint(candidates)
        earlier = scope.journal.find(Recorded, choice.step)
        if earlier and earlier.fingerprint != given:
            scope.run.changed(choice.step, f"the choice of {self._name}", "candidates")
            choice = scope.labelled(f"among{given}")
        name = await choice.recorded("speaker", given, compute)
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


_BY_NAME: dict[str, Speaker | Callable[[], Speaker]] = {
    "auto": auto,
    "handoff": handoff,
    "manual": manual,
    "nominate": nominate,
    "random": random,
    "round_robin": round_robin,
    "supervisor": supervisor,
}


def as_speaker(given: str | Speaker | Callable[..., Any]) -> Speaker:
    """What was given as `speaker=`, as a policy."""
    if isinstance(given, str):
        name = fold(given).replace(" ", "_")
        if name not in _BY_NAME:
            raise ConfigError(f'"{given}" is not a way to choose speakers. {suggest(name, _BY_NAME)}')
        given = _BY_NAME[name]
    if given is auto or given is supervisor:
        return given()
    if isinstance(given, Speaker):
        return given
    if not callable(given):
        raise ConfigError(f'speaker takes a name such as "auto", or a function of the messages, not {given!r}.')
    return _Function(given)
