"""Ending a chat when its members agree: because their answers match, or because they say so."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from folkmoot.chat.floor import Floor
from folkmoot.chat.names import fold
from folkmoot.chat.rules import Condition
from folkmoot.errors import ConfigError, suggest
from folkmoot.members.member import Aside, Turn
from folkmoot.messages import Message, clip
from folkmoot.result import Agreement, Stop
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from folkmoot.chat.chat import Chat

_VOTE = Aside(
    "VOTE",
    "agree if you accept the current proposal as it is, object if your message says what is wrong with it, "
    "or propose if your message is a whole new proposal",
    ("agree", "object", "propose"),
)
_VOTES = {
    "agree": ("agree", "agreed", "agrees", "i agree", "accept", "yes"),
    "object": ("object", "objection", "objects", "i object", "disagree", "i disagree", "no"),
    "propose": ("propose", "proposal", "proposed", "i propose", "revise", "revised"),
}


def read_vote(text: str) -> str | None:
    """The vote that `text` opens with. Anything hedged, such as "agree, but ..." or "not agree", is none."""
    opening, *rest = re.split(r"[.,:;!(。，！]", fold(text[:200]).strip("\"'<>[] "), maxsplit=1)
    vote = next((vote for vote, words in _VOTES.items() if opening.strip() in words), None)
    return None if vote == "agree" and "".join(rest).strip() else vote


def _comparable(value: Any) -> Any:
    """Equal for answers that differ only in letter case, spacing or a full stop."""
    return " ".join(value.casefold().split()).rstrip(".。") if isinstance(value, str) else value


def _fields(schema: dict[str, Any] | None) -> list[str] | None:
    """The names of a message's fields, or None if we can't tell."""
    if schema and "properties" in schema:
        return list(schema["properties"])
    return [] if schema == {"type": "string"} else None


@dataclass(eq=False)
class _Quorum(Condition):
    quorum: float

    def needed(self, chat: Chat) -> int:
        share = self.quorum * len(chat.drafters) if self.quorum <= 1 else self.quorum
        return max(math.ceil(share - 1e-9), 2)

    def check(self, chat: Chat) -> None:
        quorum, voters = self.quorum, len(chat.drafters)
        if (
            isinstance(quorum, bool)
            or not isinstance(quorum, int | float)
            or not (0 < quorum <= 1 or (quorum > 1 and quorum % 1 == 0))
        ):
            raise ConfigError(f"A quorum is a share above 0 and up to 1.0, or a count from 2, not {quorum!r}.")
        if self.needed(chat) > min(voters, chat.turn_limit):
            raise ConfigError(
                f"This quorum can never be met: it needs {self.needed(chat)} members to agree, and the chat has "
                f"{voters} who can, and {chat.turn_limit} turns. Lower the quorum, or add members or turns."
            )

    async def met(self, floor: Floor, scope: Scope) -> Stop | None:
        agreement = floor.result.agreement
        return Stop("consensus") if agreement and len(agreement.agreed) >= self.needed(floor.chat) else None


@dataclass(eq=False)
class Matching(_Quorum):
    key: Callable[[Message], Any] | str

    def check(self, chat: Chat) -> None:
        super().check(chat)
        key = self.key
        if not (callable(key) or isinstance(key, str)) or iscoroutinefunction(key):
            raise ConfigError(f"A consensus key is a sync function of a message, or a field's name, not {key!r}.")
        if isinstance(key, str) and key != "text":
            schemas = [chat.members[name].schema for name in chat.drafters]
            fields = [_fields(schema) for schema in schemas]
            if sum(names is None or key in names for names in fields) < self.needed(chat):
                raise ConfigError(
                    f'This quorum can never be met: too few members have an output type with the field "{key}". '
                    + suggest(key, ["text", *(name for names in fields for name in names or ())])
                )

    def _answer(self, floor: Floor, message: Message) -> Any:
        if callable(self.key):
            return self.key(message)
        data = message.data
        # The key was checked against the schema, where a pydantic field goes by its alias.
        names = {info.alias: name for name, info in getattr(type(data), "model_fields", {}).items()}
        value = data.get(self.key) if isinstance(data, Mapping) else getattr(data, names.get(self.key, self.key), None)
        return floor.answer_in(message) if value is None and self.key == "text" else value

    def hear(self, floor: Floor, turn: Turn, message: Message) -> None:
        if not turn.member.has_a_say:
            return
        latest: dict[str, tuple[int, Any, Message]] = floor.state.setdefault(self, {})  # camp, answer and message
        latest.pop(message.speaker, None)
        if (answer := self._answer(floor, message)) is None or answer == "":
            turn.scope.notice("abstention", f'"{message.speaker}" gave no answer to compare, and so abstains.')
        else:
            alike = (camp for camp, other, _ in latest.values() if _comparable(other) == _comparable(answer))
            latest[message.speaker] = next(alike, floor.turns), answer, message
        camps = defaultdict(list)
        for name in floor.chat.members:
            if name in latest:
                camps[latest[name][0]].append(name)
        if not (agreed := max(camps.values(), key=len, default=[])):
            floor.result.agreement = None
            return
        objections = {name: said.text for name, (_, _, said) in latest.items() if name not in agreed}
        floor.result.agreement = Agreement(False, latest[agreed[0]][1], tuple(agreed), objections)
        floor.agreed = latest[agreed[0]][2]


@dataclass
class _Ballot:
    proposal: Message | None = None
    agreed: set[str] = field(default_factory=set)
    objections: dict[str, str] = field(default_factory=dict)


class Voting(_Quorum):
    """An objection stays open until its author agrees or proposes, even when the proposal changes."""

    async def open(self, floor: Floor) -> None:
        floor.state[self] = _Ballot()

    def brief(self, floor: Floor, turn: Turn) -> None:
        if not turn.member.has_a_say:
            return
        turn.asides.append(_VOTE)
        if proposal := floor.state[self].proposal:
            turn.cue = f"(The current proposal is the one by {proposal.speaker}: {clip(proposal.text, 160)})"
        else:
            turn.cue = "(There is no proposal yet. Make one.)"

    def hear(self, floor: Floor, turn: Turn, message: Message) -> None:
        if not turn.member.has_a_say:
            return
        ballot: _Ballot = floor.state[self]
        name, vote = message.speaker, read_vote(turn.heard.get("VOTE", ""))
        is_draft = floor.chat.opening == "parallel" and floor.turns <= len(floor.chat.drafters)
        if not ballot.proposal:
            vote = "propose"
        elif (is_draft or vote == "propose") and _comparable(message.text) == _comparable(ballot.proposal.text):
            vote = "agree"
        elif is_draft:  # its author has not seen the proposal, so has no view of it yet
            return
        ballot.agreed.discard(name)
        if vote == "object":
            ballot.objections[name] = message.text
        elif vote == "agree" or (vote == "propose" and message.text):
            if vote == "propose":
                ballot.proposal, ballot.agreed = message, set()
            ballot.agreed.add(name)
            ballot.objections.pop(name, None)
        else:
            turn.scope.notice("abstention", f'"{name}" gave no vote that could be read, and so abstains.')
        if proposal := ballot.proposal:
            agreed = tuple(name for name in floor.chat.members if name in ballot.agreed)
            floor.result.agreement = Agreement(False, floor.answer_in(proposal), agreed, dict(ballot.objections))
            floor.agreed = proposal
