"""Which handler gets a message."""

import asyncio
from dataclasses import dataclass
from typing import Any, Optional

from autogen_core import (
    AgentId,
    BaseAgent,
    DefaultTopicId,
    MessageContext,
    RoutedAgent,
    default_subscription,
    event,
    message_handler,
    rpc,
)
from probe import note
from stage import Logged, Number, Text, outcome, running

events = []


@dataclass
class Shout(Text):
    pass


@dataclass
class Either:
    reply: Any


@default_subscription
class Router(RoutedAgent):
    @message_handler(match=lambda message, ctx: message.value > 9)
    async def b_large(self, message: Number, ctx: MessageContext) -> str:
        return "large"

    @message_handler(match=lambda message, ctx: message.value > 99)
    async def c_huge(self, message: Number, ctx: MessageContext) -> str:
        return "huge"

    @message_handler(match=lambda message, ctx: message.value % 2 == 1)
    async def a_odd(self, message: Number, ctx: MessageContext) -> str:
        return "odd"

    @rpc
    async def asked(self, message: Text, ctx: MessageContext) -> str:
        return "rpc"

    @event
    async def told(self, message: Text, ctx: MessageContext) -> None:
        events.append(message.text)

    @message_handler
    async def strict(self, message: Either, ctx: MessageContext) -> Optional[Text]:  # noqa: UP045
        return message.reply

    @message_handler(strict=False)
    async def loose(self, message: float | bytes, ctx: MessageContext) -> Text:
        return "not a Text"


class Raw(BaseAgent):
    async def on_message_impl(self, message, ctx):
        return f"raw {message}"


async def main():
    log = Logged()
    async with running() as runtime:
        await outcome("types with no serializer", Router.register(runtime, "checked", lambda: Router("Routes.")))
        await runtime.register_factory("router", lambda: Router("Routes."))
        await Raw.register(runtime, "raw", lambda: Raw("Takes anything."))

        def send(message, kind="router"):
            return runtime.send_message(message, AgentId(kind, "a"))

        note("the first match by name", [await send(Number(n)) for n in (11, 12, 100, 2)])
        note("no match is logged", log.levels("Unhandled message: "))
        note("by exact type", [await send(Text("x")), await send(Shout("x"))])
        note("declared returns", [repr(await send(Either(Text("x")))), await send(Either(None))])
        await outcome("a wrong return type", send(Either(Number(1))))
        await outcome("a subclass returned", send(Either(Shout("x"))))
        note("not strict", [await send(1.5), await send(b"x")])
        note("a base agent", await send(3, "raw"))
        agent = await runtime.try_get_underlying_agent_instance(AgentId("router", "a"), Router)
        await outcome("called with another type", agent.strict(Text("x"), None))

    @default_subscription
    class Both(RoutedAgent):
        asked, told = Router.asked, Router.told

    async with running() as runtime:
        await Both.register(runtime, "both", lambda: Both("Hears."))
        await runtime.publish_message(Text("event"), DefaultTopicId())
    note("events", events)

    async def no_message(self, ctx: MessageContext) -> None: ...
    async def no_return(self, message: Text, ctx: MessageContext): ...
    async def renamed(self, text: Text, context: MessageContext) -> None: ...
    async def anything(self, message: Text, ctx: MessageContext) -> Any: ...

    for function in (no_message, no_return, renamed, anything):
        for decorator in (message_handler, rpc, event):
            await outcome(f"{decorator.__name__} on {function.__name__}", lambda d=decorator, f=function: d(f).__name__)


asyncio.run(main())
