"""Subscription objects, the class decorators, and adding and removing."""

import asyncio

from autogen_core import (
    AgentType,
    DefaultSubscription,
    DefaultTopicId,
    SingleThreadedAgentRuntime,
    TopicId,
    TypePrefixSubscription,
    TypeSubscription,
    type_subscription,
)
from autogen_core._default_subscription import default_subscription
from probe import note
from stage import Echo, Text, heard, outcome


@default_subscription()
class Parent(Echo):
    pass


@type_subscription(topic_type="sport")
@type_subscription("weather")
class Child(Parent):
    pass


class Grandchild(Child):
    pass


async def main():
    exact, prefix = TypeSubscription("news", AgentType("echo")), TypePrefixSubscription("news.", "echo", id="p")
    topics = [TopicId("news", "a"), TopicId("news.uk", "b")]
    note("matching", [[one.is_match(topic) for topic in topics] for one in (exact, prefix)])
    note("mapping", [str(exact.map_to_agent(topics[0])), str(prefix.map_to_agent(topics[1]))])
    note("fields", [exact.topic_type, exact.agent_type, prefix.topic_type_prefix, prefix.id])
    note(
        "equality", [exact == TypeSubscription("news", "echo"), exact == TypeSubscription("news", "x"), exact == prefix]
    )
    await outcome("a foreign topic", lambda: exact.map_to_agent(topics[1]))
    await outcome("a foreign prefix", lambda: prefix.map_to_agent(topics[0]))
    await outcome("a default with no type", DefaultSubscription)
    runtime = SingleThreadedAgentRuntime()

    async def who_hears(label, *topics):
        runtime.start()
        for topic in topics:
            await runtime.publish_message(Text(topic.type), topic)
        await runtime.stop_when_idle()
        note(label, heard())

    await Echo.register(runtime, "echo", Echo)
    await runtime.add_subscription(exact)
    await runtime.add_subscription(prefix)
    await outcome("twice", runtime.add_subscription(TypeSubscription("news", "echo")), "Subscription already exists")
    await outcome("one id twice", runtime.add_subscription(TypePrefixSubscription("x", "echo", id="p")))
    await who_hears("both", *topics)
    await runtime.add_subscription(TypePrefixSubscription("ne", "echo", id="overlap"))
    await who_hears("two that match one topic", topics[0])
    await runtime.remove_subscription("overlap")
    await runtime.remove_subscription(exact.id)
    await who_hears("after removal", *topics)
    await outcome("removing it again", runtime.remove_subscription(exact.id))
    for cls in (Parent, Child, Grandchild):
        await cls.register(runtime, cls.__name__, cls)
    await Child.register(runtime, "skipped", Child, skip_class_subscriptions=True)
    await runtime.add_subscription(DefaultSubscription(agent_type="echo"))
    await who_hears("a subclass has only its own", DefaultTopicId(), TopicId("sport", "s"), TopicId("weather", "w"))
    await runtime.add_subscription(TypeSubscription("lost", "unregistered"))
    await runtime.add_subscription(TypeSubscription("lost", "echo"))
    await who_hears("a subscriber that was never registered", TopicId("lost", "x"))


asyncio.run(main())
