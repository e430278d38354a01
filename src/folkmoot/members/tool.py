"""What a member can be given to call."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from folkmoot.errors import RunFailed
from folkmoot.models.wire import ToolSpec, wire_name
from folkmoot.run.scope import Scope

NeedsApproval = bool | Callable[[dict[str, Any]], bool | Awaitable[bool]]


class Tool(ABC):
    """Something that a model can call.

    Attributes:
        spec: What the model is told of it.
        setup: What the user wrote of it, which a replay compares. It is None for a tool of folkmoot's own.
        instructions: What its server says of all its tools, which is added once to the agent's own.
        retry_safe: Whether it may run again after it was cut off.
        needs_approval: Whether a person is asked first, or a function of the arguments that says so.
        timeout: The most seconds that a call may take.
        takes_context: Whether it may read the run's `deps`.
        ends_turn: Whether calling it is the last thing that an agent does in its turn.
        shorten: Gives what stands for the text of its result, once hooks have passed that.
    """

    setup: dict[str, Any] | None = None
    instructions = ""
    retry_safe = False
    needs_approval: NeedsApproval = False
    timeout: float | None = None
    takes_context = False
    ends_turn = False
    shorten: Callable[[str], Awaitable[str]] | None = None

    def __init__(self, name: str, description: str, parameters: dict[str, Any]) -> None:
        self.name = name
        self.spec = ToolSpec(wire_name(name), description, parameters)

    @abstractmethod
    def read(self, arguments: str) -> dict[str, Any]:
        """Check the JSON object that the model gave. A `ValueError` says what is wrong with it."""

    @abstractmethod
    async def call(self, scope: Scope, arguments: dict[str, Any]) -> Any:
        """Return text, images, a list of both, or any value for JSON.

        An exception becomes an error result for the model, unless it is a `FolkmootError`, which ends the run.
        """


class Toolset(ABC):
    """Tools that are known only once a run is under way, such as a server's.

    Attributes:
        name: Tells it from another that a deploy puts in its place.
        setup: The user's choice of its tools, which a replay compares.
    """

    name: str
    setup: dict[str, Any]

    def check(self) -> None:  # noqa: B027
        """Refuse now what would otherwise fail only at its agent's turn, with others paid for."""

    @abstractmethod
    async def tools(self, scope: Scope) -> Sequence[Tool]:
        """List them for one turn, as the step `scope`. Keep a connection with `scope.run.resource`."""


class ToolsetFailed(RunFailed):
    """A toolset's server is out of reach. The agent that was using it adds its own name."""
