"""Facts that every member of a chat sees. They go in the instructions, so trimming never drops them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from folkmoot.agent.tools import Tool
from folkmoot.chat.floor import Floor
from folkmoot.chat.rules import Rule
from folkmoot.chat.transitions import member_name
from folkmoot.errors import ConfigError, suggest
from folkmoot.members.member import Turn
from folkmoot.messages import Message, encodable
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from folkmoot.chat.chat import Chat

MAX_LEARNT_FACTS = 200
MAX_FACT_LENGTH = 1000


class Memory(Rule):
    """`facts` are fixed. Members named in `writers` get tools to remember more, and to forget what was remembered.

    With a `name`, what they remember is kept in the store, and later runs start with it.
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

    def _writers(self, chat: Chat) -> list[str]:
        return [member_name(writer, chat.members, "The memory's writers") for writer in self.writers]

    def check(self, chat: Chat) -> None:
        self._writers(chat)

    def needs_tools(self, chat: Chat, member: str) -> bool:
        return member in self._writers(chat)

    async def open(self, floor: Floor) -> None:
        async def read(scope: Scope) -> Any:
            return json.loads((await scope.journal.store.load(f"memory/{self.name}"))[1] or "[]")

        learnt = await floor.scope.labelled("memory").recorded("memory", self.name, read) if self.name else []
        floor.state[self] = list(learnt)

    def note(self, floor: Floor) -> str:
        facts = "".join(f"\n- {fact}" for fact in [*self.facts, *floor.state[self]])
        return f"Keep these facts and preferences in mind:{facts}" if facts else ""

    def brief(self, floor: Floor, turn: Turn) -> None:
        turn.notes.append(self.note(floor))
        if self.needs_tools(floor.chat, turn.member.name):
            known = list(floor.state[self])
            turn.tools += [_Edit("remember", self.name, known), _Edit("forget", self.name, known)]

    def hear(self, floor: Floor, turn: Turn, message: Message) -> None:
        # From the turn's recorded calls rather than in the tool, which a replay doesn't run.
        for tool, arguments in turn.calls:
            if isinstance(tool, _Edit):
                floor.state[self] = tool.applied(floor.state[self], tool.read(arguments)["fact"])


class _Edit(Tool):
    retry_safe = True  # adding or removing a fact twice is the same as once

    def __init__(self, name: str, memory: str | None, known: list[str]) -> None:
        purpose = "Add a lasting fact or preference to" if name == "remember" else "Remove a fact, word for word, from"
        parameters = {"type": "object", "properties": {"fact": {"type": "string"}}, "required": ["fact"]}
        super().__init__(name, f"{purpose} the memory that the whole team sees.", parameters)
        self._memory, self._known = memory, known

    def read(self, arguments: str) -> dict[str, Any]:
        fact = json.loads(arguments).get("fact")
        if not isinstance(fact, str) or not 0 < len(fact.strip()) <= MAX_FACT_LENGTH:
            raise ValueError(f"fact must be text of 1 to {MAX_FACT_LENGTH:,} characters")
        return {"fact": " ".join(encodable(fact).split())}

    def applied(self, facts: list[str], fact: str) -> list[str]:
        others = [other for other in facts if other.casefold() != fact.casefold()]
        return [*others, fact] if self.name == "remember" else others

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> str:
        fact, store, key = arguments["fact"], scope.journal.store, f"memory/{self._memory}"
        after = self.applied(self._known, fact)
        if len(after) > MAX_LEARNT_FACTS:
            raise ValueError(f"the memory is full, at {MAX_LEARNT_FACTS} facts. Forget one first")
        if self.name == "forget" and after == self._known:
            raise ValueError(f"no such fact was remembered. {suggest(fact, after) if after else ''}")
        self._known[:] = after
        while self._memory:  # until no other run has written in between
            version, stored = await store.load(key)
            if await store.save({key: (version, json.dumps(self.applied(json.loads(stored or "[]"), fact)))}):
                break
        return "Done."
