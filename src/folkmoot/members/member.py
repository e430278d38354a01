"""What a chat needs of a member, and the two simplest members: a person and a function."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from folkmoot.errors import ConfigError
from folkmoot.gates.question import ask
from folkmoot.messages import Message, encodable
from folkmoot.result import Question
from folkmoot.run.scope import Scope
from folkmoot.values import Returns, as_text, fingerprint, name_of

if TYPE_CHECKING:
    from folkmoot.agent.tools import Tool
    from folkmoot.models import Model


@dataclass(frozen=True, slots=True)
class Aside:
    """Something that a member tells the chat beside its message, in a closing line `KEY: option`."""

    key: str
    meaning: str
    options: tuple[str, ...]


@dataclass(slots=True)
class Turn:
    """What a member is given. `messages[task]` is the task, and any before it are history.

    The chat adds a `role` and `notes` to the instructions, a `cue` after the messages, `tools` and `asides`. The turn's
    tool calls that succeeded are left in `calls`, on a replay too.
    """

    scope: Scope
    member: Member
    messages: Sequence[Message]
    task: int
    in_group: bool = True
    role: str = ""
    notes: list[str] = field(default_factory=list)
    cue: str = ""
    tools: list[Tool] = field(default_factory=list)
    asides: list[Aside] = field(default_factory=list)
    calls: list[tuple[Tool, str]] = field(default_factory=list)
    heard: dict[str, str] = field(default_factory=dict)  # the asides that it gave
    reply: str = ""  # an agent's whole final text, of which a typed message keeps only the JSON


Seat = Callable[[Turn], Awaitable[Message]]


class Member(ABC):
    name: str
    description: str
    has_a_say = True  # false for one whose messages are a program's output: they hold no stop word or vote

    def __init__(self, name: str, description: str | None) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"A name must be some text, not {name!r}.")
        self.name = encodable(name.strip())
        self.description = description or ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    def seat(self) -> Seat:
        """What takes this member's turns in one run. Any state lives there, so that a member serves many at once."""

    @property
    def models(self) -> Sequence[Model]:
        """Every model that it may call, to be checked before the run spends anything."""
        return ()

    @property
    def schema(self) -> dict[str, Any] | None:
        """The JSON Schema of its messages, where that is known."""
        return None

    def check(self, *, images: bool) -> None:  # noqa: B027
        """Refuse what its models can't do."""

    def has_work_in(self, message: Message) -> bool:
        """Whether it must act on `message` before a stop word there counts, as a code runner does on code."""
        return False

    def succeeded(self, message: Message) -> bool:
        """Whether `message`, its own, reports that such work went well."""
        return True


class Human(Member):
    """A person. At a terminal the run asks them; anywhere else it pauses until they answer."""

    def __init__(self, name: str, *, description: str | None = None) -> None:
        super().__init__(name, description or "A person.")

    def seat(self) -> Seat:
        async def speak(turn: Turn) -> Message:
            last = turn.messages[-1]
            prompt = "\n".join(filter(None, [f"{last.speaker}: {last.text}", turn.cue, *map(aside_note, turn.asides)]))
            question = Question(turn.scope.at("message"), "message", self.name, prompt)
            return Message(self.name, await ask(turn.scope, question))

        return speak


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
        self._returns.adapter  # noqa: B018

    def seat(self) -> Seat:
        async def speak(turn: Turn) -> Message:
            async def compute(scope: Scope) -> Any:
                return self._returns.dump(await scope.call(self._function, list(turn.messages)))

            mark = fingerprint(len(turn.messages), turn.messages[-1].text)
            value = self._returns.load(await turn.scope.child().recorded(self.name, mark, compute))
            if isinstance(value, Message):
                return Message(self.name, encodable(value.text), value.data, value.images)
            return Message(self.name, as_text(value), None if isinstance(value, str) else value)

        return speak


def aside_note(aside: Aside) -> str:
    return f"End with a line `{aside.key}: X`, where X is {aside.meaning}: {', '.join(aside.options)}."
