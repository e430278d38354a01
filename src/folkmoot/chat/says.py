"""Ending a chat on a word."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from folkmoot.agent.reading import find_word
from folkmoot.chat.group import Group
from folkmoot.chat.rules import Condition
from folkmoot.chat.state import ChatState, Heard, Pick, Stated
from folkmoot.chat.transitions import member_name
from folkmoot.events import Said
from folkmoot.members.member import TEXT_SCHEMA, Member
from folkmoot.members.turn import Aside, Briefing
from folkmoot.prompts import chat as wording
from folkmoot.result import Stop
from folkmoot.run.scope import Scope

_OPENING_MARKS = "*_`\"'“[(「"
_CLOSING_MARKS = "*_`\"'”])」.!。！:：,"
_BRACKETS = {"(": ")", "[": "]", "“": "”", "「": "」"}


@dataclass
class _Watch:
    sayers: dict[str, None] = field(default_factory=dict)  # those whose latest message has the word, oldest first
    awaiting_code: str | None = None


@dataclass(eq=False)
class Says(Condition):
    """Met while the latest message of a member, or of `by`, has `word`."""

    word: str
    by: Any

    def _only(self, group: Group) -> str | None:
        return None if self.by is None else member_name(self.by, group.members, f'stop.says("{self.word}", by=...)')

    def check(self, group: Group) -> None:
        self._only(group)

    async def open(self, state: ChatState) -> None:
        only = self._only(state.group)
        state.learnt[self] = _Watch()
        state.strips.append(lambda speaker, text: without_word(text, self.word) if only in (None, speaker) else text)

    def brief(self, state: ChatState, member: Member, briefing: Briefing) -> None:
        only, schema = self._only(state.group), member.schema
        is_named, knows = member.name == only, self.word in getattr(member, "instructions", "")
        may_say = is_named or (knows and only is None)
        if not may_say:
            return
        if schema and schema != TEXT_SCHEMA:  # JSON leaves no room for a closing word
            if self.word not in json.dumps(schema, ensure_ascii=False):
                briefing.asides.append(Aside("STATUS", wording.STATUS.format(word=self.word), ("continue", self.word)))
            return
        briefing.stop_word = self.word
        if not knows:
            briefing.notes.append(wording.STOP_WORD.format(word=self.word))
            briefing.reminder = wording.STOP_WORD_REMINDER.format(word=self.word)

    def decide(self, state: ChatState, pick: Pick, stated: Stated, said: Said) -> None:
        if any(find_word(f"{stated.reply}\n{stated.nomination}", self.word)):
            said.stop_words += (self.word,)

    def hear(self, state: ChatState, heard: Heard) -> None:
        watch: _Watch = state.learnt[self]
        message = heard.message
        watch.sayers.pop(message.speaker, None)
        if sayer := watch.awaiting_code:
            watch.awaiting_code = None
            if heard.member is None or heard.member.succeeded(heard.scope):
                watch.sayers[sayer] = None
        counts = heard.has_a_say and self._only(state.group) in (None, message.speaker)
        if not counts or not (self.word in heard.said.stop_words or any(find_word(message.text, self.word))):
            return
        runners = [name for name, member in state.group.members.items() if member.has_work_in(message)]
        if runner := next((name for name in runners if name in state.candidates()), None):
            watch.awaiting_code = message.speaker
            state.must_speak = Pick(runner, f"the code must run before {self.word} counts")
            return
        if runners:
            heard.scope.notice(
                "code-skipped", f'The code did not run: "{runners[0]}" may not follow "{message.speaker}".'
            )
        watch.sayers[message.speaker] = None

    async def met(self, state: ChatState, scope: Scope) -> Stop | None:
        sayer = next(reversed(state.learnt[self].sayers), None)
        return Stop("done", sayer) if sayer else None


def without_word(text: str, word: str) -> str:
    """Take `word`, with its emphasis, off either end or a line of its own. Elsewhere it is part of what is said."""
    marks = _OPENING_MARKS + _CLOSING_MARKS + " \r"
    text = "\n".join(line for line in text.split("\n") if line.strip(marks) != word).strip()
    if spans := list(find_word(text, word)):
        (start, end), (last_start, last_end) = spans[0], spans[-1]
        if not text[last_end:].strip(marks):
            before = text[:last_start].rstrip(_OPENING_MARKS).rstrip()
            return before + _closing_of(before, text[last_end:])
        if not text[:start].strip(marks):
            return text[end:].lstrip(_CLOSING_MARKS).lstrip()
    return text


def _closing_of(kept: str, dropped: str) -> str:
    """The brackets in `dropped` that close what `kept` has opened, as in "(All done. TERMINATE)"."""
    still_open = {closing for opening, closing in _BRACKETS.items() if kept.count(opening) > kept.count(closing)}
    return "".join(mark for mark in dropped if mark in still_open)
