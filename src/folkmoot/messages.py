"""What members say to each other."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from folkmoot.errors import ConfigError
from folkmoot.prompts import cuts

USER = "user"
MAX_IMAGE_BYTES = 20_000_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, slots=True)
class Image:
    """A picture in a task or a tool's result. Make one with `from_file` or `from_bytes`."""

    media_type: str
    base64: str = field(repr=False)

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Image:
        if media_type not in _IMAGE_TYPES:
            raise ConfigError(f"Models don't read {media_type} as an image. Use PNG, JPEG, GIF or WebP.")
        if not 0 < len(data) <= MAX_IMAGE_BYTES:
            raise ConfigError(f"An image can't be empty or over {MAX_IMAGE_BYTES // 10**6} MB. Scale it down.")
        return cls(media_type, base64.b64encode(data).decode())

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Image:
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


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of a transcript. `data` is the parsed object when the speaker has an output type."""

    speaker: str
    text: str
    data: Any = None
    images: tuple[Image, ...] = ()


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


def content(parts: Sequence[str | Image]) -> tuple[str, tuple[Image, ...]]:
    """Sort mixed parts into one text and the images."""
    text = "\n".join(part for part in parts if isinstance(part, str))
    return encodable(text), tuple(part for part in parts if isinstance(part, Image))
