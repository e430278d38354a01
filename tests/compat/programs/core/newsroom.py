"""A whole program: a desk passes the floor between a writer and an editor by topics, until the editor approves."""

import asyncio

from autogen_core import (
    ClosureAgent,
    ClosureContext,
    MessageContext,
    RoutedAgent,
    TopicId,
    TypeSubscription,
    message_handler,
    type_subscription,
)
from autogen_core.models import AssistantMessage, SystemMessage, UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from probe import model, note
from pydantic import BaseModel
from stage import running


class Said(BaseModel):
    body: UserMessage


class YourTurn(BaseModel):
    pass


@type_subscription("room")
class Member(RoutedAgent):
    def __init__(self, *replies):
        super().__init__("Speaks when asked.")
        self.client = OpenAIChatCompletionClient(**model(self.id.type, *replies))
        self.history = [SystemMessage(content=f"#{self.id.type}")]

    @message_handler
    async def listen(self, message: Said, ctx: MessageContext) -> None:
        self.history.append(message.body)

    @message_handler
    async def speak(self, message: YourTurn, ctx: MessageContext) -> None:
        text = (await self.client.create(self.history, cancellation_token=ctx.cancellation_token)).content
        self.history.append(AssistantMessage(content=text, source=self.id.type))
        await self.publish_message(
            Said(body=UserMessage(content=text, source=self.id.type)), TopicId("room", self.id.key)
        )


transcript = []


async def desk(agent: ClosureContext, message: Said, ctx: MessageContext) -> None:
    transcript.append(f"{message.body.source}: {message.body.content}")
    if message.body.content != "#approved":
        await agent.publish_message(
            YourTurn(), TopicId("editor" if message.body.source == "writer" else "writer", agent.id.key)
        )


async def main():
    async with running() as runtime:
        await Member.register(runtime, "writer", lambda: Member("#draft", "#final"))
        await Member.register(runtime, "editor", lambda: Member("#shorter", "#approved"))
        await ClosureAgent.register_closure(
            runtime, "desk", desk, subscriptions=lambda: [TypeSubscription("room", "desk")]
        )
        for name in ("writer", "editor"):
            await runtime.add_subscription(TypeSubscription(name, name))
        await runtime.publish_message(Said(body=UserMessage(content="#task", source="user")), TopicId("room", "story"))
    note("the transcript", transcript)


asyncio.run(main())
