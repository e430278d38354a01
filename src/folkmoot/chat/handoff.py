"""The policy in which a member keeps the floor until it passes it on."""

from __future__ import annotations

import json
from typing import Any

from folkmoot.agent.agent import Agent
from folkmoot.chat.group import Group
from folkmoot.chat.rules import Speaker
from folkmoot.chat.state import ChatState, Heard, Pick, Stated
from folkmoot.events import Said
from folkmoot.members.member import Member
from folkmoot.members.tool import Tool
from folkmoot.members.turn import Briefing
from folkmoot.prompts import chat as wording
from folkmoot.run.scope import Scope


class Handoff(Speaker):
    """A member keeps the floor until it passes it on with a tool call."""

    opens_in_order = True
    keeps_the_floor = True

    def needs_tools(self, group: Group, member: str) -> bool:
        return bool(set(group.transitions.followers(member)) - {member})

    def brief(self, state: ChatState, member: Member, briefing: Briefing) -> None:
        group = state.group
        targets = [name for name in group.transitions.followers(member.name) if name != member.name]
        briefing.tools += [HandoffTool(name, group.members[name].description) for name in targets]
        if isinstance(member, Agent) and state.learnt.get(self) == member.name:
            cue = wording.TAKE_OVER_WITH_TOOLS if member.tools else wording.TAKE_OVER
            briefing.add_cue(cue.format(name=member.name))

    def decide(self, state: ChatState, pick: Pick, stated: Stated, said: Said) -> None:
        said.nominee = stated.handoff

    def hear(self, state: ChatState, heard: Heard) -> None:
        state.learnt[self] = heard.said.nominee
        holder = state.group.members.get(heard.said.nominee or heard.message.speaker)
        if holder and holder.models:  # a person or a function answers whoever handed off to it
            state.conversation.floor = holder.name

    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick]:
        if not state.last:
            return [Pick(candidates[0], "first")]
        last, target = state.last.speaker, state.learnt[self]
        if target in candidates:
            return [Pick(target, f"handed off by {last}")]
        if target:
            scope.notice(
                "handoff-refused", f'"{last}" handed off to "{target}", but that edge\'s condition is not met.'
            )
        is_agent = last in state.group.members and bool(state.group.members[last].models)
        if is_agent and last in candidates:
            return [Pick(last, "keeps the floor")]
        # A person or a function can't call a tool, so it answers whoever handed off to it.
        before = next((message.speaker for message in reversed(state.messages) if message.speaker != last), None)
        if not is_agent and before in candidates:
            return [Pick(before, f"back from {last}")]
        return [Pick(state.next_in_order(candidates), "next in order")]


class HandoffTool(Tool):
    """Ends the caller's turn, and names `target` to speak next."""

    retry_safe = True
    ends_turn = True

    def __init__(self, target: str, description: str) -> None:
        note = {"type": "string", "description": wording.HANDOFF_MESSAGE.format(target=target)}
        purpose = wording.HANDOFF.format(target=target, description=description)
        super().__init__(f"hand_off_to_{target}", purpose, {"type": "object", "properties": {"message": note}})
        self.target = target

    def read(self, arguments: str) -> dict[str, Any]:
        return dict(json.loads(arguments))

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> str:
        return wording.HANDED_OFF.format(target=self.target, message=arguments.get("message") or "").strip()
