"""What a member is given for a turn, and what it gives back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from folkmoot.members.tool import Tool
from folkmoot.messages import Message
from folkmoot.prompts import agent as wording
from folkmoot.run.scope import Scope


@dataclass(frozen=True, slots=True)
class Aside:
    """Something that a member tells the chat beside its message, in a line `KEY: option`."""

    key: str
    meaning: str
    options: tuple[str, ...]
    is_in_cue: bool = False  # asked for twice, a small model gives the line and no message

    def note(self) -> str:
        """How to give it, unless the cue says so."""
        if self.is_in_cue:
            return ""
        return wording.ASIDE.format(key=self.key, meaning=self.meaning, options=", ".join(self.options))


@dataclass(slots=True)
class Briefing:
    """What a chat tells a member for one turn.

    Attributes:
        names: Everyone who speaks in the chat.
        role: Who the member is there. It follows the member's own instructions.
        notes: More instructions, which a nested chat passes on to its own members.
        cue: What follows the messages.
        reminder: How to write the message. It is the cue of an agent that can only write, if there is no other.
        tools: The chat's own.
        asides: What the chat wants to be told beside the message.
        stop_word: The one that it may end the chat with, in plain text.
        setup: The user's own part in all this, by name, which a replay compares.
    """

    names: Collection[str] = ()
    role: str = ""
    notes: list[str] = field(default_factory=list)
    cue: str = ""
    reminder: str = ""
    tools: list[Tool] = field(default_factory=list)
    asides: list[Aside] = field(default_factory=list)
    stop_word: str = ""
    setup: dict[str, Any] = field(default_factory=dict)

    def add_cue(self, line: str) -> None:
        """Add to the cue, which several rules may have a part in."""
        self.cue = f"{self.cue}\n{line}" if self.cue else line


@dataclass(frozen=True, slots=True)
class Turn:
    """What a member is given. `messages[task]` is the task, and any before it are history."""

    scope: Scope
    messages: Sequence[Message]
    task: int
    briefing: Briefing = field(default_factory=Briefing)
    in_group: bool = True


@dataclass(frozen=True, slots=True)
class Speech:
    """What a member gives back.

    Attributes:
        message: What it says. If that is plain text, its asides may still be in it.
        asides: Those that it gave apart from the text, by key.
        reply: An agent's whole final text, of which a typed message keeps only the JSON.
        ended_by: The tool whose call ended the turn.
    """

    message: Message
    asides: dict[str, str] = field(default_factory=dict)
    reply: str = ""
    ended_by: Tool | None = None
