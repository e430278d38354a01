"""A stand-in model for testing your own agents and chats."""

from __future__ import annotations

import inspect
import json
import re
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

from folkmoot.errors import ModelError
from folkmoot.models import Model, Reply, Request, Tokens, ToolCall
from folkmoot.models.adapter import Adapter
from folkmoot.models.base import CAPABILITIES
from folkmoot.models.wire import OnText, wire_name
from folkmoot.values import as_text

__all__ = ["ScriptedModel", "call"]


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A scripted reply that calls a tool. A list of these calls several at once."""
    return ToolCall("", wire_name(tool), json.dumps(arguments))


class ScriptedModel(Model):
    """Gives its replies in order, and is strict: a call past the end of the script is an error.

    A reply is text, a `call(...)` or a list of them, a value to send as JSON, a `Reply`, an exception to raise, or a
    function of the request that returns one of those. A function in place of the list answers every request.
    A token is four characters, and the output cap is honoured.
    """

    def __init__(
        self, replies: Iterable[Any] | Callable[[Request], Any], *, name: str = "scripted", **settings: Any
    ) -> None:
        super().__init__(name, **settings)
        self._answer = replies if callable(replies) else None
        self.remaining: deque[Any] = deque(
            () if callable(replies) else [replies] if isinstance(replies, str) else replies
        )
        self.requests: list[Request] = []

    @cached_property
    def adapter(self) -> Adapter:
        """It can do everything, and stands for no provider, whatever its name."""
        adapter = Adapter(self, self.name)
        adapter.capabilities = dict.fromkeys(CAPABILITIES, True)
        return adapter

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        self.requests.append(request)
        if not self._answer and not self.remaining:
            raise ModelError(f"Its script has no reply for call {len(self.requests)}. Add one.", "bad-request")
        scripted = self._answer or self.remaining.popleft()
        if callable(scripted):
            scripted = scripted(request)
            if inspect.isawaitable(scripted):
                scripted = await scripted
        if isinstance(scripted, BaseException):
            raise scripted
        reply = scripted if isinstance(scripted, Reply) else self._reply(request, scripted)
        if on_text:
            for piece in re.findall(r".{1,16}", reply.text, re.DOTALL):
                on_text(piece)
        return reply

    def _reply(self, request: Request, scripted: Any) -> Reply:
        parts = scripted if isinstance(scripted, list) else [scripted]
        calls = [part for part in parts if isinstance(part, ToolCall)]
        numbered = tuple(replace(one, id=one.id or f"call_{len(request.items)}_{n}") for n, one in enumerate(calls))
        text = "".join(part for part in parts if isinstance(part, str)) if calls else as_text(scripted)
        sent = _tokens(request.instructions + "".join(item.text for item in request.items))
        written, cap = _tokens(text + "".join(one.arguments for one in calls)), request.max_output_tokens
        if cap and written > cap:
            return Reply(text[: cap * 4], tokens=Tokens(sent, cap), finish="length")
        return Reply(text, numbered, Tokens(sent, written))


def _tokens(text: str) -> int:
    return -(-len(text) // 4)
