"""A2A, over JSON-RPC. A task is a run, a context is a conversation, and a pause is `input-required`.

The SDK reads and writes the wire, in version 1.0 and in 0.3. Its task store isn't used: the journal is the only record,
so any server on the store can speak for any task.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic_core import from_json

from folkmoot.errors import FolkmootError, needs_extra
from folkmoot.journal.log import Log
from folkmoot.messages import USER, Attachment, Content, content
from folkmoot.prompts import serving as wording
from folkmoot.result import Approve
from folkmoot.server.bodies import attachment_from_bytes, attachment_from_url
from folkmoot.server.data import to_json
from folkmoot.server.sessions import session_of
from folkmoot.service import Refused, Session, exchange
from folkmoot.service.exchange import Exchange, Incoming
from folkmoot.service.outcome import Outcome, as_asked, outcome_of
from folkmoot.service.refusals import WAITS_FOR_REVIEW, logger, refusal_for
from folkmoot.service.streaming import AnswerStream, progress
from folkmoot.store import RunInfo

with needs_extra("a2a"):
    from a2a import types
    from a2a.helpers import get_data_parts, new_data_part
    from a2a.server.context import ServerCallContext
    from a2a.server.request_handlers import RequestHandler, validate_request_params
    from a2a.server.request_handlers.response_helpers import agent_card_to_dict
    from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
    from a2a.utils import errors
    from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size

_State = types.TaskState
_ANSWER = "answer"  # the id of a task's one artifact
_PARSE_ERROR = -32700  # JSON-RPC's
_CARD = "/.well-known/agent-card.json"
_FILE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_STATES = {
    "running": _State.TASK_STATE_WORKING,
    "crashed": _State.TASK_STATE_WORKING,
    "ready": _State.TASK_STATE_WORKING,
    "waiting": _State.TASK_STATE_INPUT_REQUIRED,
    "cancelled": _State.TASK_STATE_CANCELED,
    "failed": _State.TASK_STATE_FAILED,
    "budget": _State.TASK_STATE_FAILED,
    "blocked": _State.TASK_STATE_REJECTED,
}
_OPEN = (_State.TASK_STATE_WORKING, _State.TASK_STATE_INPUT_REQUIRED)
_ERRORS: dict[str, type[errors.A2AError]] = {
    "invalid": errors.InvalidParamsError,
    "not_found": errors.TaskNotFoundError,
    "forbidden": errors.UnsupportedOperationError,
    "conflict": errors.UnsupportedOperationError,
}


async def get_card(request: Request) -> Response:
    """The team's agent card, which names the address that it was fetched from."""
    session, name = await session_of(request), request.path_params["team"]
    description = session.description(name) or wording.TEAM.format(name=name)
    url = str(request.base_url.replace(path=request.scope["raw_path"].decode().removesuffix(_CARD)))
    card = types.AgentCard(
        name=name,
        description=description,
        version=version("folkmoot"),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=spoken)
            for spoken in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=["text/plain", "application/json", *_FILE_TYPES],
        default_output_modes=["text/plain", "application/json"],
        skills=[types.AgentSkill(id=name, name=name, description=description, tags=["folkmoot"])],
    )
    if request.app.state.has_token:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["bearer"].SetInParent()
    return JSONResponse(agent_card_to_dict(card))


async def call(request: Request) -> Response:
    """One JSON-RPC call to a team."""
    session, name = await session_of(request), request.path_params["team"].removesuffix("/")
    session.teams.named(name)
    try:
        from_json(await request.body())  # the SDK would take half of a surrogate pair, and then fail to send it back
    except ValueError as error:
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": _PARSE_ERROR, "message": str(error)}})
    return await JsonRpcDispatcher(_Tasks(session, name), enable_v0_3_compat=True).handle_requests(request)


@contextmanager
def _as_a2a_errors() -> Iterator[None]:
    """The SDK would send the text of any other exception to the client."""
    try:
        yield
    except errors.A2AError:
        raise
    except FolkmootError as error:
        refusal = refusal_for(error)
        raise _ERRORS.get(refusal.code, errors.InternalError)(str(refusal), {"code": refusal.code}) from None
    except Exception:
        logger.exception("An A2A request failed.")
        raise errors.InternalError from None


class _Tasks(RequestHandler):
    """One team's tasks, as one caller sees them."""

    def __init__(self, session: Session, team: str) -> None:
        self.session, self.team = session, team

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        with _as_a2a_errors():
            run = await self._begin(params)
            if not params.configuration.return_immediately:
                await run.wait()
            return apply_history_length(await self._task(run.run_id), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Any]:
        with _as_a2a_errors():
            async for event in self._stream(await self._begin(params)):
                yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Any]:
        with _as_a2a_errors():
            if _state(await self._run(params.id)) not in _OPEN:
                raise errors.UnsupportedOperationError("The task has ended. Get it instead.")
            async for event in self._stream(await exchange.join(self.session, params.id)):
                yield event

    @validate_request_params
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        validate_history_length(params)
        with _as_a2a_errors():
            await self._run(params.id)
            return apply_history_length(await self._task(params.id), params)

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with _as_a2a_errors():
            if _state(await self._run(params.id)) not in _OPEN:
                raise errors.TaskNotCancelableError("The task has ended.")
            await self.session.cancel(params.id)
            async for _ in (await self.session.follow(params.id)).updates():  # it may be on another server
                pass
            return await self._task(params.id)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        validate_history_length(params)
        size = params.page_size if params.HasField("page_size") else 50
        validate_page_size(size)
        with _as_a2a_errors():
            runs = [run for run in await self._latest_runs(params.context_id or None) if _matches(run, params)]
            ids = [self.session.access.shown_id(run.id) for run in sorted(runs, key=lambda run: -run.updated)]
            if params.page_token and params.page_token not in ids:
                raise errors.InvalidParamsError("The page token is not one that this server gave, or is out of date.")
            start = ids.index(params.page_token) if params.page_token else 0
            tasks = [apply_history_length(await self._task(run_id), params) for run_id in ids[start : start + size]]
        following = ids[start + size] if start + size < len(ids) else ""
        return types.ListTasksResponse(tasks=tasks, next_page_token=following, page_size=size, total_size=len(ids))

    async def _refuse_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _refuse_push

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("This agent has no extended card.")

    async def _begin(self, params: types.SendMessageRequest) -> Exchange:
        validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        sent = params.message
        request = exchange.request_id(self.session, self.team, sent.context_id, sent.task_id, sent.message_id)
        if sent.task_id:
            return await self._answer(sent, request)
        task = await _read(sent)
        incoming = Incoming(self.team, task.text, request, task.attachments)
        earlier = await self.session.find(request)
        may_never_have_begun = earlier and earlier.status == "crashed" and exchange.was_moved_by(earlier, request)
        if earlier and not may_never_have_begun:  # the same message again, which must not revive a task that ended
            return await exchange.join(self.session, request)
        return await exchange.send(self.session, incoming, run_id=request, conversation_id=sent.context_id or request)

    async def _answer(self, sent: types.Message, request: str) -> Exchange:
        session, run = self.session, await self._run(sent.task_id)
        if sent.context_id and run.tags.conversation_id and sent.context_id != self._context_id(run):
            raise errors.InvalidParamsError("The task belongs to another context.")
        if exchange.was_moved_by(run, request):  # a second "yes" must not answer the next question
            return await exchange.join(session, run.id)
        async with session.reading(run.id) as log:
            outcome = outcome_of(log, session.access)
        if outcome.status != "waiting":
            raise errors.UnsupportedOperationError("The task waits for no input. Send the message with no taskId.")
        if not outcome.questions:
            return await exchange.join(session, run.id)
        data = get_data_parts(sent.parts)
        is_edit = len(data) == 1 and isinstance(data[0], dict) and isinstance(data[0].get("approve"), dict)
        answer = Approve(**_whole_numbers(data[0]["approve"])) if is_edit else (await _read(sent)).text
        return await exchange.answer(session, run.id, {outcome.questions[0].id: answer}, request)

    async def _stream(self, run: Exchange) -> AsyncGenerator[Any]:
        about: dict[str, Any] = {"task_id": run.run_id, "context_id": self._context_id(run.log.info)}
        working = types.TaskStatus(state=_State.TASK_STATE_WORKING)
        yield types.Task(id=run.run_id, context_id=about["context_id"], status=working)

        answer = AnswerStream(self.session.teams.named(self.team))
        async for batch in run.updates():
            lines = " ".join(line for line in map(progress, batch) if line)
            if lines:
                working.message.CopyFrom(self._message(run.log, lines))
                yield types.TaskStatusUpdateEvent(status=working, **about)
            had_begun, text = answer.has_begun, "".join(map(answer.hear, batch))
            if text:
                piece = types.Artifact(artifact_id=_ANSWER, parts=[types.Part(text=text)])
                yield types.TaskArtifactUpdateEvent(artifact=piece, append=had_begun, **about)

        outcome = run.outcome()
        status = self._status(run.log, outcome)
        if status.state == _State.TASK_STATE_COMPLETED:
            rest = answer.rest(outcome.text) if answer.has_begun else None
            last = _artifact(outcome)
            if rest is not None:
                last.parts[0].text = rest
            yield types.TaskArtifactUpdateEvent(artifact=last, append=rest is not None, last_chunk=True, **about)
        yield types.TaskStatusUpdateEvent(status=status, **about)

    async def _run(self, task_id: str) -> RunInfo:
        run = await self.session.info(task_id)
        if run.name != self.session.teams.named(self.team).label:
            raise Refused("not_found", f'There is no run "{task_id}".')
        return run

    async def _latest_runs(self, context_id: str | None) -> list[RunInfo]:
        label = self.session.teams.named(self.team).label
        runs = await self.session.runs(conversation_id=context_id, search=label, limit=1000)
        return [run for run in runs if run.name == label]

    async def _task(self, run_id: str) -> types.Task:
        async with self.session.reading(run_id) as log:
            outcome = outcome_of(log, self.session.access)
            status = self._status(log, outcome)
            return types.Task(
                id=self.session.access.shown_id(log.info.id),
                context_id=self._context_id(log.info),
                status=status,
                artifacts=[_artifact(outcome)] if status.state == _State.TASK_STATE_COMPLETED else [],
                history=[self._message(log, said.text, said.speaker, said.seq) for said in log.said()],
            )

    def _status(self, log: Log, outcome: Outcome) -> types.TaskStatus:
        status = types.TaskStatus(state=_state(log.info))
        status.timestamp.FromDatetime(datetime.fromtimestamp(log.info.updated, UTC))
        if outcome.questions:
            question = outcome.questions[0]
            status.message.CopyFrom(self._message(log, as_asked(question)))
            status.message.metadata.update({"question": question.kind})
        elif outcome.in_review:
            status.message.CopyFrom(self._message(log, WAITS_FOR_REVIEW))
            status.message.metadata.update({"question": "review"})
        elif outcome.refusal:
            status.message.CopyFrom(self._message(log, str(outcome.refusal)))
            status.message.metadata.update({"code": outcome.refusal.code})
        elif outcome.status == "blocked":
            status.message.CopyFrom(self._message(log, outcome.text))
        return status

    def _message(self, log: Log, text: str, speaker: str = "", seq: int = 0) -> types.Message:
        """A message of the transcript, or with no `speaker` a word on how the task stands."""
        task_id = self.session.access.shown_id(log.info.id)
        return types.Message(
            message_id=f"{task_id}-{seq}" if speaker else f"{task_id}-status-{exchange.request_id(self.session, text)}",
            task_id=task_id,
            context_id=self._context_id(log.info),
            role=types.Role.ROLE_USER if speaker == USER else types.Role.ROLE_AGENT,
            parts=[types.Part(text=text)],
            metadata={"speaker": speaker} if speaker else None,
        )

    def _context_id(self, run: RunInfo) -> str:
        return self.session.access.shown_id(run.tags.conversation_id or run.id)


def _state(run: RunInfo) -> Any:
    return _STATES.get(run.status, _State.TASK_STATE_COMPLETED)


def _matches(run: RunInfo, params: types.ListTasksRequest) -> bool:
    is_recent = run.updated >= params.status_timestamp_after.ToNanoseconds() / 1e9
    return is_recent and params.status in (_State.TASK_STATE_UNSPECIFIED, _state(run))


def _artifact(outcome: Outcome) -> types.Artifact:
    if isinstance(outcome.output, str | None):
        part = types.Part(text=outcome.text)
    else:
        part = new_data_part(json.loads(to_json(outcome.output)), "application/json")  # protobuf refuses a NaN
    return types.Artifact(artifact_id=_ANSWER, name=_ANSWER, parts=[part])


async def _read(sent: types.Message) -> Content:
    return content([await _part(part) for part in sent.parts])


async def _part(part: types.Part) -> str | Attachment:
    if part.HasField("text"):
        return part.text
    if part.HasField("data"):
        return to_json(_whole_numbers(get_data_parts([part])[0]))
    if part.HasField("raw") and part.media_type in _FILE_TYPES:
        return await attachment_from_bytes(part.raw, part.media_type, part.filename)
    if part.url.startswith(tuple(f"data:{kind}" for kind in _FILE_TYPES)):
        return await attachment_from_url(part.url, part.filename)
    raise errors.ContentTypeNotSupportedError("A team reads text, JSON, images and PDFs, and fetches no URL.")


def _whole_numbers(value: Any) -> Any:
    """Protobuf has only floats, so 50 arrives as 50.0."""
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
