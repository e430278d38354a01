"""What agents and runtimes promise each other, and the base class of agents."""

from __future__ import annotations

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Protocol, Self, TypedDict, TypeVar, runtime_checkable

from ._cancellation_token import CancellationToken
from ._context import MessageContext, making
from ._ids import AgentId, AgentType, TopicId
from ._serialization import MessageSerializer, try_get_known_serializers_for_type
from ._subscription import DefaultSubscription, Subscription, TypePrefixSubscription, TypeSubscription

T = TypeVar("T")
State = Mapping[str, Any]
Factory = Callable[[], T | Awaitable[T]]


class AgentMetadata(TypedDict):
    type: str
    key: str
    description: str


@runtime_checkable
class Agent(Protocol):
    @property
    def metadata(self) -> AgentMetadata: ...
    @property
    def id(self) -> AgentId: ...
    async def bind_id_and_runtime(self, id: AgentId, runtime: AgentRuntime) -> None: ...
    async def on_message(self, message: Any, ctx: MessageContext) -> Any: ...
    async def save_state(self) -> State: ...
    async def load_state(self, state: State) -> None: ...
    async def close(self) -> None: ...


@runtime_checkable
class AgentRuntime(Protocol):
    async def send_message(
        self,
        message: Any,
        recipient: AgentId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> Any: ...
    async def publish_message(
        self,
        message: Any,
        topic_id: TopicId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> None: ...
    async def register_factory(
        self, type: str | AgentType, agent_factory: Factory[Any], *, expected_class: type[Any] | None = None
    ) -> AgentType: ...
    async def register_agent_instance(self, agent_instance: Agent, agent_id: AgentId) -> AgentId: ...
    async def try_get_underlying_agent_instance(self, id: AgentId, type: type[Any] = Agent) -> Any: ...
    async def get(
        self, id_or_type: AgentId | AgentType | str, /, key: str = "default", *, lazy: bool = True
    ) -> AgentId: ...
    async def save_state(self) -> State: ...
    async def load_state(self, state: State) -> None: ...
    async def agent_metadata(self, agent: AgentId) -> AgentMetadata: ...
    async def agent_save_state(self, agent: AgentId) -> State: ...
    async def agent_load_state(self, agent: AgentId, state: State) -> None: ...
    async def add_subscription(self, subscription: Subscription) -> None: ...
    async def remove_subscription(self, id: str) -> None: ...
    def add_message_serializer(self, serializer: MessageSerializer[Any] | Sequence[MessageSerializer[Any]]) -> None: ...


async def resolved(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


class BaseAgent(ABC, Agent):
    _id: AgentId
    _runtime: AgentRuntime
    _class_topic_types: ClassVar[list[str]] = []

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._class_topic_types = []  # as in AutoGen, a subclass does not hear its parent's topics

    def __init__(self, description: str) -> None:
        if place := making.get():
            self._runtime, self._id = place
        if not isinstance(description, str):
            raise ValueError(f"An agent's description must be text, not {type(description).__name__}.")
        self._description = description

    @classmethod
    def _handles_types(cls) -> Sequence[type[Any]]:
        return ()

    @classmethod
    async def register(
        cls,
        runtime: AgentRuntime,
        type: str,
        factory: Factory[Self],
        *,
        skip_class_subscriptions: bool = False,
        skip_direct_message_subscription: bool = False,
    ) -> AgentType:
        if not isinstance(type, str):
            raise TypeError(f"register takes the type as text, not {type!r}.")
        cls._add_class_serializers(runtime)
        agent_type = await runtime.register_factory(type=AgentType(type), agent_factory=factory, expected_class=cls)
        for subscription in cls._subscriptions_for(type, skip_class_subscriptions, skip_direct_message_subscription):
            await runtime.add_subscription(subscription)
        return agent_type

    async def register_instance(
        self,
        runtime: AgentRuntime,
        agent_id: AgentId,
        *,
        skip_class_subscriptions: bool = True,
        skip_direct_message_subscription: bool = False,
    ) -> AgentId:
        (cls := type(self))._add_class_serializers(runtime)
        agent_id = await runtime.register_agent_instance(agent_instance=self, agent_id=agent_id)
        shared = cls._subscriptions_for(agent_id.type, skip_class_subscriptions, skip_direct_message_subscription)
        for subscription in (TypeSubscription(agent_id.key, agent_id.type), *shared):
            with suppress(ValueError):  # an earlier instance of the type has added it
                await runtime.add_subscription(subscription)
        return agent_id

    @classmethod
    def _subscriptions_for(cls, agent_type: str, skip_class: bool, skip_direct: bool) -> list[Subscription]:
        own = [] if skip_class else [DefaultSubscription(topic, agent_type) for topic in cls._class_topic_types]
        return [*own] if skip_direct else [*own, TypePrefixSubscription(f"{agent_type}:", agent_type)]

    @classmethod
    def _add_class_serializers(cls, runtime: AgentRuntime) -> None:
        for kind in cls._handles_types():
            if not (serializers := try_get_known_serializers_for_type(kind)):
                raise ValueError(
                    f"No serializers found for {kind}, which {cls.__name__} handles. "
                    "Make the message a dataclass or a Pydantic model."
                )
            runtime.add_message_serializer(serializers)

    async def bind_id_and_runtime(self, id: AgentId, runtime: AgentRuntime) -> None:
        if getattr(self, "_id", id) != id or getattr(self, "_runtime", runtime) is not runtime:
            raise RuntimeError(f"This agent is already bound to {self._id}. Make another for each id and runtime.")
        self._id, self._runtime = id, runtime

    @property
    def id(self) -> AgentId:
        return self._id

    @property
    def type(self) -> str:
        return self.id.type

    @property
    def runtime(self) -> AgentRuntime:
        return self._runtime

    @property
    def metadata(self) -> AgentMetadata:
        return AgentMetadata(key=self.id.key, type=self.id.type, description=self._description)

    async def on_message(self, message: Any, ctx: MessageContext) -> Any:
        return await self.on_message_impl(message, ctx)

    @abstractmethod
    async def on_message_impl(self, message: Any, ctx: MessageContext) -> Any: ...

    async def send_message(
        self,
        message: Any,
        recipient: AgentId,
        *,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> Any:
        return await self._runtime.send_message(
            message, recipient, sender=self.id, cancellation_token=cancellation_token, message_id=message_id
        )

    async def publish_message(
        self, message: Any, topic_id: TopicId, *, cancellation_token: CancellationToken | None = None
    ) -> None:
        await self._runtime.publish_message(message, topic_id, sender=self.id, cancellation_token=cancellation_token)

    async def save_state(self) -> State:
        warnings.warn(f"{type(self).__name__} has no save_state, so nothing of it is saved.", stacklevel=2)
        return {}

    async def load_state(self, state: State) -> None:
        warnings.warn(f"{type(self).__name__} has no load_state, so nothing of it is loaded.", stacklevel=2)

    async def close(self) -> None:
        """Called when the runtime closes."""


A = TypeVar("A", bound=BaseAgent)


def type_subscription(topic_type: str) -> Callable[[type[A]], type[A]]:
    def subscribe(cls: type[A]) -> type[A]:
        cls._class_topic_types.append(topic_type)
        return cls

    return subscribe


def default_subscription(cls: type[A] | None = None) -> Any:
    return type_subscription("default")(cls) if cls else type_subscription("default")


class AgentProxy:
    """An id with its runtime."""

    def __init__(self, agent: AgentId, runtime: AgentRuntime) -> None:
        self.id, self._runtime = agent, runtime

    @property
    def metadata(self) -> Awaitable[AgentMetadata]:
        return self._runtime.agent_metadata(self.id)

    async def send_message(self, message: Any, *, sender: AgentId, **options: Any) -> Any:
        return await self._runtime.send_message(message, self.id, sender=sender, **options)

    async def save_state(self) -> State:
        return await self._runtime.agent_save_state(self.id)

    async def load_state(self, state: State) -> None:
        await self._runtime.agent_load_state(self.id, state)
