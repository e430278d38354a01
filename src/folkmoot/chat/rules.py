"""The parts that plug into a chat's loop.

They keep no state of their own: what a rule learns in a run goes in `state.learnt`. A rule reads a model's words only
in `decide`, whose verdict is journaled, and learns only in `hear`. So a replay ends as the run did, however the reading
has changed since.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from folkmoot.chat.group import Group
from folkmoot.chat.state import ChatState, Heard, Pick, Stated
from folkmoot.events import Said
from folkmoot.members.member import Member
from folkmoot.members.turn import Briefing
from folkmoot.models import Model
from folkmoot.result import Stop
from folkmoot.run.scope import Scope


class Rule:
    """A speaker policy, a stop condition or a memory."""

    def check(self, group: Group) -> None:
        """Refuse a chat that it can't work in, when that is built."""

    def needs_tools(self, group: Group, member: str) -> bool:
        """Whether it gives `member` tools, so that its model must be able to call them."""
        return False

    def drafts_needed(self, group: Group) -> int | None:
        """How many matching drafts would end the chat, if any number would."""
        return None

    async def open(self, state: ChatState) -> None:
        """Before the first turn."""

    def brief(self, state: ChatState, member: Member, briefing: Briefing) -> None:
        """Before a turn: add to what the member is told."""

    def decide(self, state: ChatState, pick: Pick, stated: Stated, said: Said) -> None:
        """After a turn: note on `said`, which is about to be recorded, what the member's words come to."""

    def hear(self, state: ChatState, heard: Heard) -> None:
        """After a turn, live or replayed, once its message is in the transcript."""


class Speaker(Rule, ABC):
    """A way to choose who speaks next. It is asked only when there is a choice, and never about a recorded turn.

    Attributes:
        leads: Whether it is asked before every turn, and may pick several members to speak at once.
        opens_in_order: Whether the first member always opens.
        keeps_the_floor: Whether a conversation's next message goes to whoever holds the floor.
        agent: The name under which it calls a model.
    """

    leads = False
    opens_in_order = False
    keeps_the_floor = False
    agent = ""

    def models(self, group: Group) -> Sequence[Model]:
        """Those that it calls."""
        return ()

    @abstractmethod
    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick] | Stop:
        """Who speaks next, or how the chat ends."""

    async def replay(self, state: ChatState, scope: Scope) -> None:
        """Recall what it learnt in making the recorded choice `scope`."""

    async def close(self, state: ChatState, stop: Stop) -> None:
        """After the last turn."""


class Condition(Rule, ABC):
    """When a chat ends. Combine conditions with `|` and `&`."""

    @abstractmethod
    async def met(self, state: ChatState, scope: Scope) -> Stop | None:
        """How the chat ends, if it does now."""

    def parts(self) -> list[Condition]:
        """The simple conditions that it is made of."""
        return [self]

    def __or__(self, other: Condition) -> Condition:
        return _Either(self, other) if isinstance(other, Condition) else NotImplemented

    def __and__(self, other: Condition) -> Condition:
        return _Both(self, other) if isinstance(other, Condition) else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError('Combine stop conditions with "|" and "&". Python\'s "or" and "and" would drop one of them.')


@dataclass(eq=False)
class _Pair(Condition, ABC):
    first: Condition
    second: Condition

    def parts(self) -> list[Condition]:
        return [*self.first.parts(), *self.second.parts()]


class _Either(_Pair):
    async def met(self, state: ChatState, scope: Scope) -> Stop | None:
        return await self.first.met(state, scope.labelled("a")) or await self.second.met(state, scope.labelled("b"))


class _Both(_Pair):
    async def met(self, state: ChatState, scope: Scope) -> Stop | None:
        first = await self.first.met(state, scope.labelled("a"))
        if first is None:
            return None
        second = await self.second.met(state, scope.labelled("b"))
        if second is None:
            return None
        return first if first.reason == "consensus" else second  # consensus says more than any other reason
