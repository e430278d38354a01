"""Handlers that watch, change, drop or refuse messages."""

import asyncio

from autogen_core import AgentId, DefaultInterventionHandler, DropMessage, TopicId, TypeSubscription
from autogen_core.exceptions import MessageDroppedException
from probe import note
from stage import Echo, Logged, Text, heard, outcome, running

seen = []


def judge(stage, message):
    order = message.text.rpartition(": ")[2]
    if order == f"drop {stage}":
        return DropMessage
    if order == f"drop one {stage}":
        return DropMessage()
    if order == f"refuse {stage}":
        raise PermissionError(stage)
    return message


class Censor(DefaultInterventionHandler):
    async def on_send(self, message, *, message_context, recipient):
        seen.append(f"send {message.text} to {recipient} from {message_context.sender} rpc={message_context.is_rpc}")
        return judge("send", message)

    async def on_publish(self, message, *, message_context):
        seen.append(f"publish {message.text} on {message_context.topic_id} rpc={message_context.is_rpc}")
        return judge("publish", message)

    async def on_response(self, message, *, sender, recipient):
        seen.append(f"response from {sender} to {recipient}")
        return judge("response", message)


class Louder(DefaultInterventionHandler):
    async def on_send(self, message, *, message_context, recipient):
        return Text(message.text.upper())

    async def on_publish(self, message, *, message_context):
        return Text(message.text.upper())

    async def on_response(self, message, *, sender, recipient):
        return Text(message.text + "!")


async def main():
    echo, news, log = AgentId("echo", "a"), TopicId("news", "a"), Logged()
    async with running(intervention_handlers=[Louder(), DefaultInterventionHandler(), Censor()]) as runtime:
        await Echo.register(runtime, "echo", Echo)
        await runtime.add_subscription(TypeSubscription("news", "echo"))
        await outcome(
            "the last handler has its way", runtime.send_message(Text("hi"), echo, sender=AgentId("echo", "b"))
        )
        await runtime.publish_message(Text("all"), news)
    note("in order", [seen, heard()])
    async with running(intervention_handlers=[Louder()]) as runtime:
        await Echo.register(runtime, "echo", Echo)
        await runtime.add_subscription(TypeSubscription("news", "echo"))
        await outcome("changed both ways", runtime.send_message(Text("hi"), echo))
        await runtime.publish_message(Text("all"), news)
    note("a changed publish", heard())
    for order in ("drop", "drop one", "refuse"):
        async with running(intervention_handlers=[Censor()]) as runtime:
            await Echo.register(runtime, "echo", Echo)
            for stage in ("send", "response"):
                await outcome(f"{order} a {stage}", runtime.send_message(Text(f"{order} {stage}"), echo))
            await runtime.add_subscription(TypeSubscription("news", "echo"))
            await runtime.publish_message(Text(f"{order} publish"), news)
            await runtime.publish_message(Text("next"), news)
            await outcome(f"after {order}", runtime.send_message(Text("hi"), echo))
            note(f"heard despite {order}", [heard(), log.errors()])
            await runtime.stop()
            runtime.start()
    note("its base", issubclass(MessageDroppedException, Exception))


asyncio.run(main())
