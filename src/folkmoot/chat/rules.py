"""The parts that plug into a chat's loop.

They keep no state of their own: what a rule learns in a run goes in `floor.state`, and a replay rebuilds it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from folkmoot.members.member import Turn
from folkmoot.messages import Message
from folkmoot.models import Model
from folkmoot.result import Stop
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from folkmoot.chat.chat import Chat
    from folkmoot.chat.floor import Floor


class Rule:
    def check(self, chat: Chat) -> None:
        """Refuse a chat that it can't work in, when that is built."""

    def needs_tools(self, chat: Chat, member: str) -> bool:
        return False

    async def open(self, floor: Floor) -> None:
        """Before the first turn."""

    def brief(self, floor: Floor, turn: Turn) -> None:
        """Before a turn: add to what the member is told."""

    def hear(self, floor: Floor, turn: Turn, message: Message) -> None:
        """After a turn, once its message is in the transcript."""

    def strip(self, floor: Floor, speaker: str, text: str) -> str:
        """`text` without anything that was meant for this rule and not for the reader of the output."""
        return text


class Pick(NamedTuple):
    name: str
    why: str
    cue: str = ""


class Speaker(Rule, ABC):
    """A way to choose who speaks next.

    It is asked only when there is a choice, and a replay reads its picks from the journal. One that `leads` is asked
    before every turn, on a replay too, and may pick several members to speak at once.
    """

    leads = False
    opens_in_order = False  # whether the first member always opens

    def models(self, chat: Chat) -> Sequence[Model]:
        return ()

    @abstractmethod
    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick] | Stop: ...

    async def close(self, floor: Floor, stop: Stop) -> None:
        """After the last turn."""


class Condition(Rule, ABC):
    """When a chat ends. Combine conditions with `|` and `&`."""

    @abstractmethod
    async def met(self, floor: Floor, scope: Scope) -> Stop | None: ...

    def parts(self) -> list[Condition]:
        return [self]

    def __or__(self, other: Condition) -> Condition:
        return _Both(self, other, need_both=False) if isinstance(other, Condition) else NotImplemented

    def __and__(self, other: Condition) -> Condition:
        return _Both(self, other, need_both=True) if isinstance(other, Condition) else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError('Combine stop conditions with "|" and "&". Python\'s "or" and "and" would drop one of them.')


@dataclass(eq=False)
class _Both(Condition):
    first: Condition
    second: Condition
    need_both: bool

    def parts(self) -> list[Condition]:
        return [*self.first.parts(), *self.second.parts()]

    async def met(self, floor: Floor, scope: Scope) -> Stop | None:
        first = await self.first.met(floor, scope.labelled("a"))
        if bool(first) != self.need_both:
            return first
        second = await self.second.met(floor, scope.labelled("b"))
        return first if first and second and first.reason == "consensus" else second
