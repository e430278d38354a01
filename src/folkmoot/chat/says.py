"""Ending a chat on a word."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from folkmoot.agent.reading import find_word
from folkmoot.chat.floor import Floor
from folkmoot.chat.rules import Condition, Pick
from folkmoot.chat.transitions import member_name
from folkmoot.members.member import Aside, Turn
from folkmoot.messages import Message
from folkmoot.result import Stop
from folkmoot.run.scope import Scope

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
        member, only = turn.member, self._only(floor.chat)
        is_named, knows = member.name == only, self.word in getattr(member, "instructions", "")
        if (schema := member.schema) and schema != {"type": "string"}:  # JSON leaves no room for a closing word
            if (is_named or (knows and only is None)) and self.word not in json.dumps(schema, ensure_ascii=False):
                meaning = f"{self.word} when the task is done, and only then"
                turn.asides.append(Aside("STATUS", meaning, ("continue", self.word)))
        elif is_named and not knows:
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
        if not any(find_word(message.text if message.data is None else turn.reply or message.text, self.word)):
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

    def strip(self, floor: Floor, speaker: str, text: str) -> str:
        return without_word(text, self.word) if self._only(floor.chat) in (None, speaker) else text


def without_word(text: str, word: str) -> str:
    """Take `word`, with its emphasis, off either end or a line of its own. Elsewhere it is part of what is said."""
    marks = _OPENING_MARKS + _CLOSING_MARKS + " \r"
    text = "\n".join(line for line in text.split("\n") if line.strip(marks) != word).strip()
    if spans := list(find_word(text, word)):
        (start, end), (last_start, last_end) = spans[0], spans[-1]
        if not text[last_end:].strip(marks):
            return text[:last_start].rstrip(_OPENING_MARKS).rstrip()
        if not text[:start].strip(marks):
            return text[end:].lstrip(_CLOSING_MARKS).lstrip()
    return text
