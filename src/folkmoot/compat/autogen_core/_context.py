"""What a factory, a subscription or a handler can learn of where it is running."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from ._cancellation_token import CancellationToken
from ._ids import AgentId, AgentType, TopicId

if TYPE_CHECKING:
    from ._agent import AgentRuntime

T = TypeVar("T")

_MADE_UP = re.compile(r"[0-9a-f]{8,}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?", re.IGNORECASE)  # a UUID, token or time

making: ContextVar[tuple[AgentRuntime, AgentId] | None] = ContextVar("autogen_making", default=None)
subscribing: ContextVar[AgentType | None] = ContextVar("autogen_subscribing", default=None)
handling: ContextVar[AgentId | None] = ContextVar("autogen_handling", default=None)


@dataclass
class MessageContext:
    sender: AgentId | None
    topic_id: TopicId | None
    is_rpc: bool
    cancellation_token: CancellationToken
    message_id: str


@contextmanager
def _holding(variable: ContextVar[T | None], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _read(variable: ContextVar[T | None], place: str) -> T:
    if (value := variable.get()) is None:
        raise RuntimeError(f"This is known only inside {place}.")
    return value


def speaker(otherwise: str) -> str:
    """Whose call this is, for the bill and the journal: the agent's id, less what a program makes up on each run."""
    if not (agent := handling.get()):
        return otherwise
    key = _MADE_UP.sub("", agent.key).strip("-_")
    return agent.type if key in ("", "default") else f"{agent.type}/{key}"


class AgentInstantiationContext:
    @staticmethod
    def populate_context(ctx: tuple[AgentRuntime, AgentId]) -> AbstractContextManager[None]:
        return _holding(making, ctx)

    @staticmethod
    def current_runtime() -> AgentRuntime:
        return _read(making, "a factory that a runtime has called")[0]

    @staticmethod
    def current_agent_id() -> AgentId:
        return _read(making, "a factory that a runtime has called")[1]

    @staticmethod
    def is_in_factory_call() -> bool:
        return making.get() is not None


class SubscriptionInstantiationContext:
    @staticmethod
    def populate_context(ctx: AgentType) -> AbstractContextManager[None]:
        return _holding(subscribing, ctx)

    @staticmethod
    def agent_type() -> AgentType:
        return _read(subscribing, "a function that lists subscriptions for a registration")


class MessageHandlerContext:
    @staticmethod
    def populate_context(ctx: AgentId) -> AbstractContextManager[None]:
        return _holding(handling, ctx)

    @staticmethod
    def agent_id() -> AgentId:
        return _read(handling, "a message handler")
