"""Conditions that end a chat. Combine them with `|` and `&`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from folkmoot.chat.consensus import Matching, Voting
from folkmoot.chat.rules import Condition
from folkmoot.chat.says import Says
from folkmoot.chat.stalled import Stalled
from folkmoot.chat.state import ChatState, Heard
from folkmoot.errors import ConfigError, require_count
from folkmoot.events import Recorded
from folkmoot.messages import Message
from folkmoot.result import Stop
from folkmoot.run.scope import Scope
from folkmoot.values import name_of

__all__ = ["consensus", "replies", "says", "stalled", "when"]


def says(word: str, by: Any = None) -> Condition:
    """A member, or the one named in `by`, says `word`: whole, in that letter case, and in its final text."""
    if not isinstance(word, str) or not word.strip():
        raise ConfigError(f"stop.says needs a word, not {word!r}.")
    return Says(word.strip(), by)


def consensus(key: Callable[[Message], Any] | str | None = None, quorum: float = 1.0) -> Condition:
    """A quorum agrees: a share of the members up to 1.0, or a count from 2.

    With `key`, their latest answers must match. It is a function of a message, or the name of a field of its data
    ("text" for the text). Without it, members vote on a proposal within their ordinary turns.
    """
    return Voting(quorum) if key is None else Matching(quorum, key)


def replies() -> Condition:
    """A member speaks without handing off. With `speaker="handoff"`, that is a desk's reply to its customer."""
    return _Replies()


def stalled(turns: int = 3, *, reworded: bool = False) -> Condition:
    """Turns have only repeated recent ones or traded courtesies. It calls no model.

    Args:
        turns: How many in a row. It always takes at least a round.
        reworded: Whether a turn that says much the same in other words counts as a repeat.
    """
    require_count("stop.stalled's turns", turns)
    return Stalled(turns, reworded)


def when(predicate: Callable[[list[Message]], object]) -> Condition:
    """`predicate(messages)`, sync or async, is true after a turn."""
    if not callable(predicate):
        raise ConfigError(f"stop.when needs a function of the messages, not {predicate!r}.")
    return _When(predicate)


class _Replies(Condition):
    def hear(self, state: ChatState, heard: Heard) -> None:
        is_reply = heard.has_a_say and heard.said.nominee is None
        state.learnt[self] = Stop("done", heard.message.speaker) if is_reply else None

    async def met(self, state: ChatState, scope: Scope) -> Stop | None:
        stop: Stop | None = state.learnt[self]
        return stop


@dataclass(eq=False)
class _When(Condition):
    predicate: Callable[[list[Message]], object]

    async def met(self, state: ChatState, scope: Scope) -> Stop | None:
        # Only a yes needs recording: after a no, the next turn's entry shows that the chat went on.
        if not scope.journal.find(Recorded, scope.step):
            if not await scope.enter(lambda inner: inner.call(self.predicate, list(state.messages))):
                return None
            scope.journal.add(Recorded(scope.step, name_of(self.predicate), "", True))
        return Stop("done", state.last.speaker if state.last else None)
