"""What the journal keeps of another framework's call, in the `native` field of its reply. It has no header but one."""

from __future__ import annotations

import base64
import zlib
from typing import Any, NamedTuple

from folkmoot.events import CallEnded
from folkmoot.journal.log import Log


class Delta(NamedTuple):
    """The first `start` characters of the request at the step `base`, then `new`, then its last `end` characters."""

    base: str
    start: int
    new: str
    end: int


class Recording(NamedTuple):
    """A request and its response.

    Attributes:
        request: The fields of its `Delta`.
        follows: The step whose conversation it carries on, or "".
        body: The response as the program got it, compressed.
        is_whole: False if the program hung up on a stream.
        ids: Those of the response and its items, where the provider keeps them.
    """

    request: tuple[str, int, str, int]
    follows: str
    status: int
    content_type: str
    body: str
    is_whole: bool
    ids: list[str]

    @classmethod
    def of(cls, ended: CallEnded | None) -> Recording | None:
        """The recording in a reply, if it is one of another framework's."""
        stored = ended.native.get("http") if ended and isinstance(ended.native, dict) else None
        return cls(**{field: stored[field] for field in cls._fields}) if stored else None

    def as_native(self) -> dict[str, Any]:
        """It as JSON."""
        return {"http": self._asdict() | {"request": list(self.request)}}

    @property
    def content(self) -> bytes:
        """The response's body."""
        return zlib.decompress(base64.b64decode(self.body))


def request_at(log: Log, step: str) -> str:
    """The text of the request that was answered at `step`, or "" if none was."""
    deltas: list[Delta] = []
    while step and (recording := Recording.of(log.find(CallEnded, step))):
        deltas.append(Delta(*recording.request))
        step = deltas[-1].base
    text = ""
    for delta in reversed(deltas):
        text = text[: delta.start] + delta.new + text[len(text) - delta.end :]
    return text


def compress(content: bytes) -> str:
    """A stream repeats its envelope with every token, and so shrinks about twentyfold."""
    return base64.b64encode(zlib.compress(content, 1)).decode()
