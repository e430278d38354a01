"""A token cancels waits, not handlers."""

import asyncio

from autogen_core import AgentId, CancellationToken, MessageContext, RoutedAgent, message_handler
from probe import note
from stage import Text, outcome, running, until

steps = []


class Sleeper(RoutedAgent):
    wake = None

    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> Text:
        if message.text == "pass it on":
            inner = AgentId("sleeper", "inner")
            return await self.send_message(Text("linked"), inner, cancellation_token=ctx.cancellation_token)
        nap = asyncio.ensure_future(Sleeper.wake.wait())
        steps.append("began")
        try:
            await (ctx.cancellation_token.link_future(nap) if message.text == "linked" else nap)
        except asyncio.CancelledError:
            steps.append("woken")
            raise
        steps.append(f"finished, cancelled={ctx.cancellation_token.is_cancelled()}")
        return message


async def main():
    for text in ("unlinked", "linked", "pass it on"):
        steps.clear()
        Sleeper.wake, token = asyncio.Event(), CancellationToken()
        async with running() as runtime:
            await Sleeper.register(runtime, "sleeper", lambda: Sleeper("Sleeps."))
            sent = asyncio.create_task(
                runtime.send_message(Text(text), AgentId("sleeper", "a"), cancellation_token=token)
            )
            await until(lambda: steps)
            token.cancel()
            await outcome(f"{text}: the caller", sent)
            Sleeper.wake.set()
            await until(lambda: len(steps) > 1)
        note(f"{text}: the handler", steps)
    calls, token = [], CancellationToken()
    token.add_callback(lambda: calls.append("before"))
    token.cancel()
    token.cancel()
    token.add_callback(lambda: calls.append("after"))
    note("callbacks", [calls, token.link_future(asyncio.Future()).cancelled()])


asyncio.run(main())
