"""What the translations to and from every API have in common."""

from __future__ import annotations

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

from folkmoot.models.wire import Item, Reply, ToolCall

Json = dict[str, Any]

# Stands for a tool's blank result, which some providers reject and any model may misread.
NO_OUTPUT = "(no output)"


class Reader(Protocol):
    """Builds a `Reply` from one whole response, or from the events of a stream."""

    def feed(self, event: Json) -> str:
        """Take the next event, and return the text that it adds."""

    def reply(self) -> Reply: ...


def new_call_id() -> str:
    return f"call_{secrets.token_hex(8)}"


def native(item: Item, api: str) -> Any:
    """What `item` must carry back. It is filed under its API, since one model's name can be served by several."""
    return item.native.get(api) if isinstance(item.native, dict) else None


def result_text(item: Item) -> str:
    return item.text if item.text.strip() else NO_OUTPUT


def with_legal_ids(items: Iterable[Item], legal: str = r"[\w-]{1,40}") -> Iterator[Item]:
    """`items`, with every call id unique and `legal`, whoever made it. An id depends only on the items before it."""
    used: set[str] = set()
    waiting: dict[str, list[str]] = {}

    def rename(call: ToolCall) -> ToolCall:
        fresh = call.id
        while fresh in used or not re.fullmatch(legal, fresh, re.ASCII):
            fresh = hashlib.sha256(f"{len(used)} {fresh}".encode()).hexdigest()[:9]
        used.add(fresh)
        waiting.setdefault(call.id, []).append(fresh)
        return replace(call, id=fresh)

    for item in items:
        if item.tool_calls:
            yield replace(item, tool_calls=tuple(map(rename, item.tool_calls)))
        elif item.call:
            yield replace(item, call=replace(item.call, id=waiting[item.call.id].pop(0)))
        else:
            yield item


def images_after_results(items: Iterable[Item]) -> Iterator[Item]:
    """`items` for an API whose tool results hold only text: their images follow the last result, as the user's."""
    shown: list[Item] = []

    def with_shown(item: Item) -> Item:
        sources = ", ".join(result.call.name for result in shown if result.call)
        images = tuple(image for result in (*shown, item) for image in result.images)
        shown.clear()
        return Item("user", f"[Images from {sources}]\n{item.text}".rstrip(), images)

    for item in items:
        if item.call and item.images:
            shown.append(item)
        elif shown and item.role == "user":
            item = with_shown(item)
        elif shown and item.role == "assistant":
            yield with_shown(Item("user"))
        yield item
    if shown:
        yield with_shown(Item("user"))
