"""Conversations and actors, both ways round: an agent or chat as an actor, and an actor as a member of a chat."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from folkmoot.actors.codec import codec_for
from folkmoot.actors.handlers import ActorBase, Handler, handler, handlers_of
from folkmoot.agent.conversational import Conversational
from folkmoot.errors import Blocked
from folkmoot.events import Recorded, parent_of, step_in
from folkmoot.journal.log import BLOCKED
from folkmoot.journal.past import Past
from folkmoot.members.labels import speakers
from folkmoot.members.member import Member
from folkmoot.members.turn import Aside, Briefing, Speech, Turn
from folkmoot.members.view import View
from folkmoot.messages import Message
from folkmoot.result import Result
from folkmoot.run.actor_conversations import History
from folkmoot.run.hooks import Hooks
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope
from folkmoot.store.conversations import StoredConversation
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

    def hooks_over(self, message: object) -> Sequence[Hooks]:
        """Those for which `message` is a task. A turn in someone else's chat is none."""
        return () if isinstance(message, ChatTurn) else self.conversation.hooks

    @handler
    async def hear(self, message: str | Message) -> Any:
        asked = self.conversation.message_from(message) if isinstance(message, str) else message
        past = await self._past()
        job = self.conversation.job_from([asked], 0, past=past)
        result = await launch(job, Options())
        job.added.messages = result.messages[len(past.messages) :]
        self.state.latest.append(job.added.dump())
        self.state.heard_in = result.run_id
        return result.output

    async def _past(self) -> Past:
        """The conversation so far. With a store, the parts that earlier messages committed now move there."""
        state = self.state
        if state.messages:
            state.latest, state.messages = [Past(state.messages).dump()], []
        if not self._store:
            return Past.load(state.latest)
        conversation = StoredConversation(self._store, str(self.id), of_actor=True)
        for part in state.hand_over():
            await conversation.add(part)
        return Past.load(part.data or "" for part in await conversation.parts() if part.place < state.stored)

    @handler
    async def take_turn(self, given: ChatTurn) -> Spoken:
        """It speaks knowing its own conversation, but the chat's messages stay the chat's."""
        member, history = self.conversation, (await self._past()).messages
        said = [*given.earlier, Message(given.speaker, given.text, given.data, given.images, documents=given.documents)]
        messages = history + [_from(member.name, one) if one.speaker == given.name else one for one in said]
        member.check(images=any(one.images for one in messages), documents=any(one.documents for one in messages))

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
        *earlier, last = (
            Message(one.speaker, one.text, plain(one.data), one.images, documents=one.documents)
            for one in turn.messages
        )
        context = tuple(earlier), turn.task, self.name, tuple(briefing.notes), briefing.cue, tuple(briefing.asides)
        try:
            reply = await self._send(
                ChatTurn(last.speaker, last.text, last.data, last.images, *context, documents=last.documents)
            )
        except Blocked as blocked:  # by its own hooks, which end the chat as any member's do
            turn.scope.raise_if_stopped()
            step = step_in(parent_of(turn.scope.step), BLOCKED)
            await turn.scope.journal.commit(Recorded(step, self.name, "", str(blocked)))
            raise
        if isinstance(reply, Spoken):
            return Speech(self.message_of(reply.message), reply.heard)
        return Speech(self.message_of(reply))


def _from(speaker: str, message: Message) -> Message:
    return Message(speaker, message.text, message.data, message.images, documents=message.documents)
