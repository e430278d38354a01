"""Subscriptions: which agent hears a topic. Ours all pick the agent whose key is the topic's source."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from ._context import handling, subscribing
from ._ids import AgentId, AgentType, TopicId, type_name
from .exceptions import CantHandleException


@runtime_checkable
class Subscription(Protocol):
    @property
    def id(self) -> str: ...
    def is_match(self, topic_id: TopicId) -> bool: ...
    def map_to_agent(self, topic_id: TopicId) -> AgentId: ...


class _BySource(ABC):
    def __init__(self, topic: str, agent_type: str | AgentType, id: str | None) -> None:
        self._topic_type = topic
        self.agent_type = self._agent_type = type_name(agent_type)
        self.id = id or str(uuid.uuid4())

    @abstractmethod
    def is_match(self, topic_id: TopicId) -> bool: ...

    def map_to_agent(self, topic_id: TopicId) -> AgentId:
        if not self.is_match(topic_id):
            raise CantHandleException(f'A subscription to "{self._topic_type}" does not cover the topic {topic_id}.')
        return AgentId(self.agent_type, topic_id.source)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _BySource)
            and isinstance(self, TypeSubscription) == isinstance(other, TypeSubscription)
            and (self.id == other.id or (self._topic_type, self.agent_type) == (other._topic_type, other.agent_type))
        )


class TypeSubscription(_BySource):
    def __init__(self, topic_type: str, agent_type: str | AgentType, id: str | None = None) -> None:
        super().__init__(topic_type, agent_type, id)
        self.topic_type = topic_type

    def is_match(self, topic_id: TopicId) -> bool:
        return topic_id.type == self.topic_type


class TypePrefixSubscription(_BySource):
    def __init__(self, topic_type_prefix: str, agent_type: str | AgentType, id: str | None = None) -> None:
        super().__init__(topic_type_prefix, agent_type, id)
        self.topic_type_prefix = topic_type_prefix

    def is_match(self, topic_id: TopicId) -> bool:
        return topic_id.type.startswith(self.topic_type_prefix)


class DefaultSubscription(TypeSubscription):
    def __init__(self, topic_type: str = "default", agent_type: str | AgentType | None = None) -> None:
        if (agent_type := agent_type or subscribing.get()) is None:
            raise CantHandleException("Outside a registration, DefaultSubscription needs agent_type=.")
        super().__init__(topic_type, agent_type)


class DefaultTopicId(TopicId):
    def __init__(self, type: str = "default", source: str | None = None) -> None:
        if source is None:
            source = agent.key if (agent := handling.get()) else "default"
        super().__init__(type, source)


class Subscriptions:
    """A runtime's subscriptions, in the order they were added."""

    def __init__(self, subscriptions: Iterable[Subscription] = ()) -> None:
        self.by_id = {subscription.id: subscription for subscription in subscriptions}

    def add(self, subscription: Subscription) -> None:
        if subscription.id in self.by_id or subscription in self.by_id.values():
            raise ValueError("Subscription already exists, so it need not be added again.")
        self.by_id[subscription.id] = subscription

    def remove(self, id: str) -> None:
        if self.by_id.pop(id, None) is None:
            raise ValueError(f"Subscription does not exist: none has the id {id!r}.")

    def recipients(self, topic_id: TopicId, sender: AgentId | None) -> list[AgentId]:
        subscribed = (one.map_to_agent(topic_id) for one in self.by_id.values() if one.is_match(topic_id))
        return [agent for agent in subscribed if agent != sender]
