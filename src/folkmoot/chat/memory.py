"""Facts that every member of a chat sees. They go in the instructions, so trimming never drops them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from folkmoot.chat import format_1
from folkmoot.chat.group import Group
from folkmoot.chat.rules import Rule
from folkmoot.chat.state import ChatState, Heard
from folkmoot.chat.transitions import member_name
from folkmoot.errors import ConfigError, suggest
from folkmoot.events import Recorded, parent_of
from folkmoot.journal.log import Log
from folkmoot.members.labels import indented, one_line
from folkmoot.members.member import Member
from folkmoot.members.tool import Tool
from folkmoot.members.turn import Briefing
from folkmoot.messages import encodable
from folkmoot.prompts import chat as wording
from folkmoot.run.scope import Scope
from folkmoot.store.memories import edit_facts
from folkmoot.values import fingerprint

MAX_LEARNT_FACTS = 200
MAX_FACT_LENGTH = 1000
_EDITS = ("remember", "forget")


class Memory(Rule):
    """Facts and preferences that every member of a chat keeps in mind.

    Args:
        facts: Those that are fixed.
        name: With one, what members remember is kept in the store, and later runs start with it.
        writers: The members who get tools to remember more, and to forget what was remembered.
    """

    def __init__(
        self, facts: Sequence[str] | str = (), *, name: str | None = None, writers: Sequence[Any] = ()
    ) -> None:
        self.facts = [facts] if isinstance(facts, str) else facts
        if not isinstance(self.facts, Sequence) or not all(isinstance(fact, str) for fact in self.facts):
            raise ConfigError('A memory is a list of facts as text, such as ["No beef."].')
        if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise ConfigError(f"A memory's name must be printable text, not {name!r}.")
        self.name = name
        self.writers = [writers] if isinstance(writers, str) else writers

    def _writers(self, group: Group) -> list[str]:
        return [member_name(writer, group.members, "The memory's writers") for writer in self.writers]

    def check(self, group: Group) -> None:
        self._writers(group)

    def needs_tools(self, group: Group, member: str) -> bool:
        return member in self._writers(group)

    async def open(self, state: ChatState) -> None:
        state.memory = list(self.facts)
        self._learn(state, await self._stored(state.scope, self.name) if self.name else [])

    async def _stored(self, chat_scope: Scope, name: str) -> list[str]:
        """What earlier runs remembered, as it was when this one began."""

        async def read(scope: Scope) -> Any:
            return json.loads((await scope.journal.store.load(_key(scope, name)))[1] or "[]")

        scope = chat_scope.labelled("memory")
        earlier = scope.journal.find(Recorded, scope.step)
        if earlier and earlier.fingerprint != name:
            scope.run.changed(scope.step, "the memory", "name")
            scope = chat_scope.labelled(f"memory-{fingerprint(name)}")
        return list(await scope.recorded("memory", name, read))

    def _learn(self, state: ChatState, learnt: list[str]) -> None:
        state.learnt[self] = learnt
        as_shown = (indented(fact, state.group.folded_names) for fact in learnt)
        facts = "".join(f"\n- {fact}" for fact in [*self.facts, *as_shown])
        state.memory_note = wording.MEMORY.format(facts=facts) if facts else ""

    def brief(self, state: ChatState, member: Member, briefing: Briefing) -> None:
        if self.needs_tools(state.group, member.name):
            briefing.tools += [_Edit(edit, self.name, state.learnt[self]) for edit in _EDITS]

    def hear(self, state: ChatState, heard: Heard) -> None:
        # From the journal rather than in the tool, which a replay doesn't run.
        journal, learnt = heard.scope.journal, state.learnt[self]
        may_have_written = heard.member is None or self.needs_tools(state.group, heard.message.speaker)
        if heard.scope.run.format == 1 and may_have_written:  # format 1 recorded only the calls
            for call in format_1.successful_calls(heard.scope):
                if call.name in _EDITS and journal.is_format_1(call):
                    learnt = _applied(learnt, call.name, one_line(str(json.loads(call.arguments).get("fact", ""))))
        learnt = _with_edits(learnt, journal, heard.scope.step)
        if learnt is not state.learnt[self]:
            self._learn(state, learnt)


def _applied(facts: list[str], edit: str, fact: str) -> list[str]:
    others = [other for other in facts if other.casefold() != fact.casefold()]
    return [*others, fact] if edit == "remember" else others


def _with_edits(facts: list[str], journal: Log, turn: str) -> list[str]:
    """`facts` after the edits that the tools of `turn` have recorded."""
    for event in journal.under(turn):
        is_edit = event.step.endswith(".memory-edit") and parent_of(parent_of(event.step)) == turn
        if is_edit and isinstance(event, Recorded):
            facts = _applied(facts, event.name, event.value)
    return facts


class _Edit(Tool):
    retry_safe = True  # adding or removing a fact twice is the same as once

    def __init__(self, name: str, memory: str | None, known: list[str]) -> None:
        parameters = {"type": "object", "properties": {"fact": {"type": "string"}}, "required": ["fact"]}
        super().__init__(name, wording.REMEMBER if name == "remember" else wording.FORGET, parameters)
        self._memory, self._known = memory, known

    def read(self, arguments: str) -> dict[str, Any]:
        fact = json.loads(arguments).get("fact")
        if not isinstance(fact, str) or not 0 < len(fact.strip()) <= MAX_FACT_LENGTH:
            raise ValueError(wording.BAD_FACT.format(most=MAX_FACT_LENGTH))
        return {"fact": one_line(encodable(fact))}

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> str:
        fact, journal, step = arguments["fact"], scope.journal, scope.at("memory-edit")
        if not journal.find(Recorded, step):
            self._check(_with_edits(self._known, journal, parent_of(scope.step)), fact)
            journal.add(Recorded(step, self.name, "", fact))
        if self._memory:
            key = _key(scope, self._memory)
            await edit_facts(journal.store, journal.info.id, key, lambda facts: _applied(facts, self.name, fact))
        return wording.MEMORY_EDITED

    def _check(self, before: list[str], fact: str) -> None:
        after = _applied(before, self.name, fact)
        if len(after) > MAX_LEARNT_FACTS:
            raise ValueError(wording.MEMORY_FULL.format(most=MAX_LEARNT_FACTS))
        if self.name == "forget" and after == before:
            raise ValueError(wording.NO_SUCH_FACT.format(suggestion=suggest(fact, after) if after else ""))


def _key(scope: Scope, name: str) -> str:
    """Where a named memory is stored. On a server that has callers, each has its own."""
    caller = scope.journal.info.tags.caller
    return f"memory/{name}" if caller is None else f"memory-of/{json.dumps([caller, name])}"
