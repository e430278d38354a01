"""What the runtime needs of an actor: its handlers, and the type of its state."""

from __future__ import annotations

import inspect
import secrets
from collections.abc import Awaitable, Callable, Mapping
from types import UnionType
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, Union, get_args, get_origin

from folkmoot.actors.addresses import ActorId
from folkmoot.actors.codec import Codec, codec_for, is_record
from folkmoot.actors.envelope import handling
from folkmoot.errors import ConfigError
from folkmoot.store import Store
from folkmoot.values import hints_of

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


def handler(method: F) -> F:
    """Mark an async method as the one for the messages of the type that its parameter is annotated with."""
    is_async: bool = inspect.iscoroutinefunction(method)
    if not is_async:
        raise ConfigError(f'The handler {getattr(method, "__qualname__", method)} must be an "async def".')
    method._is_handler = True  # type: ignore[attr-defined]
    return method


class ActorBase(Generic[S]):
    """All of `Actor` but the type of `runtime`, so that the runtime's parts need not import the runtime."""

    id: ActorId
    runtime: Any
    state: S
    _store: Store | None = None  # where its state is kept, unless that is in memory
    _state_type: ClassVar[Any] = None
    _needs_journal: ClassVar[bool] = False
    _found_handlers: ClassVar[Mapping[str, Handler]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in vars(cls).get("__orig_bases__", ()):
            is_actor = isinstance(origin := get_origin(base), type) and issubclass(origin, ActorBase)
            if is_actor and cls._state_type is None and not isinstance(get_args(base)[0], TypeVar):
                cls._state_type = get_args(base)[0]

    @property
    def idempotency_key(self) -> str:
        """The id of the message in hand. It is the same each time that the message is delivered."""
        if not (envelope := handling.get()):
            raise ConfigError("idempotency_key belongs to a message, so read it within a handler.")
        envelope.id = envelope.id or secrets.token_hex(12)
        return envelope.id

    def _handlers(self) -> Mapping[str, Handler]:
        return handlers_of(type(self))


class Handler(NamedTuple):
    function: Callable[[Any, Any], Awaitable[Any]]
    message: Codec
    reply: Codec


def handlers_of(cls: type[ActorBase[Any]]) -> Mapping[str, Handler]:
    """The class's handlers, by the name of the message that each takes."""
    if "_found_handlers" not in vars(cls):
        cls._found_handlers = _find_handlers(cls)
    return cls._found_handlers


def _find_handlers(cls: type[ActorBase[Any]]) -> Mapping[str, Handler]:
    found: dict[str, Handler] = {}
    marked = (
        name for base in cls.__mro__ for name, one in vars(base).items() if getattr(one, "_is_handler", 0) is True
    )
    for name in dict.fromkeys(marked):
        function = getattr(cls, name)
        hints, parameters = hints_of(function), list(inspect.signature(function).parameters)
        hint = hints.get(parameters[1]) if len(parameters) == 2 else None
        for taken in get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,):
            if not (taken is str or is_record(taken)):
                raise ConfigError(
                    f"{cls.__name__}.{name} must take one message, annotated as a dataclass, a pydantic model or str."
                )
            if other := found.get(taken.__name__):
                raise ConfigError(
                    f"{cls.__name__} has two handlers for messages named {taken.__name__}: "
                    f"{other.function.__name__} and {name}. Keep one."
                )
            found[taken.__name__] = Handler(function, codec_for(taken), codec_for(hints.get("return", Any)))
    if not found:
        raise ConfigError(f"{cls.__name__} has no handlers. Mark an async method with @handler.")
    if cls._state_type is not None:
        codec_for(cls._state_type)
    return found


def handler_for(handlers: Mapping[str, Handler], kinds: tuple[str, ...]) -> Handler | None:
    for kind in kinds:
        if kind in handlers:
            return handlers[kind]
    return None
