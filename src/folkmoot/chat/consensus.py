"""Ending a chat when its members agree: because their answers match, or because they say so."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import iscoroutinefunction
from typing import Any

from folkmoot.chat.group import Group
from folkmoot.chat.rules import Condition
from folkmoot.chat.state import ChatState, Heard, Pick, Stated
from folkmoot.errors import ConfigError, suggest
from folkmoot.events import Said
from folkmoot.members.labels import one_line
from folkmoot.members.member import TEXT_SCHEMA, Member
from folkmoot.members.turn import Aside, Briefing
from folkmoot.messages import Message, clip
from folkmoot.prompts import chat as wording
from folkmoot.result import Agreement, Stop
from folkmoot.run.scope import Scope


def _comparable(value: Any) -> Any:
    """Equal for answers that differ only in letter case, spacing or a full stop."""
    return " ".join(value.casefold().split()).rstrip(".。") if isinstance(value, str) else value


def _fields(schema: dict[str, Any] | None) -> list[str] | None:
    """The names of a message's fields, or None if we can't tell."""
    if schema and "properties" in schema:
        return list(schema["properties"])
    return [] if schema == TEXT_SCHEMA else None


@dataclass(eq=False)
class _Quorum(Condition):
    quorum: float

    def needed(self, group: Group) -> int:
        share = self.quorum * len(group.drafters) if self.quorum <= 1 else self.quorum
        return max(math.ceil(share - 1e-9), 2)

    def check(self, group: Group) -> None:
        quorum, voters = self.quorum, len(group.drafters)
        is_number = isinstance(quorum, int | float) and not isinstance(quorum, bool)
        is_share, is_count = is_number and 0 < quorum <= 1, is_number and quorum > 1 and quorum % 1 == 0
        if not (is_share or is_count):
            raise ConfigError(f"A quorum is a share above 0 and up to 1.0, or a count from 2, not {quorum!r}.")
        if self.needed(group) > min(voters, group.turn_limit):
            raise ConfigError(
                f"This quorum can never be met: it needs {self.needed(group)} members to agree, and the chat has "
                f"{voters} who can, and {group.turn_limit} turns. Lower the quorum, or add members or turns."
            )

    async def met(self, state: ChatState, scope: Scope) -> Stop | None:
        agreement = state.result.agreement
        return Stop("consensus") if agreement and len(agreement.agreed) >= self.needed(state.group) else None


@dataclass(eq=False)
class Matching(_Quorum):
    """Members agree when their latest answers are the same."""

    key: Callable[[Message], Any] | str

    def check(self, group: Group) -> None:
        super().check(group)
        key = self.key
        if not (callable(key) or isinstance(key, str)) or iscoroutinefunction(key):
            raise ConfigError(f"A consensus key is a sync function of a message, or a field's name, not {key!r}.")
        if isinstance(key, str) and key != "text":
            schemas = [group.members[name].schema for name in group.drafters]
            fields = [_fields(schema) for schema in schemas]
            if sum(names is None or key in names for names in fields) < self.needed(group):
                raise ConfigError(
                    f'This quorum can never be met: too few members have an output type with the field "{key}". '
                    + suggest(key, ["text", *(name for names in fields for name in names or ())])
                )

    def drafts_needed(self, group: Group) -> int:
        return self.needed(group)

    def _answer(self, state: ChatState, message: Message) -> Any:
        if callable(self.key):
            return self.key(message)
        data = message.data
        # The key was checked against the schema, where a pydantic field goes by its alias.
        names = {info.alias: name for name, info in getattr(type(data), "model_fields", {}).items()}
        value = data.get(self.key) if isinstance(data, Mapping) else getattr(data, names.get(self.key, self.key), None)
        return state.answer_in(message) if value is None and self.key == "text" else value

    def hear(self, state: ChatState, heard: Heard) -> None:
        if not heard.member or not heard.has_a_say:
            return
        message = heard.message
        latest: dict[str, tuple[int, Any, Message]] = state.learnt.setdefault(self, {})  # camp, answer and message
        latest.pop(message.speaker, None)
        try:
            answer = self._answer(state, message)
        except Exception:
            if not heard.is_replay:
                raise
            answer = None  # it was given in an output type that the key no longer reads
        if answer is None or answer == "":
            heard.scope.notice("abstention", f'"{message.speaker}" gave no answer to compare, and so abstains.')
        else:
            alike = (camp for camp, other, _ in latest.values() if _comparable(other) == _comparable(answer))
            latest[message.speaker] = next(alike, state.turns), answer, message
        camps = defaultdict(list)
        for name in state.group.members:
            if name in latest:
                camps[latest[name][0]].append(name)
        agreed = max(camps.values(), key=len, default=[])
        if not agreed:
            state.result.agreement = None
            return
        objections = {name: said.text for name, (_, _, said) in latest.items() if name not in agreed}
        state.result.agreement = Agreement(False, latest[agreed[0]][1], tuple(agreed), objections)
        state.agreed = latest[agreed[0]][2]


@dataclass
class _Ballot:
    proposal: Message | None = None
    agreed: set[str] = field(default_factory=set)
    objections: dict[str, str] = field(default_factory=dict)


class Voting(_Quorum):
    """An objection stays open until its author agrees or proposes, even when the proposal changes."""

    async def open(self, state: ChatState) -> None:
        state.learnt[self] = _Ballot()

    def brief(self, state: ChatState, member: Member, briefing: Briefing) -> None:
        if not member.has_a_say:
            return
        briefing.asides.append(Aside("VOTE", wording.VOTE, ("agree", "object", "propose"), is_in_cue=True))
        if proposal := state.learnt[self].proposal:
            briefing.add_cue(wording.PROPOSAL.format(speaker=proposal.speaker, text=one_line(clip(proposal.text, 160))))
        else:
            briefing.add_cue(wording.NO_PROPOSAL)

    def decide(self, state: ChatState, pick: Pick, stated: Stated, said: Said) -> None:
        member, proposal = state.group.members.get(pick.name), state.learnt[self].proposal
        if member and not member.has_a_say:
            return
        vote = stated.vote if proposal else "propose"
        if proposal and (pick.is_draft or vote == "propose") and _comparable(said.text) == _comparable(proposal.text):
            vote = "agree"
        elif proposal and pick.is_draft:  # its author has not seen the proposal, so has no view of it yet
            return
        proposes_nothing = vote == "propose" and not said.text
        said.vote = "abstain" if vote is None or proposes_nothing else vote

    def hear(self, state: ChatState, heard: Heard) -> None:
        ballot: _Ballot = state.learnt[self]
        message, name, vote = heard.message, heard.message.speaker, heard.said.vote
        if vote is None:
            return
        ballot.agreed.discard(name)
        if vote == "abstain":
            heard.scope.notice("abstention", f'"{name}" gave no vote that could be read, and so abstains.')
        elif vote == "object":
            ballot.objections[name] = message.text
        else:
            if vote == "propose":
                ballot.proposal, ballot.agreed = message, set()
            ballot.agreed.add(name)
            ballot.objections.pop(name, None)
        if proposal := ballot.proposal:
            agreed = tuple(name for name in state.group.members if name in ballot.agreed)
            state.result.agreement = Agreement(False, state.answer_in(proposal), agreed, dict(ballot.objections))
            state.agreed = proposal
