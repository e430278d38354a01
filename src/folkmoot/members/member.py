"""What a chat needs of a member."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from folkmoot.errors import ConfigError
from folkmoot.events import Said
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import View
from folkmoot.messages import Message, encodable
from folkmoot.models import Model
from folkmoot.run.scope import Scope
from folkmoot.values import as_text

# The schema of an agent that has no output type.
TEXT_SCHEMA: dict[str, Any] = {"type": "string"}


class Member(ABC):
    """Someone who can take a turn.

    Attributes:
        name: What the others call it.
        description: What a model is told of it.
        given_description: The same if the user wrote it, and otherwise empty.
        of: What kind of member it is, if it records its turn in a way of its own.
        has_a_say: False for one whose messages are a program's output: they hold no stop word or vote.
    """

    name: str
    description: str
    of = ""
    has_a_say = True

    def __init__(self, name: str, description: str | None, default_description: str = "") -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"A name must be some text, not {name!r}.")
        self.name = encodable(name.strip())
        self.given_description = description or ""
        self.description = description or default_description

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    async def speak(self, turn: Turn, view: View) -> Speech:
        """Take a turn, or carry on with one that was cut off."""

    async def replay(self, turn: Turn, view: View, said: Said) -> Message:
        """The message of a turn that has finished, with its data in its own type. It does no new work."""
        return said.message

    @property
    def models(self) -> Sequence[Model]:
        """Every model that it may call, to be checked before the run spends anything."""
        return ()

    @property
    def schema(self) -> dict[str, Any] | None:
        """The JSON Schema of its messages, where that is known."""
        return None

    def check(self, *, images: bool, documents: bool = False) -> None:  # noqa: B027
        """Refuse what its models can't do."""

    def has_work_in(self, message: Message) -> bool:
        """Whether it must act on `message` before a stop word there counts, as a code runner does on code."""
        return False

    def succeeded(self, scope: Scope) -> bool:
        """Whether such work went well in its finished turn `scope`."""
        return True

    def message_of(self, value: Any) -> Message:
        """A function's or a run's result as this member's message."""
        if isinstance(value, Message):
            return Message(self.name, encodable(value.text), value.data, value.images, documents=value.documents)
        return Message(self.name, as_text(value), None if isinstance(value, str) else value)
