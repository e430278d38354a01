"""An agent that keeps a context, asks a model, and has a tool agent run what the model wants."""

import asyncio

from autogen_core import AgentId, FunctionCall, MessageContext, RoutedAgent, message_handler
from autogen_core.model_context import BufferedChatCompletionContext, UnboundedChatCompletionContext
from autogen_core.models import FunctionExecutionResultMessage, UserMessage
from autogen_core.tool_agent import ToolAgent, tool_agent_caller_loop
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from probe import calls, model, note
from stage import Text, outcome, running


async def divide(a: int, b: int) -> str:
    return f"#is{a // b}"


TOOL, BENCH = FunctionTool(divide, "Divides."), AgentId("bench", "default")


class Assistant(RoutedAgent):
    def __init__(self):
        super().__init__("Answers with tools.")
        wanted = calls(("divide", {"a": 6, "b": 2}), ("divide", {"a": 1, "b": 0}), ("missing", {}))
        self.client = OpenAIChatCompletionClient(**model("m", wanted, "#three", "#welcome"))
        self.context = BufferedChatCompletionContext(buffer_size=3)

    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> Text:
        await self.context.add_message(UserMessage(content=message.text, source="user"))
        made = await tool_agent_caller_loop(self, BENCH, self.client, await self.context.get_messages(), [TOOL.schema])
        for one in made:
            await self.context.add_message(one)
        results = [r for one in made if isinstance(one, FunctionExecutionResultMessage) for r in one.content]
        note(
            f"made for {message.text}", [[one.type for one in made], [[r.call_id, r.name, r.is_error] for r in results]]
        )
        return Text(f"{made[-1].source}: {made[-1].content}")


async def main():
    async with running() as runtime:
        await ToolAgent.register(runtime, "bench", lambda: ToolAgent("Runs tools.", [TOOL]))
        await Assistant.register(runtime, "assistant", Assistant)
        for text in ("#divide", "#thanks"):
            await outcome(text, runtime.send_message(Text(text), AgentId("assistant", "a")))
        for name, arguments in [("divide", "{"), ("divide", "{}"), ("divide", '{"a": 1, "b": 0}'), ("missing", "{}")]:
            await outcome(f"{name}({arguments})", runtime.send_message(FunctionCall("1", arguments, name), BENCH))
        assistant = await runtime.try_get_underlying_agent_instance(AgentId("assistant", "a"), Assistant)
    whole = UnboundedChatCompletionContext()
    await whole.load_state(await assistant.context.save_state())
    note("a context's state", [message.type for message in await whole.get_messages()])
    await whole.clear()
    await outcome("cleared", whole.save_state())
    await outcome("an empty buffer", lambda: BufferedChatCompletionContext(0))
    note("as a component", BufferedChatCompletionContext(2).dump_component().config)


asyncio.run(main())
