"""What members say to each other."""

from __future__ import annotations

import base64
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex

from folkmoot.documents import Document
from folkmoot.errors import ConfigError
from folkmoot.prompts import cuts

USER = "user"
MAX_IMAGE_BYTES = 20_000_000
# The metadata of a field that pydantic and `plain` leave out when it is empty, so that older forms stay as they were.
OMITTED_IF_EMPTY = {"exclude_if": operator.not_}
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, slots=True)
class Image:
    """A picture in a task or a tool's result. Make one with `from_file` or `from_bytes`."""

    media_type: str
    base64: str = field(repr=False)

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Image:
        """A picture that is in memory, of a type such as "image/png". One that can't be used raises `ConfigError`."""
        if media_type not in _IMAGE_TYPES:
            raise ConfigError(f"Models don't read {media_type} as an image. Use PNG, JPEG, GIF or WebP.")
        if not 0 < len(data) <= MAX_IMAGE_BYTES:
            raise ConfigError(f"An image can't be empty or over {MAX_IMAGE_BYTES // 10**6} MB. Scale it down.")
        return cls(media_type, base64.b64encode(data).decode())

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Image:
        """The PNG, JPEG, GIF or WebP file at `path`. One that can't be used raises `ConfigError`."""
        import mimetypes

        mimetypes.add_type("image/webp", ".webp")  # missing before Python 3.13
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(MAX_IMAGE_BYTES + 1), mimetypes.guess_type(path)[0] or "this file")
        except (OSError, ConfigError) as error:
            raise ConfigError(f"Can't use the image {path}: {error}") from None

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class ToolUse(NamedTuple):
    """A tool call, and what came of it."""

    id: str
    name: str
    arguments: str
    result: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    documents: tuple[Document, ...] = ()


class ToolRound(NamedTuple):
    """A reply in which the member `by` called tools. It led up to the message that carries it.

    If it `is_unfinished`, it came after that message instead, in a turn that never ended.
    """

    by: str
    text: str
    uses: tuple[ToolUse, ...]
    native: Any = None
    model: str = ""
    is_unfinished: bool = False


class _Carrier:
    """What rides beside a message's fields, and so outside its `==`, its `repr` and its JSON."""

    __slots__ = ("_is_checked", "_tool_rounds")

    @property
    def tool_rounds(self) -> tuple[ToolRound, ...]:
        """The tool calls behind it. As `history`, they go back to the member that made them."""
        return getattr(self, "_tool_rounds", ())

    @property
    def is_checked(self) -> bool:
        """Whether it has passed a run's `on_input` hooks."""
        return getattr(self, "_is_checked", False)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if isinstance(self, Message) and (self.tool_rounds or self.is_checked):
            return carrying, (replace(self), self.tool_rounds, self.is_checked)
        return super().__reduce_ex__(protocol)


@dataclass(frozen=True, slots=True)
class Message(_Carrier):
    """One entry of a transcript. `data` is the parsed object when the speaker has an output type."""

    speaker: str
    text: str
    data: Any = None
    images: tuple[Image, ...] = ()
    documents: tuple[Document, ...] = field(default=(), kw_only=True, metadata=OMITTED_IF_EMPTY)

    def __repr__(self) -> str:
        shown = [one.name for one in fields(self) if one.name != "documents" or self.documents]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


def carrying(message: Message, tool_rounds: Iterable[ToolRound], is_checked: bool = False) -> Message:
    """An equal message, with these riding on it."""
    copy = replace(message)
    object.__setattr__(copy, "_tool_rounds", tuple(tool_rounds))
    object.__setattr__(copy, "_is_checked", is_checked or message.is_checked)
    return copy


def encodable(text: str) -> str:
    """Replace lone surrogates, which broken JSON and odd file names yield and UTF-8 can't hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def clip(text: str, limit: int, gap: str | None = None) -> str:
    """Shorten `text` to about `limit` UTF-8 bytes, keeping both ends and saying in the `gap` what went."""
    data = text.encode()
    if len(data) <= limit:
        return text
    notice = (gap or cuts.GAP).format(size=len(data))
    kept = max(limit - len(notice), 0)
    tail = kept // 4
    return data[: kept - tail].decode(errors="ignore") + notice + data[len(data) - tail :].decode(errors="ignore")


def printable(text: str) -> str:
    """Replace the control characters with which text could drive a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


Attachment = Image | Document


class Content(NamedTuple):
    """What a task or a tool's result holds."""

    text: str
    images: tuple[Image, ...] = ()
    documents: tuple[Document, ...] = ()

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """Its images, and then its documents."""
        return (*self.images, *self.documents)

    def said_by(self, speaker: str) -> Message:
        """It, as a message."""
        return Message(speaker, self.text, images=self.images, documents=self.documents)


def content(parts: Sequence[str | Attachment]) -> Content:
    """Sort mixed parts into one text, the images and the documents."""
    return Content(
        encodable("\n".join(part for part in parts if isinstance(part, str))),
        tuple(part for part in parts if isinstance(part, Image)),
        tuple(part for part in parts if isinstance(part, Document)),
    )
