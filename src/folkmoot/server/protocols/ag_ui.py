"""AG-UI: a run as the events that a front end shows. A thread is a conversation, and a pause is an interrupt.

In AG-UI a run ends at a pause, and the answer begins another. Here both are one run, under the first one's id.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote

from fastapi import Request, Response

from folkmoot import events
from folkmoot.errors import ConfigError, FolkmootError, needs_extra
from folkmoot.events import parent_of
from folkmoot.journal.log import Log
from folkmoot.messages import USER, Attachment, Content, Message, content
from folkmoot.result import Approve, Question
from folkmoot.server.bodies import attachment_from_base64, attachment_from_url, read_body, salt_for
from folkmoot.server.data import to_json
from folkmoot.server.sessions import session_of
from folkmoot.server.stream import KEEP_ALIVE, event_stream, message
from folkmoot.service import Refused, Session, exchange
from folkmoot.service.exchange import Exchange, Incoming
from folkmoot.service.following import Preview, Update
from folkmoot.service.outcome import Outcome, outcome_of
from folkmoot.service.refusals import WAITS_FOR_REVIEW, refusal_for
from folkmoot.service.streaming import MessageStream, is_in_a_turn

with needs_extra("ag-ui"):
    from ag_ui import core as ui

_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "editedArgs": {"type": "object"}},
    "required": ["approved"],
}


async def run_agent(request: Request) -> Response:
    """Take a thread's new message, or its answers, and stream what follows."""
    session, team = await session_of(request), request.path_params["team"]
    salt = salt_for(request, session.teams.named(team))
    return event_stream(_stream(session, team, salt, await read_body(request, ui.RunAgentInput)))


async def _stream(session: Session, team: str, salt: str, given: ui.RunAgentInput) -> AsyncIterator[str]:
    started = ui.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id, protocol_version=ui.PROTOCOL_VERSION)
    has_started = False
    try:
        run = await (_resume(session, given.resume) if given.resume else _send(session, team, salt, given))
        screen = _Screen(run, given, shows_turns=session.teams.converses(team))
        with run.cancelled_on_hang_up():
            has_started = True
            yield _encoded([started])
            async for batch in run.updates():
                text = _encoded([event for update in batch for event in screen.show(update)]) if batch else KEEP_ALIVE
                if text:
                    yield text
        yield _encoded(list(screen.finish(team, run.outcome())))
    except FolkmootError as error:
        refusal = refusal_for(error)
        failed = ui.RunErrorEvent(message=str(refusal), code=refusal.code)
        yield _encoded([failed] if has_started else [started, failed])


def _encoded(batch: Sequence[ui.BaseEvent]) -> str:
    return "".join(message(event.model_dump(mode="json", by_alias=True)) for event in batch)


async def _send(session: Session, team: str, salt: str, given: ui.RunAgentInput) -> Exchange:
    """The thread's last user message is the task. The earlier ones count only if the thread is new to us."""
    asked = [(index, said) for index, said in enumerate(given.messages) if isinstance(said, ui.UserMessage)]
    if not asked:
        raise ConfigError("There is no user message, so there is no task.")
    latest, task = asked[-1]
    sent = await _read(task)
    request = exchange.request_id(session, salt, team, given.thread_id, task.id, sent.text)
    earlier = await session.moved_by(request)
    if earlier:
        return await exchange.retry(session, earlier.id)
    history = []
    if not await session.runs(conversation_id=given.thread_id, limit=1):
        history = [said async for said in _history(given.messages[:latest], session.teams.named(team).name)]
    incoming = Incoming(team, sent.text, request, sent.attachments, history)
    return await exchange.send(session, incoming, run_id=given.run_id, conversation_id=given.thread_id)


async def _history(messages: Sequence[Any], team_name: str) -> AsyncIterator[Message]:
    for said in messages:
        if isinstance(said, ui.UserMessage):
            yield (await _read(said)).said_by(USER)
        elif isinstance(said, ui.AssistantMessage) and said.content:
            yield Message(said.name or team_name, said.content)
        elif isinstance(said, ui.SystemMessage | ui.DeveloperMessage):
            yield Message("system", said.content)


async def _read(said: ui.UserMessage) -> Content:
    if isinstance(said.content, str):
        return Content(said.content)
    return content([await _part(part) for part in said.content])


async def _part(part: ui.ContentPart) -> str | Attachment:
    if isinstance(part, ui.TextPart):
        return part.text
    if not isinstance(part, ui.ImagePart | ui.DocumentPart):
        raise ConfigError(f"A team reads text, images and PDFs, not a part of the type {part.type}.")
    if isinstance(part.source, ui.DataSource):
        return await attachment_from_base64(part.source.value, part.source.mime_type)
    return await attachment_from_url(part.source.value)


async def _resume(session: Session, entries: Sequence[ui.ResumeEntry]) -> Exchange:
    """An interrupt's id is its question's and its run's, so that a late answer can't land on a later run's question."""
    run_ids = {entry.interrupt_id.partition("@")[2] for entry in entries}
    if len(run_ids) > 1 or "" in run_ids:
        raise ConfigError("Each interruptId must be that of an interrupt which ended the thread's last run.")
    run_id = run_ids.pop()
    async with session.reading(run_id) as log:
        outcome, known = outcome_of(log, session.access), len(log.events)
        questions = [_question(log, entry) for entry in entries]

    answers = {}
    for entry, question in zip(entries, questions, strict=True):
        is_open = question in outcome.questions or question in outcome.in_review
        can_be_declined = question.kind == "approval" and question in outcome.questions
        if entry.status == "cancelled" and is_open and not can_be_declined:
            await session.cancel(run_id)
            return await exchange.join(session, run_id, known)
        only_checks_on_it = question in outcome.in_review and entry.payload is None
        if not only_checks_on_it:
            answers[question.id] = _answer(question, entry) if is_open else ""
    if not answers or outcome.status == "cancelled":
        return await exchange.join(session, run_id, known)
    return await exchange.answer(session, run_id, answers)


def _question(log: Log, entry: ui.ResumeEntry) -> Question:
    asked = log.find(events.Asked, unquote(entry.interrupt_id.partition("@")[0]))
    if not asked:
        raise Refused("not_found", f'There is no interrupt "{entry.interrupt_id}".')
    return asked.question


def _answer(question: Question, entry: ui.ResumeEntry) -> Any:
    payload = False if entry.status == "cancelled" else entry.payload
    if question.kind != "approval" or not isinstance(payload, dict):
        return payload
    approved, edited = payload.get("approved"), payload.get("editedArgs")
    if not isinstance(approved, bool) or not isinstance(edited, dict | None):
        raise ConfigError('An approval is {"approved": true} or false, with editedArgs as an object if there are any.')
    if not approved or edited is None:
        return approved
    left_out = [name for name in question.arguments or {} if name not in edited]
    if left_out:  # ours would keep them, which is not what the person asked for
        raise ConfigError(f"editedArgs replaces the arguments, so it must give each. It lacks {', '.join(left_out)}.")
    return Approve(**edited)


class _Screen:
    """Turns a run's events into AG-UI's. Ids come from the run's steps, so what a client has is not sent again."""

    def __init__(self, run: Exchange, given: ui.RunAgentInput, *, shows_turns: bool) -> None:
        self.run, self.log, self.given = run, run.log, given
        self.shows_turns = shows_turns
        self.open: dict[str, MessageStream] = {}  # by the step of the call that is writing it
        self.has = {said.id for said in given.messages}
        for said in given.messages:
            self.has.update(call.id for call in getattr(said, "tool_calls", None) or ())

    def show(self, update: Update) -> Iterator[ui.BaseEvent]:
        match update:
            case Preview() if self._is_a_turn_s_call(update.step):
                yield from self._more(update)
            case events.CallEnded() if update.step in self.open and (update.error or update.tool_calls):
                yield from self._close(update.step, "" if update.error else update.text.strip())
            case events.Said() if self.shows_turns and "." not in update.step and update.speaker != USER:
                yield from self._said(update)
            case events.Asked(question=Question(kind="approval") as question):
                yield from self._tool_call(parent_of(update.step), question.about, to_json(question.arguments or {}))
            case events.ToolStarted(attempt=1) if not self.log.find(events.Asked, f"{update.step}.approval"):
                yield from self._tool_call(update.step, update.name, update.arguments)
            case events.ToolEnded() if update.outcome != "unwound":
                result_id, call_id = self._id(f"{update.step}/result"), self._id(update.step)
                if result_id not in self.has:
                    yield ui.ToolCallResultEvent(message_id=result_id, tool_call_id=call_id, content=update.text)

    def finish(self, team: str, outcome: Outcome) -> Iterator[ui.BaseEvent]:
        for step in list(self.open):
            yield from self._close(step, "")
        usage = [
            ui.TokenUsage(
                model=model,
                input_tokens=used.input_tokens,
                output_tokens=used.output_tokens,
                total_tokens=used.tokens,
                reasoning_tokens=used.reasoning_tokens,
                cached_input_tokens=used.cached_tokens,
            )
            for model, used in self.run.usage().items()
        ]
        ending: Any = ui.RunFinishedSuccessOutcome()
        if outcome.status == "cancelled":
            ending = ui.RunFinishedCancelledOutcome()
        elif outcome.refusal:
            yield ui.RunErrorEvent(message=str(outcome.refusal), code=outcome.refusal.code, usage=usage)
            return
        elif outcome.status == "waiting":
            interrupts = [*map(self._interrupt, outcome.questions), *map(self._review, outcome.in_review)]
            ending = ui.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif outcome.status == "blocked" or not self.shows_turns:
            yield from self._whole(self._id("answer"), team, outcome.text)
        yield ui.RunFinishedEvent(
            thread_id=self.given.thread_id, run_id=self.given.run_id, result=outcome.output, outcome=ending, usage=usage
        )

    def _id(self, step: str) -> str:
        return f"{quote(step)}@{self.run.run_id}"

    def _is_a_turn_s_call(self, step: str) -> bool:
        return self.shows_turns and is_in_a_turn(step) and self._id(step) not in self.has

    def _more(self, preview: Preview) -> Iterator[ui.BaseEvent]:
        stream = self.open.setdefault(preview.step, MessageStream(preview.speaker))
        had_begun, text = stream.has_begun, stream.more(preview.text)
        if text and not had_begun:
            yield ui.TextMessageStartEvent(message_id=self._id(preview.step), role="assistant", name=preview.speaker)
        if text:
            yield ui.TextMessageContentEvent(message_id=self._id(preview.step), delta=text)

    def _close(self, step: str, text: str) -> Iterator[ui.BaseEvent]:
        stream = self.open.pop(step)
        if stream.has_begun:
            rest = stream.rest(text)
            if rest:
                yield ui.TextMessageContentEvent(message_id=self._id(step), delta=rest)
            yield ui.TextMessageEndEvent(message_id=self._id(step))
            self.has.add(self._id(step))

    def _said(self, said: events.Said) -> Iterator[ui.BaseEvent]:
        """End the message that previewed it, or send it whole if none did, or if that one turned out otherwise."""
        replies = [
            event.step
            for event in self.log.under(said.step)
            if isinstance(event, events.CallEnded) and parent_of(event.step) == said.step and not event.tool_calls
        ]
        step = replies[-1] if replies else said.step
        stream = self.open.get(step)
        was_previewed = stream and stream.has_begun and (stream.rest(said.text) is not None or stream.holds(said.text))
        for other in [one for one in self.open if parent_of(one) == said.step]:
            yield from self._close(other, said.text if other == step else "")
        if not was_previewed:
            yield from self._whole(self._id(said.step), said.speaker, said.text, previewed_as=self._id(step))

    def _whole(self, message_id: str, speaker: str, text: str, previewed_as: str = "") -> Iterator[ui.BaseEvent]:
        has_it = any(
            said.id == message_id or (said.id == previewed_as and str(said.content).startswith(text))
            for said in self.given.messages
        )
        if text and not has_it:
            yield ui.TextMessageStartEvent(message_id=message_id, role="assistant", name=speaker)
            yield ui.TextMessageContentEvent(message_id=message_id, delta=text)
            yield ui.TextMessageEndEvent(message_id=message_id)

    def _tool_call(self, step: str, name: str, arguments: str) -> Iterator[ui.BaseEvent]:
        call_id = self._id(step)
        if call_id not in self.has:
            self.has.add(call_id)
            yield ui.ToolCallStartEvent(tool_call_id=call_id, tool_call_name=name)
            yield ui.ToolCallArgsEvent(tool_call_id=call_id, delta=arguments)
            yield ui.ToolCallEndEvent(tool_call_id=call_id)

    def _interrupt(self, question: Question) -> ui.Interrupt:
        common: dict[str, Any] = {"id": self._id(question.id), "message": question.prompt}
        if question.kind == "approval":
            call_id = self._id(parent_of(question.id))
            return ui.Interrupt(reason="tool_call", tool_call_id=call_id, response_schema=_APPROVAL, **common)
        options = {"enum": list(question.options)} if question.options else {}
        return ui.Interrupt(reason="input_required", response_schema={"type": "string", **options}, **common)

    def _review(self, question: Question) -> ui.Interrupt:
        return ui.Interrupt(id=self._id(question.id), reason="folkmoot:review", message=WAITS_FOR_REVIEW)
