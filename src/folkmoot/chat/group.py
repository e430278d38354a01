"""Who is in a chat, who may follow whom, and for how long. A chat's rules are checked against this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

from folkmoot.chat.transitions import Edges, Transitions, member_name
from folkmoot.errors import ConfigError, require_count, suggest
from folkmoot.members.function import FunctionMember
from folkmoot.members.labels import fold, one_line, speakers
from folkmoot.members.member import Member
from folkmoot.messages import clip
from folkmoot.models import Model

DEFAULT_MAX_TURNS = 20
MAX_MEMBERS = 1000

MemberLike = Member | Callable[..., Any]
Opening = Literal["in_turn", "parallel", "as_needed"]


class Group:
    """The part of a `Chat` that its rules may read. The arguments are those of `Chat`."""

    name: str

    def __init__(
        self,
        members: Sequence[MemberLike],
        *,
        first: str | MemberLike | None,
        answer_by: str | MemberLike | None,
        transitions: Edges | None,
        forbid: Edges | None,
        allow_repeat: bool,
        max_turns: int | None,
        max_rounds: int | None,
        opening: Opening,
    ) -> None:
        self.members = _by_name(members)
        for setting, count in (("max_turns", max_turns), ("max_rounds", max_rounds)):
            if count is not None:
                require_count(setting, count)
        if opening not in get_args(Opening):
            raise ConfigError(f'opening="{opening}" is not a choice. {suggest(str(opening), get_args(Opening))}')
        self.first = None if first is None else member_name(first, self.members, "first")
        self.answer_by = None if answer_by is None else member_name(answer_by, self.members, "answer_by")
        self.transitions = Transitions(list(self.members), transitions, forbid, allow_repeat)
        self.max_turns = DEFAULT_MAX_TURNS if max_turns is None and max_rounds is None else max_turns
        self.max_rounds = max_rounds
        self.opening = opening
        self.folded_names = speakers(self.members)

    @property
    def drafters(self) -> list[str]:
        """Those who have a say, and so write the opening drafts and count towards a quorum."""
        return [name for name, member in self.members.items() if member.has_a_say]

    @property
    def turn_limit(self) -> int:
        """The most turns that `max_turns` and `max_rounds` allow."""
        return min(filter(None, [self.max_turns, (self.max_rounds or 0) * len(self.members)]))

    @property
    def first_model(self) -> Model:
        """What chooses speakers when no model is given for it."""
        for member in self.members.values():
            if member.models:
                return member.models[0]
        raise ConfigError(f'"{self.name}" has no agent whose model could choose speakers. Give the policy a model.')

    def roster(self, names: Sequence[str]) -> str:
        """A line for each of these members, with its description."""
        lines = (f"- {name}: {clip(self.members[name].description, 300)}" for name in names)
        return "\n".join(one_line(line).rstrip(": ") for line in lines)

    def roster_setup(self) -> dict[str, str]:
        """The user's own part of the roster."""
        return {name: member.given_description for name, member in self.members.items()}


def _by_name(members: Sequence[MemberLike]) -> dict[str, Member]:
    if not isinstance(members, Sequence) or not members:
        raise ConfigError("A chat needs a list of at least one member.")
    if len(members) > MAX_MEMBERS:
        raise ConfigError(f"A chat takes at most {MAX_MEMBERS:,} members, not {len(members):,}. Nest smaller chats.")
    by_fold: dict[str, Member] = {}
    for given in members:
        if not (isinstance(given, Member) or callable(given)):
            raise ConfigError(f"A member is an Agent, a Human, a Chat or a function of the messages, not {given!r}.")
        member = given if isinstance(given, Member) else FunctionMember(given)
        if twin := by_fold.get(fold(member.name)):
            same = f'named "{twin.name}"' if twin.name == member.name else f'"{twin.name}" and "{member.name}"'
            raise ConfigError(f"Two members are {same}, and nobody could tell them apart. Rename one.")
        by_fold[fold(member.name)] = member
    return {member.name: member for member in by_fold.values()}
