"""Starting, stopping and closing a runtime."""

import asyncio

from autogen_core import AgentId, AgentRuntime, SingleThreadedAgentRuntime, TopicId, type_subscription
from probe import note
from stage import Echo, Text, heard, outcome, until

closed = []


@type_subscription("news")
class Tidy(Echo):
    async def close(self):
        closed.append(str(self.id))


async def main():
    runtime, news = SingleThreadedAgentRuntime(), TopicId("news", "a")
    note("it is a runtime", isinstance(runtime, AgentRuntime))
    await Tidy.register(runtime, "tidy", Tidy)
    await outcome("stop before start", runtime.stop())
    await outcome("idle before start", runtime.stop_when_idle())
    await runtime.publish_message(Text("early"), news)
    waiting = asyncio.create_task(runtime.send_message(Text("patient"), AgentId("tidy", "b")))
    await asyncio.sleep(0.05)
    note("messages wait", [heard(), waiting.done(), runtime.unprocessed_messages_count])
    runtime.start()
    await outcome("a second start", runtime.start)
    await runtime.stop_when_idle()
    note("until the start", [heard(), (await waiting).text])
    await outcome("a second stop", runtime.stop())
    await runtime.publish_message(Text("between"), news)
    runtime.start()
    await outcome("agents outlast a restart", runtime.send_message(Text("again"), AgentId("tidy", "a")))
    heard()
    await runtime.publish_message(Text("last"), news)
    await runtime.stop_when(lambda: bool(Echo.heard))
    note("a stop on a condition", heard())
    runtime.start()
    await runtime.publish_message(Text("too late"), news)
    await runtime.stop()
    runtime.start()
    await runtime.stop_when_idle()
    note("what a stop leaves in the queue", heard())
    for text in ("by hand", "not yet"):
        await runtime.publish_message(Text(text), news)
    await runtime.process_next()
    await until(lambda: Echo.heard)
    note("one message at a time", [heard(), runtime.unprocessed_messages_count])
    runtime.start()
    await runtime.close()
    note("closing", closed)
    await outcome("it stopped too", runtime.stop())


asyncio.run(main())
