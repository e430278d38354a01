"""`Chat`: who is in a group chat and by what rules it runs. Everything that can be wrong is found when it is built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Literal

from folkmoot.agent.agent import Agent
from folkmoot.agent.conversational import Conversational
from folkmoot.chat.floor import Floor
from folkmoot.chat.memory import Memory
from folkmoot.chat.names import fold
from folkmoot.chat.rules import Condition, Rule, Speaker
from folkmoot.chat.transitions import Edges, Transitions, member_name
from folkmoot.errors import ConfigError, require_count, suggest
from folkmoot.members.member import FunctionMember, Member, Seat, Turn, aside_note
from folkmoot.messages import Message
from folkmoot.models import Model
from folkmoot.models.checks import require
from folkmoot.result import Result
from folkmoot.run.job import MAX_DEPTH
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope
from folkmoot.speakers import as_speaker
from folkmoot.values import as_text

DEFAULT_MAX_TURNS = 20
MAX_MEMBERS = 1000
_OPENINGS = ("in_turn", "parallel")

MemberLike = Member | Callable[..., Any]


class Chat(Conversational[Any]):
    """Members who share one history and take turns, until a stop condition or a limit ends it."""

    of = "chat"
    outer_notes: Sequence[str] = ()  # what a chat that it is a member of has told it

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
        opening: Literal["in_turn", "parallel"] = "in_turn",
        memory: Memory | Sequence[str] | str | None = None,
        answer_by: str | MemberLike | None = None,
        max_depth: int = MAX_DEPTH,
    ) -> None:
        self.members = _seated(members)
        super().__init__(name, description or f"A group: {', '.join(list(self.members)[:20])}.")
        for setting, count in (("max_turns", max_turns), ("max_rounds", max_rounds)):
            if count is not None:
                require_count(setting, count)
        require_count("max_depth", max_depth, least=0)
        if opening not in _OPENINGS:
            raise ConfigError(f'opening="{opening}" is not a choice. {suggest(str(opening), _OPENINGS)}')
        if until is not None and not isinstance(until, Condition):
            raise ConfigError(f'until takes a condition, such as stop.says("DONE") or stop.when(f), not {until!r}.')
        self.speaker = as_speaker(speaker)
        self.first = None if first is None else member_name(first, self.members, "first")
        self.answer_by = None if answer_by is None else member_name(answer_by, self.members, "answer_by")
        self.transitions = Transitions(list(self.members), transitions, forbid, allow_repeat)
        self.until = until
        self.max_turns = DEFAULT_MAX_TURNS if max_turns is None and max_rounds is None else max_turns
        self.max_rounds = max_rounds
        self.opening = opening
        self.memory = memory if memory is None or isinstance(memory, Memory) else Memory(memory)
        self.max_depth = max_depth
        self.rules: list[Rule] = [
            *filter(None, [self.memory]),
            *(until.parts() if until is not None else ()),
            self.speaker,
        ]
        self._check_opening()
        for rule in self.rules:
            rule.check(self)

    def _check_opening(self) -> None:
        if self.opening == "in_turn":
            openers = [self.first] if self.first else list(self.members)
            self.transitions.require_reachable(openers[:1] if self.speaker.opens_in_order else openers)
        elif self.turn_limit < len(self.drafters):
            raise ConfigError(f"A parallel opening takes {len(self.drafters)} turns. Raise max_turns to at least that.")

    @property
    def drafters(self) -> list[str]:
        """Those who have a say, and so draft in a parallel opening and count towards a quorum."""
        return [name for name, member in self.members.items() if member.has_a_say]

    @property
    def turn_limit(self) -> int:
        return min(filter(None, [self.max_turns, (self.max_rounds or 0) * len(self.members)]))

    @property
    def first_model(self) -> Model:
        """What chooses speakers when no model is given for it."""
        for member in self.members.values():
            if member.models:
                return member.models[0]
        raise ConfigError(f'"{self.name}" has no agent whose model could choose speakers. Give the policy a model.')

    @cached_property
    def models(self) -> Sequence[Model]:
        own = (model for member in self.members.values() for model in member.models)
        return list(dict.fromkeys([*own, *self.speaker.models(self)]))

    def _check(self, *, images: bool) -> None:
        for name, member in self.members.items():
            member.check(images=images)
            if isinstance(member, Agent) and any(rule.needs_tools(self, name) for rule in self.rules):
                require(name, member.model, "function_calling")

    def edges(self) -> dict[str, list[str]] | None:
        return None if self.transitions.are_free else {name: self.transitions.followers(name) for name in self.members}

    async def converse(self, scope: Scope, result: Result[Any], task: int) -> None:
        await Floor(self, scope, result, task).run()

    def seat(self) -> Seat:
        """As a member of another chat, it holds a discussion of its own each turn, and speaks the outcome."""

        async def speak(turn: Turn) -> Message:
            briefed = copy(self)
            asked = [
                aside_note(aside) for aside in turn.asides if aside.key != "NEXT"
            ]  # its members nominate their own
            briefed.outer_notes = [*turn.notes, turn.cue, *asked]
            output = (await launch(briefed.job_from(list(turn.messages), turn.task), Options())).output
            return Message(self.name, as_text(output), None if isinstance(output, str) else output)

        return speak


def _seated(members: Sequence[MemberLike]) -> dict[str, Member]:
    if not isinstance(members, Sequence) or not members:
        raise ConfigError("A chat needs a list of at least one member.")
    if len(members) > MAX_MEMBERS:
        raise ConfigError(f"A chat takes at most {MAX_MEMBERS:,} members, not {len(members):,}. Nest smaller chats.")
    seated: dict[str, Member] = {}
    for given in members:
        if not (isinstance(given, Member) or callable(given)):
            raise ConfigError(f"A member is an Agent, a Human, a Chat or a function of the messages, not {given!r}.")
        member = given if isinstance(given, Member) else FunctionMember(given)
        if twin := seated.get(fold(member.name)):
            same = f'named "{twin.name}"' if twin.name == member.name else f'"{twin.name}" and "{member.name}"'
            raise ConfigError(f"Two members are {same}, and nobody could tell them apart. Rename one.")
        seated[fold(member.name)] = member
    return {member.name: member for member in seated.values()}
