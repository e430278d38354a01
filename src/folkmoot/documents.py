"""PDFs, as a task or a tool's result holds them."""

from __future__ import annotations

import base64
import io
import logging
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import ClassVar

from folkmoot.errors import ConfigError

# Anthropic takes requests of 32 MB, and base64 makes a file a third larger. No provider reads more pages than Gemini.
MAX_DOCUMENT_BYTES = 20_000_000
MAX_PAGES = 1000


@dataclass(frozen=True, slots=True)
class Document:
    """A PDF in a task or a tool's result. Make one with `from_file` or `from_bytes`, which count its `pages`."""

    media_type: ClassVar[str] = "application/pdf"
    name: str
    pages: int
    base64: str = field(repr=False)

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "document.pdf") -> Document:
        """A PDF that is in memory. One that is broken, encrypted or too large raises `ConfigError`.

        Args:
            data: The bytes of the file.
            name: What the model, transcripts and errors call it.
        """
        try:
            pages = _count_pages(data)
        except ValueError as problem:
            raise ConfigError(f'Can\'t use the document "{name}": {problem}') from None
        # OpenAI tells a file's type by its name, and Anthropic takes a title of 500 characters.
        stem = name.encode(errors="replace").decode().strip()[:200] or "document"
        return cls(stem if stem.lower().endswith(".pdf") else f"{stem}.pdf", pages, base64.b64encode(data).decode())

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Document:
        """The PDF at `path`, under its file's name. One that can't be used raises `ConfigError`."""
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(MAX_DOCUMENT_BYTES + 1), Path(path).name)
        except OSError as error:
            raise ConfigError(f'Can\'t use the document "{path}": {error.strerror or error}.') from None

    @property
    def data_url(self) -> str:
        """The file as a `data:` URL."""
        return f"data:{self.media_type};base64,{self.base64}"


def _count_pages(data: bytes) -> int:
    """Raises `ValueError` with the reason why no provider would read it."""
    import pypdf

    if not isinstance(data, bytes | bytearray):
        raise ValueError(f"it must be bytes, not {type(data).__name__}. For a path, use Document.from_file.")
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ValueError(f"it is over {MAX_DOCUMENT_BYTES // 10**6} MB. Split it, or compress its pictures.")
    if b"%PDF-" not in data[:1024]:
        raise ValueError("it is not a PDF. Export it as one, or pass its text.")
    logger = logging.getLogger("pypdf")
    if not logger.handlers:  # or its remarks on a flawed file go to standard error
        logger.addHandler(logging.NullHandler())
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        pages = None if reader.is_encrypted else len(reader.pages)
    except pypdf.errors.DependencyError:  # for the cipher
        pages = None
    except Exception as error:  # a damaged file can fail in any way
        raise ValueError(f"it is damaged ({str(error)[:200] or type(error).__name__}). Export it again.") from None
    if pages is None:
        raise ValueError("it is encrypted. Save a copy with no password or restrictions.")
    if not 0 < pages <= MAX_PAGES:
        raise ValueError(f"it has {pages:,} pages, and a model reads from 1 to {MAX_PAGES:,}. Split it.")
    return pages
