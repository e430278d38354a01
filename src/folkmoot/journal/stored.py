"""A message as plain values, with the tool calls that ride on it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from folkmoot.documents import Document
from folkmoot.messages import Attachment, Image, Message, ToolRound, ToolUse, carrying
from folkmoot.values import plain


def dump_message(message: Message) -> dict[str, Any]:
    """Its fields, less those that are empty."""
    stored = {name: value for name, value in plain(message).items() if value is not None and value != []}
    return stored | {"rounds": plain(message.tool_rounds)} if message.tool_rounds else stored


def load_message(stored: dict[str, Any]) -> Message:
    """It again, with its data as plain values."""
    images, documents = load_images(stored.get("images", ())), load_documents(stored.get("documents", ()))
    message = Message(stored["speaker"], stored["text"], stored.get("data"), images, documents=documents)
    return carrying(message, map(_load_round, stored["rounds"])) if "rounds" in stored else message


def load_images(stored: Iterable[dict[str, Any]]) -> tuple[Image, ...]:
    """Images from their plain form."""
    return tuple(Image(**image) for image in stored)


def load_documents(stored: Iterable[dict[str, Any]]) -> tuple[Document, ...]:
    """Documents from their plain form."""
    return tuple(Document(**document) for document in stored)


def load_attachment(stored: dict[str, Any]) -> Attachment:
    """An image or a document from its plain form."""
    return Document(**stored) if "pages" in stored else Image(**stored)


def _load_round(stored: list[Any]) -> ToolRound:
    round = ToolRound(*stored)
    return round._replace(uses=tuple(_load_use(ToolUse(*use)) for use in round.uses))


def _load_use(use: ToolUse) -> ToolUse:
    return use._replace(images=load_images(plain(use.images)), documents=load_documents(plain(use.documents)))
