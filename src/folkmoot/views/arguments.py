"""A tool call's arguments for a person to read: text as it will be used, and not as JSON escapes it."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from folkmoot.views.markup import Html, tag

_DEEPEST = 4
_PREVIEW = 120
# Control characters, and the marks that reorder text. They would let arguments read as something that they are not.
_DECEPTIVE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def spelled(text: str) -> str:
    """`text`, with each character that could deceive a reader as its escape."""
    return _DECEPTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def parsed(arguments: str) -> Any:
    """The value of a model's JSON, or the text itself if it is none."""
    with suppress(ValueError, RecursionError):
        return json.loads(arguments)
    return arguments


def preview(arguments: Any) -> str:
    """The start of the arguments, on one line."""
    is_named = isinstance(arguments, dict)
    text = (
        ", ".join(f"{name}: {_as_text(value)}" for name, value in arguments.items())
        if is_named
        else _as_text(arguments)
    )
    return " ".join(spelled(text[:_PREVIEW]).split())


def in_full(value: Any, depth: int = 0) -> Html:
    """All of the arguments, each under its name."""
    if depth < _DEEPEST and isinstance(value, dict) and value:
        rows = ([tag("dt", spelled(name)), tag("dd", in_full(one, depth + 1))] for name, one in value.items())
        return tag("dl.arguments", rows)
    if depth < _DEEPEST and isinstance(value, list) and any(isinstance(one, dict) for one in value):
        return tag("ol.arguments", (tag("li", in_full(one, depth + 1)) for one in value))
    if value == {} and not depth:
        return tag("p.quiet", "It takes no arguments.")
    text = spelled(_as_text(value))
    return tag("pre.value.lines" if "\n" in text else "pre.value", text)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)
