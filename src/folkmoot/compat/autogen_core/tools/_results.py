"""A tool's result as text for the journal, and back again by the tool's return type.

One that can't be rebuilt comes back as the text that a model was shown for it, so that the calls which followed still
match their records.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from folkmoot.values import plain


def dump(value: Any, return_type: Any, as_string: Callable[[Any], str]) -> str:
    if type(value) is str and load(value, return_type) == value:
        return value
    with suppress(ValueError, TypeError, RecursionError):
        text = json.dumps(plain(value), ensure_ascii=False)
        if repr(load(text, return_type)) == repr(value):
            return text
    return json.dumps(as_string(value), ensure_ascii=False)


def load(text: str, return_type: Any) -> Any:
    """`text` may also be what a person said of a run that was cut off."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if return_type is str and not isinstance(parsed, str):
        return text
    try:
        typed = TypeAdapter(return_type).validate_json(text, strict=True)
    except (ValueError, PydanticUserError):
        return parsed
    return parsed if type(typed) in (float, list, dict) and typed == parsed else typed  # 3 must not become 3.0
