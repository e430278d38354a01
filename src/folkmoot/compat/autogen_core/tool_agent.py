"""`autogen_core.tool_agent`: an agent that runs tools, and the loop of an agent that has it run them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from folkmoot import loops
from folkmoot.compat import program
from folkmoot.errors import suggest

from ._agent import AgentRuntime, BaseAgent
from ._cancellation_token import CancellationToken
from ._context import MessageContext
from ._ids import AgentId
from ._routed_agent import RoutedAgent, message_handler
from ._types import FunctionCall
from .models import (
    AssistantMessage,
    ChatCompletionClient,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    LLMMessage,
)
from .tools import Tool, ToolSchema


@dataclass(eq=False)
class ToolException(Exception):
    call_id: str
    content: str
    name: str

    def __str__(self) -> str:
        return self.content


class ToolNotFoundException(ToolException):
    pass


class InvalidToolArgumentsException(ToolException):
    pass


class ToolExecutionException(ToolException):
    pass


class ToolAgent(RoutedAgent):
    def __init__(self, description: str, tools: list[Tool]) -> None:
        super().__init__(description)
        self._tools = tools

    @property
    def tools(self) -> list[Tool]:
        return self._tools

    @message_handler
    async def handle_function_call(self, message: FunctionCall, ctx: MessageContext) -> FunctionExecutionResult:
        id, name, tools = message.id, message.name, {tool.name: tool for tool in self.tools}
        if name not in tools:
            raise ToolNotFoundException(id, f'Error: There is no tool "{name}". {suggest(name, tools)}', name)
        try:
            arguments = json.loads(message.arguments)
        except ValueError as error:
            raise InvalidToolArgumentsException(id, f"Error: The arguments are not JSON: {error}", name) from error
        try:
            value = await tools[name].run_json(arguments, ctx.cancellation_token, call_id=id)
        except program.STOPS:
            raise
        except Exception as error:
            raise ToolExecutionException(id, f"Error: {error}", name) from error
        text = tools[name].return_value_as_string(value)
        return FunctionExecutionResult(content=text, name=name, call_id=id, is_error=False)


async def tool_agent_caller_loop(
    caller: BaseAgent | AgentRuntime,
    tool_agent_id: AgentId,
    model_client: ChatCompletionClient,
    input_messages: Sequence[LLMMessage],
    tool_schema: Sequence[Tool | ToolSchema],
    cancellation_token: CancellationToken | None = None,
    caller_source: str = "assistant",
) -> list[LLMMessage]:
    """Ask the model until it answers in text. Return the messages that this added."""

    async def result(call: FunctionCall) -> FunctionExecutionResult:
        try:
            done: FunctionExecutionResult = await caller.send_message(
                call, tool_agent_id, cancellation_token=cancellation_token
            )
        except ToolException as error:
            done = FunctionExecutionResult(content=error.content, name=call.name, call_id=call.id, is_error=True)
        return done

    added: list[LLMMessage] = []
    while True:
        messages = [*input_messages, *added]
        reply = await model_client.create(messages, tools=tool_schema, cancellation_token=cancellation_token)
        added.append(AssistantMessage(content=reply.content, source=caller_source))
        if isinstance(reply.content, str):
            return added
        added.append(FunctionExecutionResultMessage(content=await loops.gather_all(map(result, reply.content))))
