"""Ending a chat on a word."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from folkmoot.agent.member import Turn
from folkmoot.agent.reading import find_word
from folkmoot.chat.floor import Floor
from folkmoot.chat.rules import Condition, Pick
from folkmoot.chat.transitions import member_name
from folkmoot.journal.scope import Scope
from folkmoot.messages import Message
from folkmoot.result import Stop

if TYPE_CHECKING:
    from folkmoot.chat.chat import Chat

_OPENING_MARKS = "*_`\"'“[(「"
_CLOSING_MARKS = "*_`\"'”])」.!。！:：,"


@dataclass
class _Heard:
    sayers: dict[str, None] = field(default_factory=dict)  # those whose latest message has the word, oldest first
    awaiting_code: str | None = None


@dataclass(eq=False)
class Says(Condition):
    word: str
    by: Any

    def _only(self, chat: Chat) -> str | None:
        return None if self.by is None else member_name(self.by, chat.members, f'stop.says("{self.word}", by=...)')

    def check(self, chat: Chat) -> None:
        self._only(chat)

    async def open(self, floor: Floor) -> None:
        floor.state[self] = _Heard()

    def brief(self, floor: Floor, turn: Turn) -> None:
        if turn.member.name == self._only(floor.chat) and self.word not in getattr(turn.member, "instructions", ""):
            turn.notes.append(f"When the task is done, and only then, end your message with {self.word}.")

    def hear(self, floor: Floor, turn: Turn, message: Message) -> None:
        heard: _Heard = floor.state[self]
        heard.sayers.pop(message.speaker, None)
        if sayer := heard.awaiting_code:
            heard.awaiting_code = None
            if turn.member.succeeded(message):
                heard.sayers[sayer] = None
        if not turn.member.has_a_say or self._only(floor.chat) not in (None, message.speaker):
            return
        if not any(find_word(message.text, self.word)):
            return
        runners = [name for name, member in floor.chat.members.items() if member.has_work_in(message)]
        if runner := next((name for name in runners if name in floor.candidates()), None):
            heard.awaiting_code = message.speaker
            floor.must_speak = Pick(runner, f"the code must run before {self.word} counts")
            return
        if runners:
            turn.scope.notice(
                "code-skipped", f'The code did not run: "{runners[0]}" may not follow "{message.speaker}".'
            )
        heard.sayers[message.speaker] = None

    async def met(self, floor: Floor, scope: Scope) -> Stop | None:
        sayer = next(reversed(floor.state[self].sayers), None)
        return Stop("done", sayer) if sayer else None

    def strip(self, text: str) -> str:
        """Take the word out, with the emphasis and punctuation that belong to it."""
        pieces, position = [], 0
        for start, end in find_word(text, self.word):
            pieces.append(text[position:start].rstrip(_OPENING_MARKS).rstrip(" "))
            position = end
            while position < len(text) and text[position] in _CLOSING_MARKS:
                position += 1
        return "".join([*pieces, text[position:]]).strip()
