"""Subclasses, annotations and constructors that programs reach for when they outgrow the basics."""

import asyncio
from functools import partial
from typing import Annotated

from autogen_core import (
    AgentId,
    AgentType,
    CancellationToken,
    MessageContext,
    RoutedAgent,
    TopicId,
    TypeSubscription,
    message_handler,
    try_get_known_serializers_for_type,
)
from autogen_core.models import UserMessage
from autogen_core.tool_agent import ToolAgent
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from probe import model
from stage import Text, outcome, running


def scale(factor: int, size: Annotated[int, "In metres."] = 2) -> Annotated[str, "The new size."]:
    return str(factor * size)


class Toolbox(ToolAgent):
    def names(self):
        return [tool.name for tool in self._tools]


class Broker(RoutedAgent):
    """Its own attributes have names that a base class might want."""

    _subscriptions = _message_types = _topic_types = ("news",)

    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> str:
        return self._topic_types[0]


class OneDesk(TypeSubscription):
    def map_to_agent(self, topic_id):
        return AgentId(self._agent_type, self._topic_type)


async def listing(self, message: Text, ctx: MessageContext) -> list[str]:
    return []


async def main():
    tool = FunctionTool(scale, "Scales.")
    await outcome("a tool agent's subclass", lambda: Toolbox("Runs tools.", [tool]).names())
    await outcome("an annotated return type", lambda: tool.return_type().__name__)
    bound = FunctionTool(partial(scale, 3), "Triples.")
    await outcome("a partial's schema", lambda: bound.schema)
    await outcome("a partial's run", bound.run_json({}, CancellationToken()))
    await outcome("a handler that returns a generic", lambda: message_handler(listing))
    async with running() as runtime:
        await Broker.register(runtime, "broker", lambda: Broker("Deals."))
        await outcome("class attributes", runtime.send_message(Text("?"), AgentId("broker", "default")))
        await outcome("a type that is not text", Broker.register(runtime, AgentType("other"), Broker))
    await outcome("a subscription's subclass", lambda: OneDesk("news", "desk").map_to_agent(TopicId("news", "a")))
    (wire,) = try_get_known_serializers_for_type(Text)
    await outcome("a field that belies its annotation", lambda: wire.deserialize(wire.serialize(Text(None))))

    client = OpenAIChatCompletionClient.create_from_config(model("m", "Fine."))

    async def ask(*tools):
        return (await client.create([UserMessage(content="#hi", source="user")], tools=tools)).content

    await outcome("a client from a dict", ask(tool))
    await outcome("a tool's name with a space", ask(FunctionTool(scale, "Scales.", name="scale up")))


asyncio.run(main())
