"""A request and its reply, as the protocols see a run: a message or an answer goes in, and an outcome comes back.

Clients send a request again when a connection breaks or a server restarts. That must never be paid for or acted on
twice, so each way to begin an exchange joins the run that the same request has already moved.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from folkmoot.errors import FolkmootError
from folkmoot.events import Answered
from folkmoot.messages import Attachment, Message
from folkmoot.service.following import Follower, Update
from folkmoot.service.outcome import Outcome, outcome_of, usage_by_model
from folkmoot.service.pickup import is_left_to_go_on
from folkmoot.service.refusals import refusal_for
from folkmoot.service.session import REQUEST_LABEL, Session
from folkmoot.store import RunInfo
from folkmoot.usage import Usage

_NEEDS_A_RESUME = ("budget", "cancelled", "failed", "ready")


@dataclass(frozen=True, slots=True)
class Incoming:
    """A client's message. `request` is the same each time that it is sent, and `history` begins a new conversation."""

    team: str
    text: str
    request: str | None = None
    attachments: Sequence[Attachment] = ()
    history: Sequence[Message] = ()


class Exchange:
    """A run, followed from the point at which a request moved it."""

    def __init__(self, session: Session, follower: Follower) -> None:
        self.log = follower.log
        self.run_id = session.access.shown_id(self.log.info.id)
        conversation_id = self.log.info.tags.conversation_id
        self.conversation_id = conversation_id and session.access.shown_id(conversation_id)
        self._session = session
        self._follower = follower
        self._start = follower.after

    async def updates(self) -> AsyncIterator[Sequence[Update]]:
        """As `Follower.updates`, until the run has an outcome. If the server that has it dies, this one goes on."""
        while True:
            async for batch in self._follower.updates():
                yield batch
            if not is_left_to_go_on(self.log):
                return
            await self._session.pick_up(self.run_id)

    async def wait(self) -> Outcome:
        """The outcome, once there is one."""
        async for _ in self.updates():
            pass
        return self.outcome()

    def outcome(self) -> Outcome:
        """How the run stands."""
        return outcome_of(self.log, self._session.access)

    def usage(self) -> dict[str, Usage]:
        """What the run has used in this exchange, by model."""
        return usage_by_model(self.log, self._start)

    def cancelled_on_hang_up(self) -> AbstractContextManager[None]:
        """For a protocol whose way to cancel is to hang up: leaving this block early stops the run."""
        return self._session.watching(self.log.info)


def request_id(session: Session, *parts: Any) -> str:
    """A name for this caller's request that is made of `parts`, which are plain JSON."""
    return hashlib.sha256(json.dumps([session.access.caller_id, *parts]).encode()).hexdigest()[:32]


def was_moved_by(run: RunInfo, request: str | None) -> bool:
    """Whether `request` is the latest to have started or answered the run."""
    return request is not None and run.tags.labels.get(REQUEST_LABEL) == request


async def send(
    session: Session, message: Incoming, *, run_id: str | None = None, conversation_id: str | None = None
) -> Exchange:
    """Start a run for `message`, unless it has started `run_id` already. A graph or a step keeps no conversation."""
    converses = session.teams.converses(message.team)
    try:
        started = await session.start(
            message.team,
            message.text,
            attachments=message.attachments,
            history=message.history if converses else (),
            run_id=run_id,
            conversation_id=conversation_id if converses else None,
            request=message.request,
        )
    except FolkmootError as error:
        if not (run_id and refusal_for(error).code == "conflict"):
            raise
        taken_by = await session.find(run_id, wait_for_start=True)
        if not (taken_by and was_moved_by(taken_by, message.request)):
            raise
        return await retry(session, run_id)
    return await join(session, started)


async def join(session: Session, run_id: str, after: int = 0) -> Exchange:
    """Follow a run as it is."""
    return Exchange(session, await session.follow(run_id, after))


async def retry(session: Session, run_id: str, after: int = 0) -> Exchange:
    """Follow a run for a request that has come again. If it had stopped short, carry it on."""
    if (await session.info(run_id)).status in _NEEDS_A_RESUME:
        await _resume_unless_going(session, run_id, {})
    return await join(session, run_id, after)


async def answer(session: Session, run_id: str, answers: Mapping[str, Any], request: str | None = None) -> Exchange:
    """Answer a run's questions. If each has its answer already, whoever gave it, follow the run from there."""
    async with session.reading(run_id) as log:
        earlier = [log.find(Answered, question_id) for question_id in answers]
        known = len(log.events)
    if earlier and all(earlier):
        return await retry(session, run_id, min(answered.seq for answered in earlier if answered))
    await _resume_unless_going(session, run_id, answers, request)
    return await join(session, run_id, known)


async def _resume_unless_going(
    session: Session, run_id: str, answers: Mapping[str, Any], request: str | None = None
) -> None:
    """A request and its retry can arrive together. The one that loses follows what the other began."""
    try:
        await session.resume(run_id, answers, request=request)
    except FolkmootError as error:
        if refusal_for(error).code != "conflict":
            raise
        run = await session.find(run_id, wait_for_start=True)
        if not run or run.status != "running":
            raise
