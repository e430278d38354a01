"""What the translations to and from every API have in common."""

from __future__ import annotations

import hashlib
import json
import math
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import astuple, replace
from typing import Any

from folkmoot.errors import ModelError
from folkmoot.messages import encodable
from folkmoot.models.faults import SHAPE_ERRORS, misshapen, provider_error, reading_reply
from folkmoot.models.wire import Item, OnText, Reply, Request, ToolCall, wire_name
from folkmoot.prompts.providers import NO_OUTPUT, attachments_from
from folkmoot.usage import Tokens

Json = dict[str, Any]

# The event for the `[DONE]` that ends a stream in OpenAI's formats.
DONE: Json = {"type": "[DONE]"}


class Reader:
    """Builds a `Reply` from one whole response, or from the events of a stream. It needs no client."""

    def __init__(self) -> None:
        self._began = False  # whether the model has put out anything, be it only reasoning
        self._unread_reasoning: list[str] = []

    def feed(self, event: Json) -> str:
        """Take the next event, and return the text that it adds to the answer."""
        raise NotImplementedError

    def reply(self) -> Reply:
        """The reply, once all its events are in. It raises `ModelError` if they stopped short."""
        raise NotImplementedError

    def relay(self, event: Json, request: Request, on_text: OnText | None) -> None:
        """Take the next event, and pass what it adds to the request's listeners."""
        try:  # `reading_reply` is too dear to enter for every chunk
            text = self.feed(event)
            reasoning = "".join(self._unread_reasoning)
        except SHAPE_ERRORS as error:
            raise misshapen(error) from None
        self._unread_reasoning.clear()
        if reasoning and request.on_reasoning:
            request.on_reasoning(reasoning)
        if on_text:
            on_text(text)

    def finish(self) -> Reply:
        """`reply`, checked and made fit to store. Events of the wrong shape are the server's fault."""
        with reading_reply():
            reply = self.reply()
            parts = [reply.text, *(part for call in reply.tool_calls for part in astuple(call))]
            if not all(isinstance(part, str) for part in parts):
                raise TypeError("its text or a tool call is not text")
        if reply.native:  # it will be sent again, and a lone surrogate in it could not be
            reply = replace(reply, native=json.loads(encodable(json.dumps(reply.native, ensure_ascii=False))))
        return reply

    def _add_reasoning(self, text: str | None) -> None:
        if text:
            self._began = True
            self._unread_reasoning.append(text)

    def _error(self, body: Any) -> ModelError:
        return provider_error(body, began=self._began)


def tokens_from(prompt: Any, output: Any, cached: Any = 0, written: Any = 0, reasoning: Any = 0) -> Tokens | None:
    """A server's counts, made to agree with each other, or None if they can't be true.

    No prompt is free, so a zero stands in for usage that the server doesn't count.
    """
    if not prompt or output is None or int(prompt) < 0 or int(output) < 0:
        return None
    prompt, output = int(prompt), int(output)
    cached, written, reasoning = (max(int(part or 0), 0) for part in (cached, written, reasoning))
    if max(cached, written) > prompt:  # a gateway that counts as Anthropic does, with the cache's part left out
        prompt += cached + written
    return Tokens(prompt, output, min(cached, prompt - written), written, min(reasoning, output))


def stated_cost(usage: Json) -> float | None:
    """The dollars that a reply's usage says it cost, as OpenRouter, xAI and Perplexity write them."""
    cost = usage.get("cost")
    if isinstance(cost, dict):
        cost = cost.get("total_cost")
    elif usage.get("is_byok"):  # with the user's own key, `cost` is only OpenRouter's fee
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        cost = (cost or 0) + upstream if upstream else None
    elif usage.get("cost_in_usd_ticks"):
        cost = usage["cost_in_usd_ticks"] / 1e10
    # A zero may be a stand-in, and a model that is free is listed so.
    return float(cost) if isinstance(cost, int | float) and 0 < cost < math.inf else None


def stated_tier(said: Json) -> dict[str, str] | None:
    """The tier that a reply or its usage names, in the price list's terms."""
    named = {"service_tier": said.get("service_tier") or said.get("serviceTier"), "speed": said.get("speed")}
    return {key: value for key, value in named.items() if isinstance(value, str)} or None


def cache_control(extra_body: Json) -> Any:
    """How Claude is to cache, or None if the user has turned that off. Every breakpoint must last equally long."""
    return extra_body.get("cache_control", {"type": "ephemeral"})


def new_call_id() -> str:
    """An id for a call that came without one."""
    return f"call_{secrets.token_hex(8)}"


def native(item: Item, api: str) -> Any:
    """What `item` must carry back. It is filed under its API, since one model's name can be served by several."""
    return item.native.get(api) if isinstance(item.native, dict) else None


def result_text(item: Item) -> str:
    """A tool's result, which is never blank."""
    return item.text if item.text.strip() else NO_OUTPUT


def with_legal_calls(items: Iterable[Item], legal_id: str = r"[\w-]{1,40}") -> Iterator[Item]:
    """`items`, with every call's name legal and its id unique and legal, whoever made it.

    A model may call `functions.lookup`, which its own provider then rejects in the history. An id depends only on the
    items before it.
    """
    used: set[str] = set()
    waiting: dict[str, list[ToolCall]] = {}

    def rename(call: ToolCall) -> ToolCall:
        fresh = call.id
        while fresh in used or not re.fullmatch(legal_id, fresh, re.ASCII):
            fresh = hashlib.sha256(f"{len(used)} {fresh}".encode()).hexdigest()[:9]
        used.add(fresh)
        # A name that starts with a digit is illegal only at Google, and a program that declares one expects it back.
        name = call.name if re.fullmatch(r"[\w-]{1,64}", call.name, re.ASCII) else wire_name(call.name)
        renamed = ToolCall(fresh, name, call.arguments)
        waiting.setdefault(call.id, []).append(renamed)
        return renamed

    for item in items:
        if item.tool_calls:
            yield replace(item, tool_calls=tuple(map(rename, item.tool_calls)))
        elif item.call:
            yield replace(item, call=waiting[item.call.id].pop(0))
        else:
            yield item


def files_after_results(items: Iterable[Item]) -> Iterator[Item]:
    """`items` for an API whose tool results hold only text: their files follow the last result, as the user's."""
    shown: list[Item] = []

    def with_shown(item: Item) -> Item:
        images = tuple(image for one in (*shown, item) for image in one.images)
        documents = tuple(document for one in (*shown, item) for document in one.documents)
        heading = attachments_from([result.call.name for result in shown if result.call], images_only=not documents)
        shown.clear()
        return Item("user", f"{heading}\n{item.text}".rstrip(), images, documents=documents)

    for item in items:
        if item.call and (item.images or item.documents):
            shown.append(item)
        elif shown and item.role == "user":
            item = with_shown(item)
        elif shown and item.role == "assistant":
            yield with_shown(Item("user"))
        yield item
    if shown:
        yield with_shown(Item("user"))
