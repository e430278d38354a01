"""What each member keeps from one turn to the next. Members hold no state themselves, so one serves many runs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from folkmoot.members.labels import labelled, speakers
from folkmoot.members.sendable import sendable
from folkmoot.messages import USER, Message, ToolRound
from folkmoot.models import Item, ToolCall
from folkmoot.models.prompt import Prompt


class View:
    """One model's own view of a conversation: its turns as the assistant's, and the others' as named user turns.

    Args:
        seen: How many of the conversation's messages its prompt covers.
        own_until: That also has its own turns up to this message.
    """

    def __init__(self, seen: int = 0, own_until: int = 0) -> None:
        self.prompt = Prompt()
        self.seen = seen
        self._own_until: float = own_until

    def catch_up(self, own_name: str, messages: Sequence[Message], task: int, names: Collection[str] | None) -> None:
        """Add the messages that it has yet to see. `names` are those in the group, folded, or None outside one."""
        if names is None:
            others = {message.speaker for message in messages} - {USER, own_name}
            names = speakers([own_name, *others]) if others else None
        self.names = names or speakers([own_name])
        self.add_messages(own_name, messages, names, task)

    def add_messages(
        self, own_name: str, messages: Sequence[Message], names: Collection[str] | None, task: int | None = None
    ) -> None:
        """Add those that it has yet to see, each under its speaker's name unless `names` is None."""
        self.prompt.names = names
        for index in range(self.seen, len(messages)):
            message = messages[index]
            if index == task:
                self.prompt.task = len(self.prompt.parts)
            lacks_own_turn = index >= self._own_until
            if lacks_own_turn or message.speaker != own_name:
                self.prompt.add_from(message, parts_of(message, own_name, names, with_rounds=lacks_own_turn))
        self.seen, self._own_until = len(messages), math.inf  # from now on, it adds its own turns as it takes them


def parts_of(message: Message, own_name: str, names: Collection[str] | None, *, with_rounds: bool = True) -> list[Item]:
    """A message as the member `own_name` is shown it, with any tool calls that it made itself."""
    if message.speaker == own_name:
        said = Item("assistant", message.text)
    else:
        text = message.text if names is None else labelled(message.speaker, message.text, names)
        said = Item("user", text, message.images, documents=message.documents)
    rounds = [one for one in message.tool_rounds if one.by == own_name] if with_rounds else []
    before = [item for one in rounds if not one.is_unfinished for item in _items_of(one)]
    after = [item for one in rounds if one.is_unfinished for item in _items_of(one)]
    return [*before, said, *after]


def _items_of(one: ToolRound) -> Iterator[Item]:
    calls = sendable([ToolCall(use.id, use.name, use.arguments) for use in one.uses])
    yield Item("assistant", one.text, tool_calls=calls, native=one.native, made_by=one.model)
    for call, use in zip(calls, one.uses, strict=True):
        yield Item("tool", use.result, use.images, call=call, is_error=use.is_error, documents=use.documents)


@dataclass(slots=True)
class ConversationState:
    """All that a conversation has beside its messages. A run updates it in place.

    Attributes:
        views: Each member's, and a supervisor's, by name.
        floor: Who speaks next, under a policy in which a member keeps the floor.
    """

    views: defaultdict[str, View] = field(default_factory=lambda: defaultdict(View))
    floor: str | None = None
