"""`Actor`: the class that a user extends."""

from typing import TypeVar

from folkmoot.actors.handlers import ActorBase
from folkmoot.actors.runtime import Runtime

S = TypeVar("S")


class Actor(ActorBase[S]):
    """An object that handles one message at a time. `state`, of the type in brackets, is all that outlives it.

    Mark each method that takes a message with `@handler`. The attributes are set after `__init__`, which may set
    `state` to what a new key starts with.

    Attributes:
        id: Its type and key.
        runtime: The runtime that serves it, for sending messages of its own.
        state: Saved when a handler returns, and put back when one raises.
    """

    runtime: Runtime
