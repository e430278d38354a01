"""Agents that take messages by their exact type, as a function's annotations declare it."""

from __future__ import annotations

import inspect
import logging
import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, wraps
from types import NoneType, UnionType
from typing import Any, Literal, Protocol, Union, get_args, get_origin, get_type_hints

from ._agent import AgentRuntime, BaseAgent, Factory, State, resolved
from ._cancellation_token import CancellationToken
from ._context import MessageContext, SubscriptionInstantiationContext
from ._ids import AgentId, AgentType, TopicId
from ._serialization import try_get_known_serializers_for_type
from ._subscription import Subscription
from .exceptions import CantHandleException
from .logging import ROOT_LOGGER_NAME

logger = logging.getLogger(ROOT_LOGGER_NAME)

Handler = Callable[[Any, Any, MessageContext], Awaitable[Any]]
Match = Callable[[Any, MessageContext], bool]


def _declared(function: Handler) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The types that `function` takes as its `message`, and those that it returns."""
    hints = get_type_hints(function)
    if "message" not in hints or "return" not in hints:
        raise AssertionError(f"{function.__name__} needs annotations on a parameter called message and on its return.")
    takes, returns = (
        get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        for hint in (hints["message"], hints["return"])
    )
    return takes, returns


@dataclass(frozen=True, slots=True)
class _Route:
    takes: tuple[Any, ...]
    is_rpc: bool | None
    match: Match | None

    def accepts(self, message: Any, ctx: MessageContext) -> bool:
        return self.is_rpc in (None, ctx.is_rpc) and (self.match is None or self.match(message, ctx))


def _handler(func: Handler | None, is_rpc: bool | None, strict: bool, match: Match | None) -> Any:
    if func is None:
        return partial(_handler, is_rpc=is_rpc, strict=strict, match=match)
    if not callable(func):
        raise ValueError("A handler's options are given by name, as strict= and match=.")
    takes, returns = _declared(func)
    if all(map(get_origin, takes)) or all(map(get_origin, returns)):  # no value's exact type is list[str]
        raise AssertionError(f"{func.__name__} must take and return classes. Put a list or the like in a dataclass.")
    if is_rpc is False:
        returns = (NoneType,)

    def check(value: Any, types: tuple[Any, ...], verb: str, error: type[Exception]) -> None:
        if type(value) not in types and Any not in types:
            names = " or ".join(getattr(kind, "__name__", str(kind)) for kind in types)
            problem = f"{func.__qualname__} must {verb} {names}, not {type(value).__name__}."
            if strict:
                raise error(problem)
            logger.warning(problem)

    @wraps(func)
    async def checked(self: Any, message: Any, ctx: MessageContext) -> Any:
        check(message, takes, "take", CantHandleException)
        reply = await func(self, message, ctx)
        check(reply, returns, "return", ValueError)
        return reply

    vars(checked)["route"] = _Route(takes, is_rpc, match)
    return checked


def message_handler(func: Handler | None = None, *, strict: bool = True, match: Match | None = None) -> Any:
    return _handler(func, None, strict, match)


def rpc(func: Handler | None = None, *, strict: bool = True, match: Match | None = None) -> Any:
    """A handler of sends alone."""
    return _handler(func, True, strict, match)


def event(func: Handler | None = None, *, strict: bool = True, match: Match | None = None) -> Any:
    """A handler of publishes alone."""
    return _handler(func, False, strict, match)


@cache
def _routes_of(cls: type) -> dict[type[Any], list[tuple[_Route, Handler]]]:
    """For each type of message, its handlers in the order of their names."""
    routes: dict[type[Any], list[tuple[_Route, Handler]]] = {}
    for _, function in inspect.getmembers(cls):
        if isinstance(route := getattr(function, "route", None), _Route):
            for kind in route.takes:
                routes.setdefault(kind, []).append((route, function))
    return routes


class RoutedAgent(BaseAgent):
    @classmethod
    def _handles_types(cls) -> Sequence[type[Any]]:
        return list(_routes_of(cls))

    async def on_message_impl(self, message: Any, ctx: MessageContext) -> Any:
        for route, handler in _routes_of(type(self)).get(type(message), ()):
            if route.accepts(message, ctx):
                return await handler(self, message, ctx)
        return await self.on_unhandled_message(message, ctx)

    async def on_unhandled_message(self, message: Any, ctx: MessageContext) -> Any:
        logger.info("Unhandled message: %s", message)


class ClosureContext(Protocol):
    @property
    def id(self) -> AgentId: ...
    async def send_message(
        self,
        message: Any,
        recipient: AgentId,
        *,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> Any: ...
    async def publish_message(
        self, message: Any, topic_id: TopicId, *, cancellation_token: CancellationToken | None = None
    ) -> None: ...


Policy = Literal["error", "warn", "ignore"]


class ClosureAgent(BaseAgent):
    """A function `(agent, message, ctx)` as an agent."""

    def __init__(self, description: str, closure: Handler, *, unknown_type_policy: Policy = "warn") -> None:
        super().__init__(description)
        self._closure, self._takes, self._policy = closure, _declared(closure)[0], unknown_type_policy

    @classmethod
    async def register_closure(
        cls,
        runtime: AgentRuntime,
        type: str,
        closure: Handler,
        *,
        unknown_type_policy: Policy = "warn",
        skip_direct_message_subscription: bool = False,
        description: str = "",
        subscriptions: Factory[list[Subscription]] | None = None,
    ) -> AgentType:
        if len(inspect.signature(closure).parameters) != 3:
            raise AssertionError(f"{closure.__name__} must take three parameters: the agent, message and its context.")
        for kind in _declared(closure)[0]:
            runtime.add_message_serializer(try_get_known_serializers_for_type(kind))
        factory = partial(cls, description, closure, unknown_type_policy=unknown_type_policy)
        agent_type = await cls.register(
            runtime, type, factory, skip_direct_message_subscription=skip_direct_message_subscription
        )
        with SubscriptionInstantiationContext.populate_context(agent_type):
            wanted = await resolved(subscriptions()) if subscriptions else []
        for subscription in wanted:
            await runtime.add_subscription(subscription)
        return agent_type

    async def on_message_impl(self, message: Any, ctx: MessageContext) -> Any:
        if type(message) not in self._takes and self._policy != "ignore":
            problem = f'{self.id} takes no {type(message).__name__}. To pass it on, set unknown_type_policy="ignore".'
            if self._policy == "error":
                raise CantHandleException(problem)
            return warnings.warn(problem, stacklevel=1)
        return await self._closure(self, message, ctx)

    async def save_state(self) -> State:
        return {}

    async def load_state(self, state: State) -> None:
        pass
