"""What each member keeps from one turn to the next. Members hold no state themselves, so one serves many runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from folkmoot.members.labels import labelled, speakers
from folkmoot.messages import USER, Message
from folkmoot.models import Item
from folkmoot.models.prompt import Prompt


class View:
    """One model's own view of a conversation: its turns as the assistant's, and the others' as named user turns.

    `View(view.prompt.parts, view.seen)` is an equal one. The parts only grow at their end, until a cut replaces them.

    Args:
        parts: Its items so far, with its tool calls and their results, and after any cuts and summaries.
        seen: How many of the conversation's messages they cover.
    """

    def __init__(self, parts: Iterable[Item] = (), seen: int = 0) -> None:
        self.prompt = Prompt(parts=parts)
        self.seen = seen
        self.names: Collection[str] = ()  # of all who speak in it, folded

    def catch_up(self, own_name: str, messages: Sequence[Message], task: int, names: Collection[str] | None) -> None:
        """Add the messages that it has yet to see. `names` are those in the group, folded, or None outside one."""
        is_new = not self.prompt.parts
        if names is None:
            others = {message.speaker for message in messages} - {USER, own_name}
            names = speakers([own_name, *others]) if others else None
        self.names = names or speakers([own_name])
        for index in range(self.seen, len(messages)):
            message = messages[index]
            if index == task:
                self.prompt.task = len(self.prompt.parts)
            if message.speaker != own_name:
                text = message.text if names is None else labelled(message.speaker, message.text, names)
                self.prompt.add(Item("user", text, message.images))
            elif is_new:  # from then on its own turns are in the prompt already, tool calls and all
                self.prompt.add(Item("assistant", message.text))
        self.seen = len(messages)


@dataclass(slots=True)
class ConversationState:
    """All that a conversation has beside its messages. A run updates it in place.

    Attributes:
        views: Each member's, and a supervisor's, by name.
        floor: Who speaks next, under a policy in which a member keeps the floor.
    """

    views: defaultdict[str, View] = field(default_factory=lambda: defaultdict(View))
    floor: str | None = None
