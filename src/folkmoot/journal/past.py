"""What a conversation holds when a run begins, and what that run adds to it.

Each run adds one part: its messages, with the tool calls behind them. A member's view is rebuilt from those, so a part
holds a view only where a cut or summary has made it differ from the transcript.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from folkmoot.journal.stored import dump_message, load_message
from folkmoot.messages import Message


@dataclass(slots=True)
class Past:
    """A conversation so far or, as a part, what one run added.

    Attributes:
        messages: The transcript.
        views: The latest cut view of each member that has one, as plain values.
        floor: Who speaks next, under a policy in which a member keeps the floor.
        token_counts: The providers' latest, which keep a long conversation's worst case near its true size.
    """

    messages: list[Message] = field(default_factory=list)
    views: dict[str, Any] = field(default_factory=dict)
    floor: str | None = None
    token_counts: dict[str, Any] = field(default_factory=dict)

    def dump(self) -> str:
        """As it is stored."""
        messages = [dump_message(message) for message in self.messages]
        fields = {"messages": messages, "views": self.views, "floor": self.floor, "token_counts": self.token_counts}
        text = json.dumps({name: value for name, value in fields.items() if value}, ensure_ascii=False)
        return text.encode(errors="backslashreplace").decode()  # a lone surrogate becomes its JSON escape

    @classmethod
    def load(cls, parts: Iterable[str]) -> Past:
        """The stored parts, put together."""
        past = cls()
        for part in map(json.loads, parts):
            past.messages += map(load_message, part.get("messages", ()))
            past.views |= part.get("views", {})
            past.floor = part.get("floor", past.floor)
            past.token_counts |= part.get("token_counts", {})
        return past
