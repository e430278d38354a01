"""`Agent`: a model with instructions, tools and an output type, and the loop that takes its turn."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar, get_args

from folkmoot.agent.calling import MAX_RESULT_BYTES, run_calls, sendable
from folkmoot.agent.conversational import Conversational
from folkmoot.agent.output import Output
from folkmoot.agent.reading import answer_of, split_asides
from folkmoot.agent.tools import Delegation, Tool, ToolLike, Toolset, ToolsetFailed, as_tool
from folkmoot.agent.window import Overflow, consult
from folkmoot.errors import ConfigError, ModelError, RunFailed, require_count, suggest
from folkmoot.members.member import Seat, Turn, aside_note
from folkmoot.messages import USER, Message
from folkmoot.models import Item, Model
from folkmoot.models.base import as_model
from folkmoot.models.checks import require
from folkmoot.models.prompt import Prompt
from folkmoot.result import Result
from folkmoot.run.job import MAX_DEPTH
from folkmoot.run.scope import Scope

T = TypeVar("T")


class Agent(Conversational[T]):
    """A model in a role. It holds no run state, so one object serves many runs at once."""

    of = "agent"

    def __init__(
        self,
        name: str,
        model: Model | str,
        *,
        instructions: str = "",
        description: str | None = None,
        tools: Sequence[ToolLike] = (),
        output: type[T] | Any = str,
        retries: int = 2,
        overflow: Overflow = "trim",
        max_tool_rounds: int = 25,
        max_tool_result_bytes: int = MAX_RESULT_BYTES,
        max_depth: int = MAX_DEPTH,
    ) -> None:
        if not isinstance(instructions, str):
            raise ConfigError(f'The instructions of "{name}" must be text, not {type(instructions).__name__}.')
        super().__init__(name, description or " ".join(instructions.split())[:200])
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
        self._by_wire_name([tool for tool in self.tools if isinstance(tool, Tool)])

    @property
    def _delegates(self) -> list[Conversational[Any]]:
        return [tool.delegate for tool in self.tools if isinstance(tool, Delegation)]

    @cached_property
    def models(self) -> Sequence[Model]:
        return list(dict.fromkeys([self.model, *(model for delegate in self._delegates for model in delegate.models)]))

    @property
    def schema(self) -> dict[str, Any] | None:
        return self._output.schema() if self._output else {"type": "string"}

    def _check(self, *, images: bool) -> None:
        if self.tools:
            require(self.name, self.model, "function_calling")
        if images:
            require(self.name, self.model, "vision")
        for one in self.tools:
            if isinstance(one, Toolset):
                one.check()
        for delegate in self._delegates:
            delegate.check(images=False)

    def seat(self) -> Seat:
        return _AgentSeat(self).speak

    async def converse(self, scope: Scope, result: Result[Any], task: int) -> None:
        turn = Turn(scope.labelled(1), self, result.messages, task, in_group=False)
        message = await turn.scope.enter(lambda _: self.seat()(turn))
        result.messages.append(message)
        result.output = message.data if self._output else message.text
        scope.say(1, message, turn=1)

    def _by_wire_name(self, tools: list[Tool]) -> dict[str, Tool]:
        for name, uses in Counter(tool.name for tool in tools).items():
            if uses > 1:
                raise ConfigError(f'"{self.name}" has {uses} tools named "{name}". Rename one with @tool(name=...).')
        return {tool.spec.name: tool for tool in tools}


class _AgentSeat:
    """An agent's own view of one conversation: its turns as the assistant's, and the others' as named user turns."""

    def __init__(self, agent: Agent[Any]) -> None:
        self.agent = agent
        self.prompt = Prompt()
        self.seen = 0
        self.has_spoken = False

    async def speak(self, turn: Turn) -> Message:
        try:
            return await self._speak(turn)
        except ToolsetFailed as error:
            raise RunFailed(f'"{self.agent.name}" on {self.agent.model.name} can\'t go on. {error}') from None

    async def _speak(self, turn: Turn) -> Message:
        agent, prompt = self.agent, self.prompt
        tools = await self._prepare(turn)
        rounds = bad_replies = 0
        while True:
            has_rounds = rounds < agent.max_tool_rounds
            prompt.use_tools = has_rounds and not bad_replies  # some providers enforce a schema only without tools
            accept = partial(self._accept, turn, has_rounds=has_rounds, is_last_try=bad_replies >= agent.retries)
            item = (await consult(turn.scope, agent.name, agent.model, prompt, agent.overflow, accept)).item
            prompt.add(replace(item, tool_calls=sendable(item.tool_calls)) if item.tool_calls else item)
            if item.tool_calls:
                rounds += 1
                if farewell := await self._use_tools(turn, item, tools):
                    return Message(agent.name, f"{self._text(item)}\n\n{farewell}".strip())
                if rounds == agent.max_tool_rounds:
                    turn.scope.notice(
                        "tool-rounds", f'"{agent.name}" has used its {rounds} tool rounds, so must answer.'
                    )
                continue
            try:
                message = self._message(turn, item)
            except ValueError as problem:
                bad_replies += 1
                prompt.add(Item("user", f"That reply can't be used: {problem}. Reply again, with only the JSON."))
                continue
            turn.reply = self._text(item)
            if agent._output:
                return replace(message, data=agent._output.settle(turn.scope, message.data, message.text))
            return message

    async def _prepare(self, turn: Turn) -> dict[str, Tool]:
        agent, prompt = self.agent, self.prompt
        for index in range(self.seen, len(turn.messages)):
            message = turn.messages[index]
            if index == turn.task:
                prompt.task = len(prompt.parts)
            if message.speaker != agent.name:
                named = turn.in_group or message.speaker != USER
                prompt.add(
                    Item("user", f"{message.speaker}: {message.text}" if named else message.text, message.images)
                )
            elif not self.has_spoken:  # since then its own turns are in the prompt already, tool calls and all
                prompt.add(Item("assistant", message.text))
        self.seen, self.has_spoken = len(turn.messages), True
        if turn.cue:
            prompt.add(Item("user", turn.cue))

        notes = [agent.instructions, turn.role, *turn.notes]
        if agent._output:
            prompt.output = agent._output.schema(turn.asides)
            notes.append(f"Answer with JSON alone, in this schema: {json.dumps(prompt.output, ensure_ascii=False)}")
        else:
            notes += map(aside_note, turn.asides)
        prompt.instructions = "\n\n".join(filter(None, notes))

        offered = list(turn.tools)
        for one in agent.tools:
            offered += [one] if isinstance(one, Tool) else await one.tools(turn.scope)
        tools = agent._by_wire_name(offered) if offered else {}
        prompt.tools = [tool.spec for tool in tools.values()]
        return tools

    async def _use_tools(self, turn: Turn, item: Item, tools: dict[str, Tool]) -> str | None:
        """Run a reply's calls. If one of them ends the turn, the first such wins, and its result is returned."""
        farewell = None
        results = await run_calls(turn.scope, self.agent.name, item.tool_calls, tools, self.agent.max_tool_result_bytes)
        for result in results:
            call = result.call
            if call and not result.is_error and (tool := tools.get(call.name)):
                if tool.ends_turn and farewell:
                    result = replace(result, text="Ignored: an earlier call has ended your turn.", is_error=True)
                else:
                    turn.calls.append((tool, call.arguments))
                    farewell = result.text if tool.ends_turn else farewell
            self.prompt.add(result)
        return farewell

    def _text(self, item: Item) -> str:
        # Having seen the others' turns named, a model often names its own.
        return answer_of(item.text).removeprefix(f"{self.agent.name}:").lstrip()

    def _message(self, turn: Turn, item: Item) -> Message:
        text = self._text(item)
        if not self.agent._output:
            return Message(self.agent.name, text)
        text, in_lines = split_asides(text, [aside.key for aside in turn.asides])
        data, source, in_fields = self.agent._output.parse(text, turn.asides)
        turn.heard = in_lines | in_fields
        return Message(self.agent.name, source, data)

    def _accept(self, turn: Turn, item: Item, *, has_rounds: bool, is_last_try: bool) -> None:
        """A reply that would fail the turn is refused before it is recorded, so that a resumed run asks afresh."""
        agent = self.agent
        if item.tool_calls:
            if not has_rounds:
                advice = (
                    f"It kept calling tools past its {agent.max_tool_rounds} rounds. Raise max_tool_rounds, or resume."
                )
                raise ModelError(advice, "bad-output", billed=True)
        elif not agent._output:
            if not turn.in_group and not self._text(item):
                raise ModelError("Its reply was empty. Resume to ask again, or reword the task.", "empty", billed=True)
        elif is_last_try:
            try:
                self._message(turn, item)
            except ValueError as problem:
                advice = f"After {agent.retries} retries its reply still doesn't fit the output type: {problem}."
                raise ModelError(
                    f"{advice} Resume to ask again, or simplify the type.", "bad-output", billed=True
                ) from None
