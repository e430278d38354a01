"""One turn of an agent: ask its model, run the tools that it calls, and go round until it answers.

A replay follows the journal rather than today's reading of a reply. One that another call followed did not end the
turn, whatever it says, and a finished turn's message is the one that was recorded.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from folkmoot.agent.calling import run_calls
from folkmoot.agent.instructions import Instructions, instructions_for
from folkmoot.agent.output import Output
from folkmoot.agent.reading import answer_of, split_asides
from folkmoot.agent.window import Overflow, consult
from folkmoot.agent.written_calls import written_calls
from folkmoot.errors import ConfigError, ModelError
from folkmoot.events import Recorded, Said
from folkmoot.gates.hooks import hooks_at
from folkmoot.gates.review import Review, add_retry
from folkmoot.members.labels import fold, one_line, without_label
from folkmoot.members.recorded import calls_in
from folkmoot.members.sendable import sendable
from folkmoot.members.tool import Tool, Toolset
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import View
from folkmoot.messages import Message
from folkmoot.models import Item, Model
from folkmoot.prompts import agent as wording
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint


@dataclass(frozen=True, slots=True)
class Role:
    """What the loop needs of an `Agent`. `guidance` is folkmoot's own addition to the user's `instructions`."""

    name: str
    model: Model
    instructions: Instructions
    guidance: Sequence[str]
    tools: Sequence[Tool | Toolset]
    output: Output | None
    retries: int
    overflow: Overflow
    max_tool_rounds: int
    max_tool_result_bytes: int


def by_wire_name(agent: str, tools: Sequence[Tool]) -> dict[str, Tool]:
    """`tools` by the names under which a model calls them. Two with one name are refused."""
    for name, uses in Counter(tool.name for tool in tools).items():
        if uses > 1:
            raise ConfigError(f'"{agent}" has {uses} tools named "{name}". Rename one with @tool(name=...).')
    return {tool.spec.name: tool for tool in tools}


class AgentLoop:
    """Takes or replays one turn."""

    def __init__(self, role: Role, turn: Turn, view: View) -> None:
        self.role, self.turn, self.view = role, turn, view
        self.scope, self.prompt = turn.scope, view.prompt
        self.recorded_calls = len(calls_in(turn.scope))
        self.tools: dict[str, Tool] = {}
        self.rounds = 0
        self.bad_replies = 0

    async def speak(self) -> Speech:
        """Go on from wherever the journal leaves the turn, to its end."""
        await self._prepare(is_finished=False)
        for _ in range(self.recorded_calls - 1):
            await self._replay_call(was_followed=True)
        while True:
            item = await self._ask()
            if item is None:
                continue
            if item.tool_calls:
                if farewell := await self._use_tools(item):
                    return farewell
                continue
            try:
                speech = self._read(item)
            except ValueError as problem:
                self._ask_again(str(problem))
            else:
                return self._settled(speech)

    async def replay(self, said: Said) -> Message:
        """Rebuild the agent's view of a finished turn, for the live calls that come later."""
        await self._prepare(is_finished=True)
        for number in range(1, self.recorded_calls + 1):
            await self._replay_call(was_followed=number < self.recorded_calls)
        if not self.recorded_calls:  # another kind of member had this name then
            self.prompt.add(Item("assistant", said.text))
        output = self.role.output
        return replace(said.message, data=output.restore(self.scope, said)) if output else said.message

    async def _replay_call(self, *, was_followed: bool) -> None:
        item = await self._ask()
        if item and item.tool_calls:
            await self._use_tools(item)
        elif item and was_followed:
            self._ask_again(self._problem_with(item) or wording.UNFIT)

    async def _prepare(self, *, is_finished: bool) -> None:
        role, turn, prompt, briefing = self.role, self.turn, self.prompt, self.turn.briefing
        self.view.catch_up(role.name, turn.messages, turn.task, briefing.names if turn.in_group else None)
        if briefing.cue:
            prompt.add(Item("user", briefing.cue))

        instructions = await instructions_for(self.scope, role.name, role.instructions, is_finished=is_finished)
        notes = [instructions, *role.guidance, briefing.role, *briefing.notes]
        prompt.output = role.output.schema(briefing.asides) if role.output else None
        if prompt.output:
            notes.append(wording.OUTPUT.format(schema=json.dumps(prompt.output, ensure_ascii=False)))
        else:
            notes += [aside.note() for aside in briefing.asides]
        prompt.setup = {
            "instructions": instructions,
            "tools": [tool.setup for tool in role.tools if tool.setup],
            "output": role.output and role.output.schema(),
            **briefing.setup,
        }

        offered = [*await self._own_tools(is_finished=is_finished), *briefing.tools]
        self.tools = by_wire_name(role.name, offered) if offered else {}
        prompt.tools = [tool.spec for tool in self.tools.values()]
        notes += dict.fromkeys(tool.instructions for tool in offered)
        prompt.instructions = "\n\n".join(filter(None, notes))

    async def _own_tools(self, *, is_finished: bool) -> list[Tool]:
        scope, journal = self.scope, self.scope.journal
        # Format 1 gave each server's list one of the turn's first positions. A label leaves the others in place.
        old_lists: list[Scope] = []
        while journal.find(Recorded, scope.at(len(old_lists))):
            old_lists.append(scope.child())
        tools: list[Tool] = []
        servers = Counter[str]()
        for one in self.role.tools:
            if isinstance(one, Tool):
                tools.append(one)
                continue
            servers[one.name] += 1
            label = f"tools-{fingerprint(one.name, servers[one.name], one.setup)[:8]}"
            listing = old_lists.pop(0) if old_lists else scope.labelled(label)
            if not is_finished or journal.find(Recorded, listing.step):
                tools += await one.tools(listing)
        return tools

    @property
    def _has_rounds(self) -> bool:
        return self.rounds < self.role.max_tool_rounds

    async def _ask(self) -> Item | None:
        """The next reply, or None if a hook wants another."""
        role, prompt = self.role, self.prompt
        # Some providers enforce a schema only without tools.
        prompt.use_tools = self._has_rounds and not (self.bad_replies and role.output)
        called = await consult(
            self.scope,
            role.name,
            role.model,
            prompt,
            role.overflow,
            self._accept,
            self.view.names,
            review=self._review(),
        )
        if called.retry is not None:
            self.bad_replies += 1
            add_retry(prompt, called.retry)
            return None
        item = called.item
        prompt.add(replace(item, tool_calls=sendable(item.tool_calls)) if item.tool_calls else item)
        return item

    def _review(self) -> Review | None:
        if not hooks_at(self.scope, "on_reply"):
            return None
        closing_tools = [name for name, tool in self.tools.items() if tool.ends_turn]
        return Review(self._text, self._accept, self.bad_replies < self.role.retries, closing_tools)

    def _ask_again(self, problem: str) -> None:
        self.bad_replies += 1
        self.prompt.add(Item("user", wording.BAD_OUTPUT.format(problem=one_line(problem))))

    async def _use_tools(self, item: Item) -> Speech | None:
        """Run a reply's calls. If any of them ends the turn, the first such wins."""
        role, farewell = self.role, None
        for result in await run_calls(self.scope, role.name, item.tool_calls, self.tools, role.max_tool_result_bytes):
            tool = self.tools.get(result.call.name) if result.call and not result.is_error else None
            if tool and tool.ends_turn:
                if farewell:
                    result = replace(result, text=wording.TURN_ALREADY_ENDED, is_error=True)
                else:
                    text = f"{self._text(item)}\n\n{result.text}".strip()
                    farewell = Speech(Message(role.name, text), ended_by=tool)
            self.prompt.add(result)
        self.rounds += 1
        if self.rounds == role.max_tool_rounds and not farewell:
            self.scope.notice("tool-rounds", f'"{role.name}" has used its {self.rounds} tool rounds, so must answer.')
        return farewell

    def _text(self, item: Item) -> str:
        return without_label(answer_of(item.text), self.turn.briefing.names or [fold(self.role.name)])

    def _read(self, item: Item) -> Speech:
        """The reply as a message. Raises `ValueError` if it doesn't fit the output type."""
        reply, asides = self._text(item), self.turn.briefing.asides
        if not self.role.output:
            return Speech(Message(self.role.name, reply))
        text, in_lines = split_asides(reply, {aside.key: aside.options for aside in asides})
        data, source, in_fields = self.role.output.parse(text, asides)
        return Speech(Message(self.role.name, source, data), in_lines | in_fields, reply)

    def _problem_with(self, item: Item) -> str | None:
        try:
            self._read(item)
        except ValueError as problem:
            return str(problem)
        return None

    def _settled(self, speech: Speech) -> Speech:
        if not self.role.output:
            return speech
        data = self.role.output.settle(self.scope, speech.message.data, speech.message.text)
        return replace(speech, message=replace(speech.message, data=data))

    def _accept(self, item: Item) -> Item | None:
        """Judge a new reply before it is recorded, so that a replay never reads it anew. Return what stands for it."""
        may_be_calls = self.tools and self.prompt.use_tools and not item.tool_calls
        calls = written_calls(self._text(item), self.tools) if may_be_calls else ()
        if calls and not (self.role.output and self._problem_with(item) is None):
            self.scope.notice("written-call", f'"{self.role.name}" wrote a tool call as text, and it is taken as one.')
            place = len(self.prompt.parts)  # some providers want ids that differ across the whole conversation
            return Item("assistant", tool_calls=tuple(replace(call, id=f"{call.id}_{place}") for call in calls))
        self._refuse_if_useless(item)
        return None

    def _refuse_if_useless(self, item: Item) -> None:
        """A reply that would fail the turn is not recorded as an answer, so that a resumed run asks afresh."""
        role = self.role
        if item.tool_calls:
            if not self._has_rounds:
                problem = f"It kept calling tools past its {role.max_tool_rounds} rounds."
                raise ModelError(f"{problem} Raise max_tool_rounds, or resume.", "bad-output", billed=True)
        elif not role.output:
            if not self.turn.in_group and not self._text(item):
                # Some models now and then say nothing after a tool's result, and do answer when asked again.
                advice = "Its reply was empty. Resume to ask again, or reword the task."
                raise ModelError(advice, "empty", retry=self.rounds > 0, billed=True)
        elif self.bad_replies >= role.retries and (unfit := self._problem_with(item)):
            why = "" if hooks_at(self.scope, "on_reply") else f": {unfit}"  # it may quote what they would take out
            problem = f"After {role.retries} retries its reply still doesn't fit the output type{why}."
            raise ModelError(f"{problem} Resume to ask again, or simplify the type.", "bad-output", billed=True)
