"""Where one run of a chat stands, and the values that pass between its loop and its rules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from folkmoot.chat.group import Group
from folkmoot.events import Said
from folkmoot.members.member import Member
from folkmoot.members.view import ConversationState
from folkmoot.messages import Message
from folkmoot.result import Result
from folkmoot.run.scope import Scope

# The stored reasons for the turns whose speakers see the task, but not each other.
PARALLEL_OPENING = "parallel opening"
DRAFT_AS_NEEDED = "draft, as needed"


class Pick(NamedTuple):
    """Who takes a turn, and why."""

    name: str
    why: str

    @property
    def is_draft(self) -> bool:
        return self.why in (PARALLEL_OPENING, DRAFT_AS_NEEDED)


@dataclass(frozen=True, slots=True)
class Stated:
    """What a turn that has just ended has to say to the chat, before any rule has weighed it.

    Attributes:
        vote: "agree", "object" or "propose", if it gave one that can be read.
        nomination: Its words on who should speak next.
        handoff: The member to whom it handed the floor.
        reply: A typed message's whole text, beyond its JSON.
    """

    vote: str | None = None
    nomination: str = ""
    handoff: str | None = None
    reply: str = ""


@dataclass(frozen=True, slots=True)
class Heard:
    """A finished turn.

    Attributes:
        member: None if it has since left the chat.
        message: With its data in its own type.
        said: The journal's entry, with all that was decided about it.
        is_replay: Whether an earlier attempt finished it.
    """

    scope: Scope
    member: Member | None
    message: Message
    said: Said
    is_replay: bool

    @property
    def has_a_say(self) -> bool:
        return self.member is None or self.member.has_a_say


class ChatState:
    """None of this is stored: a replay rebuilds it from the turns that were recorded.

    Attributes:
        turns: How many members' turns have finished.
        number: That of the next turn's step. It runs ahead of `turns` once a turn has been dropped.
        last: The latest message from a member.
        learnt: What each rule has learnt in this run.
        must_speak: A turn that a rule insists on.
        agreed: The message that holds the leading answer, in a discussion.
        answers: What each speaker last said that could be the output, oldest first.
        memory: The user's facts, and `memory_note` what members are told of all the facts.
        strips: For a speaker and its text, each takes off what was meant for a rule and not for a reader.
    """

    def __init__(
        self, group: Group, scope: Scope, result: Result[Any], task: int, conversation: ConversationState
    ) -> None:
        self.group, self.scope, self.result, self.task, self.conversation = group, scope, result, task, conversation
        self.messages = result.messages
        self.turns = 0
        self.number = 1
        self.last: Message | None = None
        self.learnt: dict[object, Any] = {}
        self.must_speak: Pick | None = None
        self.agreed: Message | None = None
        self.answers: dict[str, Any] = {}
        self.memory: list[str] = []
        self.memory_note = ""
        self.strips: list[Callable[[str, str], str]] = []

    def candidates(self) -> list[str]:
        """Those whom the transitions allow to speak now."""
        group = self.group
        if not self.last:
            return [group.first] if group.first else list(group.members)
        if self.last.speaker not in group.members:  # it has left, and its transitions with it
            return list(group.members)
        return group.transitions.after(self.last)

    def next_in_order(self, candidates: list[str]) -> str:
        """The first candidate after the last speaker, going round the members."""
        order, allowed = list(self.group.members), set(candidates)
        since_task = len(self.messages) - self.task - 1
        latest = (message.speaker for message in islice(reversed(self.messages), since_task))
        start = next((order.index(name) + 1 for name in latest if name in self.group.members), 0)
        return next(name for name in order[start:] + order[:start] if name in allowed)

    def enter(self, message: Message) -> None:
        """Add to the transcript a message that could be the output."""
        self.messages.append(message)
        answer = self.answer_in(message)
        if answer != "":
            self.answers.pop(message.speaker, None)
            self.answers[message.speaker] = answer

    def answer_in(self, message: Message) -> Any:
        """What `message` gives as an output: its parsed object, or its text less any stop word."""
        if message.data is not None:
            return message.data
        text = message.text
        for strip in self.strips:
            text = strip(message.speaker, text)
        return text
