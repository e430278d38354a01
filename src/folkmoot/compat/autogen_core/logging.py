"""The loggers' names, and the one event that programs listen for to add up their tokens."""

from __future__ import annotations

import json
from typing import Any

ROOT_LOGGER_NAME = "autogen_core"
EVENT_LOGGER_NAME = "autogen_core.events"
TRACE_LOGGER_NAME = "autogen_core.trace"


class LLMCallEvent:
    """The `msg` of an INFO record on the event logger, one for each reply."""

    def __init__(self, *, prompt_tokens: int, completion_tokens: int, **details: Any) -> None:
        self.prompt_tokens, self.completion_tokens = prompt_tokens, completion_tokens
        self.kwargs = {
            "type": "LLMCall",
            **details,
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
        }

    def __str__(self) -> str:
        return json.dumps(self.kwargs)
