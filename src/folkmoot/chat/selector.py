"""Policies in which a model chooses the next speaker: a selector of its own, or the member who has just spoken."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from folkmoot.agent.tools import Tool
from folkmoot.agent.window import consult
from folkmoot.chat.floor import Floor
from folkmoot.chat.names import named_in
from folkmoot.chat.rules import Pick, Speaker
from folkmoot.members.member import Aside, Turn
from folkmoot.messages import Message, clip
from folkmoot.models import Item, Model
from folkmoot.models.prompt import Prompt
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from folkmoot.chat.chat import Chat

SELECTOR = "selector"  # its name in usage
_RECENT_MESSAGES = 4


def roster(chat: Chat, names: Sequence[str]) -> str:
    return "\n".join(f"- {name}: {clip(chat.members[name].description, 300)}".rstrip(": ") for name in names)


@dataclass(eq=False)
class Auto(Speaker):
    """Asks a model. Its prompt is the roster, the task and the last few messages, so it doesn't grow with the chat."""

    model: Model | None = None

    def check(self, chat: Chat) -> None:
        self.models(chat)

    def models(self, chat: Chat) -> Sequence[Model]:
        return [self.model or chat.first_model]

    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick]:
        recent = floor.messages[max(floor.task + 1, len(floor.messages) - _RECENT_MESSAGES) :]
        question = f'Who should speak next? Reply {{"next": NAME}} in JSON, with one of: {", ".join(candidates)}.'
        lines = [
            f"Task: {clip(floor.messages[floor.task].text, 800)}",
            *(f"{message.speaker}: {clip(message.text, 500)}" for message in recent),
            question,
        ]
        prompt = Prompt(
            f"You chair a group chat, and choose who can best move its task on.\n{roster(floor.chat, candidates)}",
            [Item("user", "\n\n".join(lines))],
            {"type": "object", "properties": {"next": {"type": "string", "enum": candidates}}, "required": ["next"]},
        )
        for _ in range(2):
            reply = (await consult(scope, SELECTOR, self.models(floor.chat)[0], prompt)).item
            if (name := named_in(reply.text, floor.chat.members)) in candidates:
                return [Pick(name, "chosen by the selector")]
            prompt.add(reply)
            prompt.add(Item("user", f"That does not name exactly one candidate. {question}"))
        name = floor.next_in_order(candidates)
        scope.notice(
            "selector-fallback", f'The selector twice named no candidate, so "{name}" speaks, as next in order.'
        )
        return [Pick(name, "next in order, as the selector named no candidate")]


class Nominate(Auto):
    """Each speaker names the next, at no extra call. Without a usable name, `Auto` chooses for that turn."""

    opens_in_order = True

    def brief(self, floor: Floor, turn: Turn) -> None:
        followers = floor.chat.transitions.followers(turn.member.name)
        if len(followers) > 1 and turn.member.has_a_say:
            turn.asides.append(Aside("NEXT", "who should speak next", tuple(followers)))

    def hear(self, floor: Floor, turn: Turn, message: Message) -> None:
        floor.state[self] = named_in(turn.heard.get("NEXT", ""), floor.chat.members)

    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick]:
        if not floor.last:  # nobody has spoken who could nominate
            return [Pick(candidates[0], "first")]
        if (name := floor.state[self]) in candidates:
            return [Pick(name, f"nominated by {floor.last.speaker}")]
        scope.notice("no-nomination", f'"{floor.last.speaker}" nominated no candidate, so the selector chooses.')
        return await super().choose(floor, scope, candidates)


class Handoff(Speaker):
    """A member keeps the floor until it passes it on with a tool call."""

    opens_in_order = True

    def needs_tools(self, chat: Chat, member: str) -> bool:
        return bool(set(chat.transitions.followers(member)) - {member})

    def brief(self, floor: Floor, turn: Turn) -> None:
        chat, own = floor.chat, turn.member.name
        targets = [name for name in chat.transitions.followers(own) if name != own]
        turn.tools += [_HandoffTool(name, chat.members[name].description) for name in targets]

    def hear(self, floor: Floor, turn: Turn, message: Message) -> None:
        floor.state[self] = next((tool.target for tool, _ in turn.calls if isinstance(tool, _HandoffTool)), None)

    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick]:
        if not floor.last:
            return [Pick(candidates[0], "first")]
        last, target = floor.last.speaker, floor.state[self]
        if target in candidates:
            return [Pick(target, f"handed off by {last}")]
        if target:
            scope.notice(
                "handoff-refused", f'"{last}" handed off to "{target}", but that edge\'s condition is not met.'
            )
        if last in candidates and floor.chat.members[last].models:
            return [Pick(last, "keeps the floor")]
        # A person or a function can't call a tool, so it answers whoever handed off to it.
        before = next((message.speaker for message in reversed(floor.messages) if message.speaker != last), None)
        if before in candidates and not floor.chat.members[last].models:
            return [Pick(before, f"back from {last}")]
        return [Pick(floor.next_in_order(candidates), "next in order")]


class _HandoffTool(Tool):
    retry_safe = True
    ends_turn = True

    def __init__(self, target: str, description: str) -> None:
        note = {"type": "string", "description": f"What {target} should know or do."}
        parameters = {"type": "object", "properties": {"message": note}}
        super().__init__(
            f"hand_off_to_{target}", f"End your turn and pass the floor to {target}. {description}", parameters
        )
        self.target = target

    def read(self, arguments: str) -> dict[str, Any]:
        return dict(json.loads(arguments))

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> str:
        return f"Over to {self.target}. {arguments.get('message') or ''}".strip()
