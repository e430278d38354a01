"""AutoGen's lists of message dicts, as a `Prompt`.

Those lists may be in any order, and a request may not: every tool call is followed by one result, and a speaker's name
goes in the text, since the prompt merges neighbours.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from folkmoot.compat.aliases import unsupported, warn
from folkmoot.compat.autogen.code_utils import content_of, content_str
from folkmoot.messages import Image, encodable
from folkmoot.models import Item, ToolCall
from folkmoot.models.prompt import Prompt

Message = dict[str, Any]


class View:
    """A history as a prompt. It is kept between turns, so that only what is new has to be read.

    The one `peer` of a two-agent chat needs no name before its words. Without `with_calls`, tool calls are told as
    text. `signed` holds, by call id, the replies whose reasoning must go back to the model.
    """

    def __init__(self, peer: str | None, with_calls: bool, signed: Mapping[str, Item]) -> None:
        self.prompt = Prompt()
        self._peer, self._with_calls, self._signed = peer, with_calls, signed
        self._read: list[Message] = []  # copies, since programs edit their messages in place
        self._unanswered: list[ToolCall] = []
        self._can_grow = True

    def leads_to(self, messages: list[Message]) -> bool:
        return self._can_grow and messages[: len(self._read)] == self._read

    def catch_up(self, messages: list[Message]) -> None:
        new = messages[len(self._read) :]
        self._read += [{key: deepcopy(v) if isinstance(v, list | dict) else v for key, v in m.items()} for m in new]
        for message in unfolded(new):
            self._take(message)
        # Any other ending is padded to make a request, and the padding must not stay.
        self._can_grow = bool(self.prompt.parts) and self.prompt.parts[-1].role != "assistant" and not self._unanswered
        self._close_calls()

    def _take(self, message: Message) -> None:
        role, name, prompt = message.get("role"), message.get("name"), self.prompt
        text, images = _content(content_of(message))
        if role in ("system", "developer") and not prompt.parts:
            prompt.instructions = "\n\n".join(filter(None, [prompt.instructions, text]))
        elif role in ("tool", "function"):
            if call := next(
                (call for call in self._unanswered if message.get("tool_call_id") in (None, call.id)), None
            ):
                self._unanswered.remove(call)
                prompt.add(Item("tool", text, call=call))
            else:
                self._add(Item("user", f"Tool result: {text}"))
        elif (calls := _calls(message, len(prompt.parts))) and self._with_calls:
            self._add(replace(self._signed.get(calls[0].id, Item("assistant")), text=text, tool_calls=calls))
        elif calls:
            told = [f"{name or 'An agent'} called {call.name} with {call.arguments}" for call in calls]
            self._add(Item("user", "\n".join([text, *told]).strip()))
        elif role == "assistant":
            self._add(Item("assistant", text))
        elif not name or name == self._peer:
            self._add(Item("user", text, images))
        elif text.strip() or images:
            self._add(Item("user", f"{name}: {text}", images))

    def _add(self, item: Item) -> None:
        self._close_calls()
        self.prompt.add(item)
        self._unanswered += item.tool_calls

    def _close_calls(self) -> None:
        while self._unanswered:
            self.prompt.add(Item("tool", "This call has not been run.", call=self._unanswered.pop(0)))


def check_role(setting: str, role: str) -> None:
    """For the role of a message that follows a history."""
    if role not in ("user", "assistant"):
        warn(f'{setting}="{role}" has no effect: after a history, such a message is sent with the role "user".')


def unfolded(messages: Sequence[Message]) -> Iterator[Message]:
    """With each tool result as a message of its own."""
    for message in messages:
        responses = message.get("tool_responses")
        if responses:
            yield from responses
        if not responses or message.get("role") != "tool":
            yield message


def _content(content: Any) -> tuple[str, tuple[Image, ...]]:
    if not isinstance(content, list):
        return content_str(content), ()
    text = content_str([part for part in content if part.get("type") != "image_url"])
    return text, tuple(_image(part["image_url"]) for part in content if part["type"] == "image_url")


def _image(picture: Message) -> Image:
    if picture.get("detail") == "low":
        warn('"detail": "low" has no effect, so the picture is billed in full. Send a smaller one to pay less.')
    kind, separator, data = str(picture["url"]).removeprefix("data:").partition(";base64,")
    if not separator:
        raise ValueError(unsupported("a picture given by its address", "a base64 data: URL"))
    return Image(kind, data)


def _calls(message: Message, position: int) -> tuple[ToolCall, ...]:
    calls = message.get("tool_calls") or ([{"function": older}] if (older := message.get("function_call")) else ())
    return tuple(
        ToolCall(call.get("id") or f"call_{position}_{n}", call["function"]["name"], _arguments(call["function"]))
        for n, call in enumerate(calls)
    )


def _arguments(function: Message) -> str:
    """A model's broken JSON stays in the history, but some servers refuse to be sent it."""
    text = function.get("arguments") or "{}"
    try:
        return encodable(text) if isinstance(json.loads(text), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
