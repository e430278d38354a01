"""Agent ids, agent types and topics."""

import asyncio

from autogen_core import AgentId, AgentType, DefaultTopicId, TopicId
from probe import note
from stage import outcome


async def main():
    one = AgentId("clerk", "desk 4/b")
    note("an id", [str(one), repr(one), one.type, one.key, one == AgentId(AgentType("clerk"), "desk 4/b")])
    note("as a key", [len({one, AgentId.from_str(str(one))}), one == str(one)])
    note("a topic", [str(TopicId("news", "uk")), repr(TopicId.from_str("news/uk/north")), repr(AgentType("clerk"))])
    note("the default topic", [str(DefaultTopicId()), str(DefaultTopicId("news", "uk")), repr(DefaultTopicId())])
    note("equal topics", [DefaultTopicId() == TopicId("default", "default"), DefaultTopicId() == DefaultTopicId()])
    for name in ("a.b-c_1", "größe", "a b", "a:b", "a=b", "a/b", "", "a\n"):
        await outcome(f"the agent type {name!r}", lambda name=name: str(AgentId(name, "k")))
        await outcome(f"the topic type {name!r}", lambda name=name: str(TopicId(name, "k")))
    await outcome("an id with no slash", lambda: AgentId.from_str("clerk"))
    await outcome("a topic with no slash", lambda: TopicId.from_str("news"))


asyncio.run(main())
