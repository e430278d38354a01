"""A message as plain values, with the tool calls that ride on it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from folkmoot.messages import Image, Message, ToolRound, ToolUse, carrying
from folkmoot.values import plain


def dump_message(message: Message) -> dict[str, Any]:
    """Its fields, less those that are empty."""
    stored = {name: value for name, value in plain(message).items() if value is not None and value != []}
    return stored | {"rounds": plain(message.tool_rounds)} if message.tool_rounds else stored


def load_message(stored: dict[str, Any]) -> Message:
    """It again, with its data as plain values."""
    message = Message(stored["speaker"], stored["text"], stored.get("data"), load_images(stored.get("images", ())))
    return carrying(message, map(_load_round, stored["rounds"])) if "rounds" in stored else message


def load_images(stored: Iterable[dict[str, Any]]) -> tuple[Image, ...]:
    """Images from their plain form."""
    return tuple(Image(**image) for image in stored)


def _load_round(stored: list[Any]) -> ToolRound:
    round = ToolRound(*stored)
    uses = (ToolUse(*use) for use in round.uses)
    return round._replace(uses=tuple(use._replace(images=load_images(plain(use.images))) for use in uses))
