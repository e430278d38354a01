"""A function as a member."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from folkmoot.errors import ConfigError
from folkmoot.events import Recorded, Said
from folkmoot.members.member import Member
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import View
from folkmoot.messages import Message
from folkmoot.run.scope import Scope
from folkmoot.values import Returns, fingerprint, name_of


class FunctionMember(Member):
    """A function of the messages. What it returns is journaled, so it runs once a turn however often a run resumes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(name_of(function), (inspect.getdoc(function) or "").partition("\n\n")[0])
        try:
            inspect.signature(function).bind([])
        except TypeError:
            raise ConfigError(f"As a member, {self.name} must take one argument: the list of messages.") from None
        self._function = function
        self._returns = Returns(function)
        self._returns.check()

    async def speak(self, turn: Turn, view: View) -> Speech:
        async def compute(scope: Scope) -> Any:
            return self._returns.dump(await scope.call(self._function, list(turn.messages)))

        given = fingerprint(len(turn.messages), turn.messages[-1].text)
        return Speech(self.message_of(self._returns.load(await turn.scope.child().recorded(self.name, given, compute))))

    async def replay(self, turn: Turn, view: View, said: Said) -> Message:
        returned = turn.scope.journal.find(Recorded, turn.scope.at(0))
        if returned and said.data is not None:
            with suppress(ValueError):  # its return type has changed, so the data stays plain JSON
                return replace(said.message, data=self.message_of(self._returns.load(returned.value)).data)
        return said.message
