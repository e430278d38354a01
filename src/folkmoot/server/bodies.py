"""Reading what the protocols' clients send."""

from __future__ import annotations

from base64 import b64decode
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError

from folkmoot import loops
from folkmoot.documents import Document
from folkmoot.errors import ConfigError
from folkmoot.messages import Attachment, Image
from folkmoot.server.errors import malformed
from folkmoot.teamfile import Team

Body = TypeVar("Body", bound=BaseModel)


async def read_body(request: Request, shape: type[Body]) -> Body:
    """The request's JSON as a `shape`, or a refusal that says what is wrong with it."""
    try:
        return shape.model_validate_json(await request.body())
    except ValidationError as error:
        raise malformed(error) from None


def salt_for(request: Request, team: Team) -> str:
    """What to mix into a stored digest of a client's message.

    What a hook removes must not be found again by guessing at a digest, so for a team with hooks it is the request's
    credentials, which are never stored. Other teams store the message itself.
    """
    return request.headers.get("authorization", "") if getattr(team.runnable, "hooks", ()) else ""


def image_from_base64(text: str, media_type: str) -> Image:
    """An image that was sent as base64."""
    return Image.from_bytes(_decoded(text, "An image"), media_type)


def document_from_base64(text: str, name: str) -> Document:
    """A PDF that was sent as base64."""
    return Document.from_bytes(_decoded(text, f'"{name}"'), name)


async def attachment_from_bytes(data: bytes, media_type: str, name: str = "") -> Attachment:
    """An image or a PDF, as its `media_type` says. A PDF is parsed in a thread, since that can be slow."""
    media_type = media_type.partition(";")[0].strip().lower()
    if media_type == Document.media_type:
        document: Document = await loops.call(Document.from_bytes, data, name or "document.pdf")
        return document
    if not media_type.startswith("image/"):
        raise ConfigError(f'A team reads images and PDFs, not a file of the type "{media_type[:100]}". Send its text.')
    return Image.from_bytes(data, media_type)


async def attachment_from_base64(text: str, media_type: str, name: str = "") -> Attachment:
    """One that was sent as base64."""
    return await attachment_from_bytes(_decoded(text, "A file"), media_type, name)


async def attachment_from_url(url: str, name: str = "") -> Attachment:
    """One that was sent as a `data:` URL. The server fetches nothing that a request names."""
    head, _, text = url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise ConfigError("This server doesn't fetch files. Send the image or PDF itself, as a data: URL in base64.")
    return await attachment_from_base64(text, head.removeprefix("data:"), name)


def _decoded(text: str, what: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise ConfigError(f"{what} is not valid base64. Send its bytes alone, with no data: prefix.") from None
