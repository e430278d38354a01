"""A request to a model and its reply, in the one shape that every adapter translates."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from folkmoot.documents import Document
from folkmoot.messages import Image
from folkmoot.usage import Tokens

# Takes each piece of a streamed reply's text. Any other chunk (reasoning, part of a tool call) is reported as "",
# which shows that the stream is alive. It raises to cut the stream: let that through, and close the connection.
OnText = Callable[[str], None]
Finish = Literal["stop", "length", "refused", "failed"]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model is told of it. `parameters` is a JSON Schema."""

    name: str  # already safe for every provider
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`arguments` is JSON text. In a reply it may be broken; in a request it is always an object."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Item:
    """One message of a request.

    A `tool` item answers `call`. An `assistant` item has the `native` value of the reply it came from, but only in a
    request to the model that `made_by` names.
    """

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    call: ToolCall | None = None
    is_error: bool = False
    native: Any = None
    made_by: str = ""
    documents: tuple[Document, ...] = ()


@dataclass(frozen=True, slots=True)
class Request:
    """What to ask a model.

    `items` starts with a user item and ends with a user or tool item. No user or assistant item follows one of its own
    role, and none is blank unless it has images, documents or tool calls. Each tool call is followed by its result.
    Speakers' names are in the text.

    `output` is a JSON Schema with an object at its root, to enforce as far as the provider can; the instructions
    describe it too, and the reply is validated anyway. With `use_tools` false the tools are still declared, as the
    history may mention them, but the model must answer in text.

    `on_reasoning` is set when the reply is streamed, and takes each piece of the model's reasoning.
    """

    instructions: str
    items: Sequence[Item]
    tools: Sequence[ToolSpec] = ()
    output: dict[str, Any] | None = None
    max_output_tokens: int | None = None
    use_tools: bool = True
    on_reasoning: OnText | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model answered. `tokens` is None if the provider reported no usage.

    `native` is any JSON value that must go back to this model with this message, such as signed reasoning.
    `finish` is `length` when the output cap ended the reply. With `refused` or `failed`, `text` is the reason: the
    reply is paid for and is no answer, and only a `failed` one is tried again.

    The rest is what the provider said of it, if anything: its `id`, the `model` that served it, its cost in `usd`, and
    the `tier` that it is billed at, such as `{"service_tier": "priority"}`.
    """

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tokens: Tokens | None = None
    finish: Finish = "stop"
    native: Any = None
    id: str = field(default="", compare=False)
    model: str = field(default="", compare=False)
    usd: float | None = None
    tier: Mapping[str, str] | None = field(default=None, compare=False)


def wire_name(name: str) -> str:
    """`name` in the form that every provider accepts for a tool. Different names stay different, in any process."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", name).lstrip("0123456789_").rstrip("_")[:55] or "tool"
    return f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
