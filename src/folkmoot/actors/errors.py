"""Why a message got no reply."""

from typing import Literal

from folkmoot.errors import FolkmootError, StoreError

ActorFault = Literal[
    "bad-message",
    "bad-state",
    "cycle",
    "lost",
    "mailbox-full",
    "no-handler",
    "no-worker",
    "not-here",
    "other-store",
    "timeout",
    "too-large",
    "unknown-type",
    "unreachable",
]


class ActorError(FolkmootError):
    """A message got no reply, and left its actor's state as it was. `code` says why."""

    def __init__(self, message: str, code: ActorFault = "lost") -> None:
        super().__init__(message)
        self.code = code


class Superseded(StoreError):
    """The envelope was withdrawn or claimed by another, or the state has changed, so nothing was committed."""


def too_large(what: str, size: int, limit: int) -> ActorError:
    """The error for `what`, which has `size` bytes."""
    return ActorError(
        f"{what} is {size:,} bytes, and the limit is {limit:,}. "
        "Send less, or raise max_message_bytes on both the sender and its workers.",
        "too-large",
    )
