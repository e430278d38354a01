"""Conversations and actors, both ways round: an agent or chat as an actor, and an actor as a member of a chat."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from folkmoot.actors.codec import codec_for
from folkmoot.actors.handlers import ActorBase, Handler, handler, handlers_of
from folkmoot.agent.conversational import Conversational
from folkmoot.members.labels import speakers
from folkmoot.members.member import Member
from folkmoot.members.turn import Aside, Briefing, Speech, Turn
from folkmoot.members.view import View
from folkmoot.messages import Message
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope
from folkmoot.values import plain


@dataclass(frozen=True, slots=True)
class ChatTurn(Message):
    """A turn in someone else's chat. To an actor that only handles `Message`, it is the chat's latest message."""

    earlier: tuple[Message, ...] = ()
    task: int = 0
    name: str = ""
    notes: tuple[str, ...] = ()
    cue: str = ""
    asides: tuple[Aside, ...] = ()


@dataclass(slots=True)
class Spoken:
    message: Message
    heard: dict[str, str]


@dataclass(slots=True)
class History:
    messages: list[Message] = field(default_factory=list)


class AgentActor(ActorBase[History]):
    """An agent or chat whose conversation with each key goes on from one message to the next."""

    _needs_journal = True

    def __init__(self, conversation: Conversational[Any]) -> None:
        self.conversation = conversation
        handlers = dict(handlers_of(AgentActor))
        for kind in ("str", "Message"):
            handlers[kind] = handlers[kind]._replace(reply=codec_for(getattr(conversation, "output", Any)))
        self._own_handlers = handlers

    def _handlers(self) -> Mapping[str, Handler]:
        return self._own_handlers

    @handler
    async def hear(self, message: str | Message) -> Any:
        history = self.state.messages
        if isinstance(message, str):
            job = self.conversation.job(message, history)
        else:
            job = self.conversation.job_from([*history, message], len(history))
        result = await launch(job, Options())
        self.state.messages = result.messages
        return result.output

    @handler
    async def take_turn(self, given: ChatTurn) -> Spoken:
        """It speaks knowing its own conversation, but the chat's messages stay the chat's."""
        member, history = self.conversation, self.state.messages
        said = [*given.earlier, Message(given.speaker, given.text, given.data, given.images)]
        messages = history + [_from(member.name, one) if one.speaker == given.name else one for one in said]
        member.check(images=any(message.images for message in messages))

        async def speak(scope: Scope, result: Result[Any]) -> None:
            names = speakers({member.name, *(message.speaker for message in messages)})
            briefing = Briefing(names, notes=list(given.notes), cue=given.cue, asides=list(given.asides))
            speech = await member.speak(Turn(scope, messages, len(history) + given.task, briefing), View())
            result.output = Spoken(speech.message, speech.asides)

        spoken: Spoken = (await launch(Job(member.name, "step", "", speak, models=member.models), Options())).output
        return spoken


class RemoteMember(Member):
    def __init__(self, name: str, description: str | None, send: Callable[[ChatTurn], Awaitable[Any]]) -> None:
        super().__init__(name, description)
        self._send = send

    async def speak(self, turn: Turn, view: View) -> Speech:
        briefing = turn.briefing
        if briefing.tools:
            turn.scope.notice("no-tools", f'"{self.name}" is an actor, so it can\'t use the tools of this chat.')
        *earlier, last = (Message(one.speaker, one.text, plain(one.data), one.images) for one in turn.messages)
        context = tuple(earlier), turn.task, self.name, tuple(briefing.notes), briefing.cue, tuple(briefing.asides)
        reply = await self._send(ChatTurn(last.speaker, last.text, last.data, last.images, *context))
        if isinstance(reply, Spoken):
            return Speech(self.message_of(reply.message), reply.heard)
        return Speech(self.message_of(reply))


def _from(speaker: str, message: Message) -> Message:
    return Message(speaker, message.text, message.data, message.images)
