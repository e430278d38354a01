"""The spans that a runtime gives to its `tracer_provider`."""

import asyncio
import contextlib

from autogen_core import AgentId, TopicId, TypeSubscription
from opentelemetry import trace
from probe import note
from stage import Echo, Text, running

names = []


class Names(trace.NoOpTracer, trace.TracerProvider):
    def get_tracer(self, *arguments, **options):
        return self

    @contextlib.contextmanager
    def start_as_current_span(self, name, *arguments, **options):
        yield trace.INVALID_SPAN
        names.append(name)


async def main():
    async with running(tracer_provider=Names()) as runtime:
        await Echo.register(runtime, "echo", Echo)
        await runtime.add_subscription(TypeSubscription("news", "echo"))
        await runtime.publish_message(Text("all"), TopicId("news", "uk"))
    note("a publish", names)
    names.clear()
    runtime.start()
    await runtime.send_message(Text("hi"), AgentId("echo", "a"), sender=AgentId("echo", "b"))
    await runtime.stop_when_idle()
    note("a send", sorted(names))


asyncio.run(main())
