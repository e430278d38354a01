"""`Agent`: a model with instructions, tools and an output type."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, get_args, overload

from folkmoot.agent.calling import MAX_RESULT_BYTES
from folkmoot.agent.conversational import Conversational
from folkmoot.agent.guarding import put_in_force
from folkmoot.agent.instructions import Instructions, check_instructions
from folkmoot.agent.loop import AgentLoop, Role, by_wire_name
from folkmoot.agent.output import Output
from folkmoot.agent.tools import Delegation, ToolLike, as_tool
from folkmoot.agent.window import Overflow
from folkmoot.errors import ConfigError, RunFailed, require_count, suggest
from folkmoot.events import Said, parent_of
from folkmoot.members.member import TEXT_SCHEMA
from folkmoot.members.tool import Tool, Toolset, ToolsetFailed
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import ConversationState, View
from folkmoot.messages import USER, Message
from folkmoot.models import Model
from folkmoot.models.base import as_model
from folkmoot.models.checks import require
from folkmoot.result import Result
from folkmoot.run.hooks import Hooks, as_hooks
from folkmoot.run.job import MAX_DEPTH
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", default=Any)  # so that a bare `Agent` is a complete annotation
else:
    from typing import TypeVar

    T = TypeVar("T")


class AgentSettings(TypedDict, total=False):
    """The keywords of `Agent` that have no bearing on its type."""

    instructions: Instructions
    description: str | None
    tools: Sequence[ToolLike]
    retries: int
    overflow: Overflow
    max_tool_rounds: int
    max_tool_result_bytes: int
    max_depth: int
    hooks: Sequence[Hooks]


class Agent(Conversational[T]):
    """A model in a role. It holds no run state, so one object serves many runs at once.

    Args:
        name: What other members and the bill call it.
        model: A `Model`, or its name, such as "local".
        instructions: What it is to do, and how: text, or a function of the run's `Context` that gives it.
        description: What it is for, to a model that chooses speakers or delegates. By default, its instructions.
        tools: Functions, other agents and chats, and MCP servers that it may call.
        output: The type of its answer: `str`, or anything that pydantic can read from JSON.
        retries: How often it may try again after a reply that doesn't fit `output`.
        overflow: What happens to a conversation that outgrows the model's window: "trim", "summarize" or "error".
        max_tool_rounds: How many replies of one turn may call tools. After those it must answer.
        max_tool_result_bytes: A longer tool result is cut to this size.
        max_depth: How deeply agents and chats may nest under it.
        hooks: Checks on its task, its replies and its tool calls, and on all that is nested in it.
    """

    of = "agent"
    guidance: Sequence[str] = ()  # folkmoot's own addition to the instructions, which is no part of the setup

    @overload
    def __init__(self: Agent[str], name: str, model: Model | str, **settings: Unpack[AgentSettings]) -> None: ...
    @overload
    def __init__(
        self, name: str, model: Model | str, *, output: type[T], **settings: Unpack[AgentSettings]
    ) -> None: ...
    @overload
    def __init__(
        self: Agent[Any], name: str, model: Model | str, *, output: object, **settings: Unpack[AgentSettings]
    ) -> None: ...
    def __init__(
        self,
        name: str,
        model: Model | str,
        *,
        instructions: Instructions = "",
        description: str | None = None,
        tools: Sequence[ToolLike] = (),
        output: Any = str,
        retries: int = 2,
        overflow: Overflow = "trim",
        max_tool_rounds: int = 25,
        max_tool_result_bytes: int = MAX_RESULT_BYTES,
        max_depth: int = MAX_DEPTH,
        hooks: Sequence[Hooks] = (),
    ) -> None:
        check_instructions(name, instructions)
        in_brief = " ".join(instructions.split())[:200] if isinstance(instructions, str) else ""
        super().__init__(name, description or in_brief)
        self.hooks = as_hooks(hooks, self.name)
        if self.name == USER:
            raise ConfigError(f'"{USER}" is the name of whoever gives the task. Give this agent another.')
        if overflow not in get_args(Overflow):
            raise ConfigError(f'overflow="{overflow}" is not a choice. {suggest(str(overflow), get_args(Overflow))}')
        require_count("retries", retries, least=0)
        require_count("max_tool_rounds", max_tool_rounds)
        require_count("max_tool_result_bytes", max_tool_result_bytes)
        require_count("max_depth", max_depth, least=0)
        if not isinstance(tools, Iterable) or isinstance(tools, str):
            raise ConfigError(f'The tools of "{name}" go in a list, even if there is only one.')
        self.model = as_model(model)
        self.instructions = instructions
        self.tools = tuple(map(as_tool, tools))
        self.output = output
        self.retries = retries
        self.overflow = overflow
        self.max_tool_rounds = max_tool_rounds
        self.max_tool_result_bytes = max_tool_result_bytes
        self.max_depth = max_depth
        self._output = None if output is str else Output(output)
        by_wire_name(self.name, [tool for tool in self.tools if isinstance(tool, Tool)])

    @property
    def _delegates(self) -> list[Conversational[Any]]:
        return [tool.delegate for tool in self.tools if isinstance(tool, Delegation)]

    @cached_property
    def models(self) -> Sequence[Model]:
        return list(dict.fromkeys([self.model, *(model for delegate in self._delegates for model in delegate.models)]))

    @property
    def schema(self) -> dict[str, Any] | None:
        return self._output.schema() if self._output else dict(TEXT_SCHEMA)

    @property
    def answers_in_text(self) -> bool:
        return self._output is None

    def _check(self, *, images: bool, documents: bool) -> None:
        if self.tools:
            require(self.name, self.model, "function_calling")
        if images:
            require(self.name, self.model, "vision")
        if documents:
            require(self.name, self.model, "documents")
        for one in self.tools:
            if isinstance(one, Toolset):
                one.check()
        for delegate in self._delegates:
            delegate.check(images=False)

    async def speak(self, turn: Turn, view: View) -> Speech:
        try:
            return await self._loop(turn, view).speak()
        except ToolsetFailed as error:
            raise RunFailed(f'"{self.name}" on {self.model.name} can\'t go on. {error}') from None

    async def replay(self, turn: Turn, view: View, said: Said) -> Message:
        return await self._loop(turn, view).replay(said)

    async def converse(self, scope: Scope, result: Result[Any], task: int, state: ConversationState) -> None:
        turn, view = Turn(scope.labelled(1), result.messages, task, in_group=False), state.views[self.name]
        said = scope.journal.find(Said, turn.scope.step)
        if said:
            message = await turn.scope.enter(lambda _: self.replay(turn, view, said))
            scope.journal.add_once(said)
        else:
            message = (await turn.scope.enter(lambda _: self.speak(turn, view))).message
            scope.say(1, message, turn=1)
        result.messages.append(message)
        is_typed = message.data is not None or (self._output is not None and message.text == "null")
        result.output = message.data if is_typed else message.text

    def _loop(self, turn: Turn, view: View) -> AgentLoop:
        put_in_force(turn.scope, self.name, self.hooks, parent_of(turn.scope.step))  # a member's cover its chat's run
        role = Role(
            name=self.name,
            model=self.model,
            instructions=self.instructions,
            guidance=self.guidance,
            tools=self.tools,
            output=self._output,
            retries=self.retries,
            overflow=self.overflow,
            max_tool_rounds=self.max_tool_rounds,
            max_tool_result_bytes=self.max_tool_result_bytes,
        )
        return AgentLoop(role, turn, view)
