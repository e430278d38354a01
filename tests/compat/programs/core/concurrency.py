"""In one process, an agent's handlers overlap, and may call back into it."""

import asyncio

from autogen_core import AgentId, MessageContext, RoutedAgent, message_handler
from probe import note
from stage import Number, Text, running


class Meeting(RoutedAgent):
    def __init__(self):
        super().__init__("Waits until three have come.")
        self.door = asyncio.Barrier(3)
        self.arrived = []

    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> Text:
        self.arrived.append(message.text)
        await self.door.wait()
        return Text("".join(self.arrived))

    @message_handler
    async def factorial(self, message: Number, ctx: MessageContext) -> Number:
        if not message.value:
            return Number(1)
        return Number(message.value * (await self.send_message(Number(message.value - 1), self.id)).value)


async def main():
    async with running() as runtime:
        await Meeting.register(runtime, "meeting", Meeting)
        room = AgentId("meeting", "room")
        replies = await asyncio.gather(*(runtime.send_message(Text(name), room) for name in "abc"))
        note("three at once", [reply.text for reply in replies])
        note("to itself", (await runtime.send_message(Number(5), room)).value)


asyncio.run(main())
