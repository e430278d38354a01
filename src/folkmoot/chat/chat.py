"""`Chat`: who is in a group chat and by what rules it runs. Everything that can be wrong is found when it is built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from folkmoot.agent.agent import Agent
from folkmoot.agent.conversational import Conversational
from folkmoot.chat.group import Group, MemberLike, Opening
from folkmoot.chat.memory import Memory
from folkmoot.chat.policies import as_speaker
from folkmoot.chat.rules import Condition, Rule, Speaker
from folkmoot.chat.run import ChatRun
from folkmoot.chat.state import ChatState
from folkmoot.chat.transitions import Edges
from folkmoot.errors import ConfigError, require_count
from folkmoot.events import RunStarted, Said
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import ConversationState, View
from folkmoot.messages import Message
from folkmoot.models import Model
from folkmoot.models.checks import require
from folkmoot.prompts import chat as wording
from folkmoot.result import Result
from folkmoot.run.hooks import Hooks, as_hooks
from folkmoot.run.job import MAX_DEPTH
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from folkmoot.code.runner import CodeRunner
    from folkmoot.members.human import Human

    T = TypeVar("T", default=Any)  # so that a bare `Chat` is a complete annotation
else:
    from typing import TypeVar

    T = TypeVar("T")


class ChatSettings(TypedDict, total=False):
    """The keywords of `Chat`."""

    name: str
    description: str | None
    speaker: str | Speaker | Callable[..., Any]
    first: str | MemberLike | None
    transitions: Edges | None
    forbid: Edges | None
    allow_repeat: bool
    until: Condition | None
    max_turns: int | None
    max_rounds: int | None
    opening: Opening
    memory: Memory | Sequence[str] | str | None
    answer_by: str | MemberLike | None
    max_depth: int
    hooks: Sequence[Hooks]


class Chat(Conversational[T], Group):
    """Members who share one history and take turns, until a stop condition or a limit ends it.

    Its output is the last answer given, or the agreed one. That is a `str` if all of the members answer in text.

    Args:
        members: Agents, people, other chats, and functions of the messages.
        name: What a chat that it is a member of, and the journal, call it.
        description: What it is for, to a model that chooses speakers or delegates.
        speaker: Who goes next: "round_robin", "auto", "nominate", "handoff", "supervisor", "random" or "manual", one
            of `speakers`, or a function of the messages.
        first: Who opens.
        transitions: Each member, with those who may follow it.
        forbid: Each member, with those who may not.
        allow_repeat: Whether a member may follow itself.
        until: What ends it: conditions from `stop`, combined with `|` and `&`.
        max_turns: The most turns. With neither this nor `max_rounds`, 20.
        max_rounds: The most rounds, of as many turns as there are members.
        opening: "in_turn"; "parallel", where all draft at once, unseen by each other; or "as_needed", where only as
            many do as `stop.consensus(key=...)` needs.
        memory: Facts that every member keeps in mind.
        answer_by: The member whose last message is the output.
        max_depth: How deeply agents and chats may nest under it.
        hooks: Checks on its task, and on the replies and tool calls of all that is nested in it.
    """

    of = "chat"
    outer_notes: Sequence[str] = ()  # what a chat that it is a member of has told it

    @overload
    def __init__(
        self: Chat[str],
        members: Sequence[Agent[str] | Chat[str] | Human | CodeRunner],
        **settings: Unpack[ChatSettings],
    ) -> None: ...
    @overload
    def __init__(self: Chat[Any], members: Sequence[MemberLike], **settings: Unpack[ChatSettings]) -> None: ...
    def __init__(
        self,
        members: Sequence[MemberLike],
        *,
        name: str = "chat",
        description: str | None = None,
        speaker: str | Speaker | Callable[..., Any] = "round_robin",
        first: str | MemberLike | None = None,
        transitions: Edges | None = None,
        forbid: Edges | None = None,
        allow_repeat: bool = True,
        until: Condition | None = None,
        max_turns: int | None = None,
        max_rounds: int | None = None,
        opening: Opening = "in_turn",
        memory: Memory | Sequence[str] | str | None = None,
        answer_by: str | MemberLike | None = None,
        max_depth: int = MAX_DEPTH,
        hooks: Sequence[Hooks] = (),
    ) -> None:
        Group.__init__(
            self,
            members,
            first=first,
            answer_by=answer_by,
            transitions=transitions,
            forbid=forbid,
            allow_repeat=allow_repeat,
            max_turns=max_turns,
            max_rounds=max_rounds,
            opening=opening,
        )
        Conversational.__init__(self, name, description, wording.GROUP.format(names=", ".join(list(self.members)[:20])))
        require_count("max_depth", max_depth, least=0)
        if until is not None and not isinstance(until, Condition):
            raise ConfigError(f'until takes a condition, such as stop.says("DONE") or stop.when(f), not {until!r}.')
        self.speaker = as_speaker(speaker)
        self.until = until
        self.memory = memory if memory is None or isinstance(memory, Memory) else Memory(memory)
        self.max_depth = max_depth
        self.hooks = as_hooks(hooks, self.name)
        # The speaker policy comes last, as it fits its part of a briefing to what the conditions have put there.
        self.rules: list[Rule] = [
            *filter(None, [self.memory]),
            *(until.parts() if until is not None else ()),
            self.speaker,
        ]
        for rule in self.rules:
            rule.check(self)
        self._check_opening()

    def _check_opening(self) -> None:
        if self.opening == "in_turn":
            openers = [self.first] if self.first else list(self.members)
            self.transitions.require_reachable(openers[:1] if self.speaker.opens_in_order else openers)
        elif self.opening == "parallel" and self.turn_limit < len(self.drafters):
            raise ConfigError(f"A parallel opening takes {len(self.drafters)} turns. Raise max_turns to at least that.")
        elif self.opening == "as_needed" and not any(rule.drafts_needed(self) for rule in self.rules):
            raise ConfigError(
                'opening="as_needed" drafts until enough answers match, so it needs a way to compare them. '
                'Add until=stop.consensus(key=...), or use opening="parallel".'
            )

    @cached_property
    def models(self) -> Sequence[Model]:
        own = (model for member in self.members.values() for model in member.models)
        return list(dict.fromkeys([*own, *self.speaker.models(self)]))

    @property
    def answers_in_text(self) -> bool:
        answerers = [self.members[self.answer_by]] if self.answer_by else self.members.values()
        typed = [one for one in answerers if isinstance(one, Conversational) and not one.answers_in_text]
        return self.speaker.leads or not typed

    def _check(self, *, images: bool, documents: bool) -> None:
        for name, member in self.members.items():
            member.check(images=images, documents=documents)
            if isinstance(member, Agent) and any(rule.needs_tools(self, name) for rule in self.rules):
                require(name, member.model, "function_calling")

    def edges(self) -> dict[str, list[str]] | None:
        return None if self.transitions.are_free else {name: self.transitions.followers(name) for name in self.members}

    async def converse(self, scope: Scope, result: Result[Any], task: int, state: ConversationState) -> None:
        chat_state = ChatState(self, scope, result, task, state)
        await ChatRun(chat_state, self.speaker, self.until, self.rules, self.outer_notes).run()

    async def speak(self, turn: Turn, view: View) -> Speech:
        """As a member of another chat, it holds a discussion of its own each turn, and speaks the outcome."""
        briefing, briefed = turn.briefing, copy(self)
        asked = [aside.note() for aside in briefing.asides if aside.key != "NEXT"]  # its members nominate their own
        briefed.outer_notes = [*briefing.notes, briefing.cue, *asked]
        result = await launch(briefed.job_from(list(turn.messages), turn.task, is_new=False), Options())
        return Speech(self.message_of(result.stop.detail if result.stop.reason == "blocked" else result.output))

    async def replay(self, turn: Turn, view: View, said: Said) -> Message:
        started = turn.scope.journal.find(RunStarted, turn.scope.at(0))
        if not started or started.name != self.name:  # another kind of member had this name then
            return said.message
        return replace(said.message, data=(await self.speak(turn, view)).message.data)
