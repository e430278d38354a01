"""OpenAI's Chat Completions. The model is a team's name, and only the run's answer is content.

A client keeps no id. It sends the whole chat each time, so each run is labelled with a digest of the messages that
asked for it. That finds the run again for a retry, and finds the conversation for the next message:

    [u1]           starts a run and a conversation
    [u1]           again, soon after: that run's answer, for nothing
    [u1, a1, u2]   the next run of the conversation that [u1] began
    [u1, a1, u2']  an edit: that conversation has moved on, so a new one begins, with [u1, a1] as its history

A pause is a reply that asks the question and ends with a reference to it. The client's next message is the answer.
"""

from __future__ import annotations

import re
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from openai.types import CompletionUsage, Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import BaseModel, Field

from folkmoot.errors import ConfigError, FolkmootError
from folkmoot.events import Answered, CallStarted, ToolStarted
from folkmoot.members.member import TEXT_SCHEMA
from folkmoot.messages import USER, Content, content
from folkmoot.server.bodies import attachment_from_url, read_body, salt_for
from folkmoot.server.errors import openai_error, protocol_status
from folkmoot.server.sessions import session_of
from folkmoot.server.stream import event_stream, message
from folkmoot.service import Session, exchange
from folkmoot.service.exchange import Exchange, Incoming
from folkmoot.service.outcome import Outcome, as_asked, outcome_of
from folkmoot.service.refusals import WAITS_FOR_REVIEW, refusal_for
from folkmoot.service.streaming import AnswerStream, progress
from folkmoot.store import RunInfo
from folkmoot.teamfile import Team
from folkmoot.usage import Usage

RETRY_SECONDS = 600  # for this long after a run has ended, the same request is taken for a retry

_REFERENCE = re.compile(r"\(run (chatcmpl-[0-9a-f]{32}), question (.{1,200})\)\s*\Z")
_STILL_OPEN = ("running", "crashed", "waiting")


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _Url(BaseModel):
    url: str


class _Picture(BaseModel):
    type: Literal["image_url"]
    image_url: _Url


class _FileData(BaseModel):
    file_data: str = ""  # none if it names a `file_id`, which only OpenAI could look up
    filename: str | None = None


class _File(BaseModel):
    type: Literal["file"]
    file: _FileData


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[Annotated[_Text | _Picture | _File, Field(discriminator="type")]] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if isinstance(part, _Text)).strip()
        return (self.content or "").strip()

    @property
    def files(self) -> list[tuple[str, str]]:
        """The URL and the name of each image and PDF."""
        parts = self.content if isinstance(self.content, list) else []
        images = [(part.image_url.url, "") for part in parts if isinstance(part, _Picture)]
        return images + [(part.file.file_data, part.file.filename or "") for part in parts if isinstance(part, _File)]

    async def read(self) -> Content:
        return content([self.text, *[await attachment_from_url(url, name) for url, name in self.files]])


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Format(BaseModel):
    type: str


class _Request(BaseModel):
    """Settings such as the temperature are the team's own, and are passed over. What we can't honour is refused."""

    model: str
    messages: list[_Message] = Field(min_length=1, max_length=10_000)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    user: str | None = None
    safety_identifier: str | None = None
    n: Literal[1] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: _Format | None = None

    def last(self, role: str, before: int) -> int | None:
        """Where the latest message of `role` is, among the first `before`."""
        return next((index for index in reversed(range(before)) if self.messages[index].role == role), None)


async def list_models(request: Request) -> Response:
    """The teams, as models."""
    session = await session_of(request)
    models = ",".join(_model(name).model_dump_json() for name in session.teams.by_name)
    return _json(f'{{"object":"list","data":[{models}]}}')


async def get_model(request: Request) -> Response:
    """One team, as a model."""
    session, name = await session_of(request), request.path_params["team"]
    session.teams.named(name)
    return _json(_model(name).model_dump_json())


async def complete(request: Request) -> Response:
    """Reply to the chat's last message, whole or as a stream."""
    session, body = await session_of(request), await read_body(request, _Request)
    team = session.teams.named(body.model)
    _check(body, team)
    run = await _Chat(session, team, body, salt_for(request, team)).begin(request.headers.get("idempotency-key"))
    reply = _Reply(run, team, body)
    if not body.stream:
        return _json(reply.whole(await run.wait()))
    chunks = reply.chunks()
    first = await anext(chunks)  # so that a run which can't begin, as on a spent budget, gets a status code

    async def all_chunks() -> AsyncIterator[str]:
        yield first
        async for chunk in chunks:
            yield chunk

    return event_stream(all_chunks())


def _check(body: _Request, team: Team) -> None:
    if body.messages[-1].role != "user":
        raise ConfigError("The last message must be the user's. It is the team's task.")
    wants_json = body.response_format is not None and body.response_format.type != "text"
    if wants_json and getattr(team.runnable, "schema", None) == TEXT_SCHEMA:
        raise ConfigError(
            f'"{body.model}" answers in text. Leave out response_format, or give the team an output type.'
        )


class _Chat:
    """Works out which run a request is about."""

    def __init__(self, session: Session, team: Team, body: _Request, salt: str) -> None:
        self.session, self.team, self.body, self.salt = session, team, body, salt
        self.latest = len(body.messages) - 1

    async def begin(self, idempotency_key: str | None) -> Exchange:
        session, task = self.session, self.body.messages[-1]
        answered = await self._answer()
        if answered:
            return answered

        incoming = Incoming(self.body.model, task.text, self._request_id(self.latest), (await task.read()).attachments)
        if idempotency_key:
            return await self._in_new_conversation(incoming, idempotency_key)
        earlier = await session.moved_by(self._request_id(self.latest))
        if earlier and (earlier.status in _STILL_OPEN or time.time() - earlier.updated < RETRY_SECONDS):
            return await exchange.retry(session, earlier.id)
        if earlier:
            return await self._in_new_conversation(incoming, earlier.id)

        previous = await self._previous_run()
        if previous and previous.tags.conversation_id:
            try:  # only one request can take this id, so two chats that began alike never share a conversation
                run_id = self._run_id("after", previous.id)
                return await exchange.send(
                    session, incoming, run_id=run_id, conversation_id=previous.tags.conversation_id
                )
            except FolkmootError as error:
                if refusal_for(error).code != "conflict":
                    raise
        return await self._in_new_conversation(incoming, "")

    async def _answer(self) -> Exchange | None:
        """If the last reply was a pause, take the last message as its answer."""
        reference = self._pause_before(self.latest)
        if not reference or not await self.session.find(reference[0]):
            return None
        run_id, question_id = reference
        async with self.session.reading(run_id) as log:
            outcome, known = outcome_of(log, self.session.access), len(log.events)
            was_answered = log.find(Answered, question_id) is not None
        if any(question.id == question_id for question in outcome.in_review):
            return await exchange.join(self.session, run_id, known)
        is_open = any(question.id == question_id for question in outcome.questions)
        follows_the_pause = self.body.messages[-2].role == "assistant"
        if is_open or (was_answered and follows_the_pause):
            return await exchange.answer(self.session, run_id, {question_id: self.body.messages[-1].text})
        return None

    async def _previous_run(self) -> RunInfo | None:
        """The run that the user's message before this one moved, if the chat still shows what that run answered."""
        index = self.body.last("user", self.latest)
        if index is None:
            return None
        run = await self.session.moved_by(self._request_id(index))
        reference = self._pause_before(index)
        if not run and reference:
            run = await self.session.find(reference[0])
        if not run:
            return None
        async with self.session.reading(run.id) as log:
            answer = outcome_of(log, self.session.access).text.strip()
        shown = "\n".join(said.text for said in self.body.messages[index + 1 : self.latest])
        return run if answer in shown else None

    async def _in_new_conversation(self, incoming: Incoming, distinction: str) -> Exchange:
        speakers = {"user": USER, "assistant": self.team.name, "system": "system", "developer": "system"}
        history = [
            (await said.read()).said_by(speakers[said.role])
            for said in self.body.messages[:-1]
            if said.text or said.files
        ]
        run_id = self._run_id(incoming.request, distinction)
        return await exchange.send(
            self.session, replace(incoming, history=history), run_id=run_id, conversation_id=run_id
        )

    def _pause_before(self, index: int) -> tuple[str, str] | None:
        """The run and question that the last reply before `index` refers to."""
        reply = self.body.last("assistant", index)
        reference = None if reply is None else _REFERENCE.search(self.body.messages[reply].text[-300:])
        return (reference[1], reference[2]) if reference else None

    def _request_id(self, index: int) -> str:
        """That of the request whose last message was the one at `index`."""
        body = self.body
        messages = [(said.role, said.text, said.files) for said in body.messages[: index + 1]]
        return exchange.request_id(self.session, self.salt, body.model, body.user, body.safety_identifier, messages)

    def _run_id(self, *parts: Any) -> str:
        return f"chatcmpl-{exchange.request_id(self.session, *parts)}"


class _Reply:
    """A run as a completion."""

    def __init__(self, run: Exchange, team: Team, body: _Request) -> None:
        self.run = run
        self.answer = AnswerStream(team)
        self.wants_usage = bool(body.stream_options and body.stream_options.include_usage)
        self.heading = {"id": run.run_id, "created": int(run.log.info.created), "model": body.model}

    def whole(self, outcome: Outcome) -> str:
        said = {"role": "assistant", "content": self._content(outcome)}
        choice = {"index": 0, "message": said, "finish_reason": _finish_reason(outcome)}
        fields = {"object": "chat.completion", "choices": [choice], "usage": self._usage(), **self.heading}
        return ChatCompletion.model_validate(fields).model_dump_json(exclude_unset=True)

    async def chunks(self) -> AsyncIterator[str]:
        """The first comes once the run is at work. An error before that is raised, and one after it ends the stream."""
        has_begun = False
        try:
            with self.run.cancelled_on_hang_up():
                async for delta in self._deltas():
                    yield self._chunk(delta if has_begun else {"role": "assistant", "content": ""} | delta)
                    has_begun = True
            outcome = self.run.outcome()
            whole = self._content(outcome)
        except FolkmootError as error:
            if not has_begun:
                raise
            refusal = refusal_for(error)
            yield message(openai_error(protocol_status(refusal), str(refusal), refusal.code))
            return
        rest = self.answer.rest(whole)
        last = {"content": f"\n\n{whole}" if rest is None else rest}
        yield (
            self._chunk(last if has_begun else {"role": "assistant"} | last)
            + self._chunk({}, _finish_reason(outcome))
            + (self._event(choices=[], usage=self._usage()) if self.wants_usage else "")
            + "data: [DONE]\n\n"
        )

    async def _deltas(self) -> AsyncIterator[dict[str, str]]:
        is_at_work = False
        async for batch in self.run.updates():
            lines = "".join(f"{line}\n" for line in map(progress, batch) if line)
            delta = {"content": "".join(map(self.answer.hear, batch)), "reasoning_content": lines}
            delta = {name: text for name, text in delta.items() if text}
            has_set_to_work = not is_at_work and any(isinstance(one, CallStarted | ToolStarted) for one in batch)
            is_at_work = is_at_work or has_set_to_work
            keeps_alive = not batch
            if has_set_to_work or keeps_alive or (is_at_work and delta):
                yield delta

    def _content(self, outcome: Outcome) -> str:
        if outcome.refusal:
            raise outcome.refusal
        if outcome.questions:
            question, text = outcome.questions[0], as_asked(outcome.questions[0])
        elif outcome.in_review:
            question, text = outcome.in_review[0], f"{WAITS_FOR_REVIEW} Send any message to see how it stands."
        else:
            return outcome.text
        return f"{text}\n\n(run {self.run.run_id}, question {question.id})"

    def _usage(self) -> CompletionUsage:
        total = Usage()
        for part in self.run.usage().values():
            total.add(part)
        return CompletionUsage.model_validate(
            {
                "prompt_tokens": total.input_tokens,
                "completion_tokens": total.output_tokens,
                "total_tokens": total.tokens,
                "prompt_tokens_details": {"cached_tokens": total.cached_tokens},
                "completion_tokens_details": {"reasoning_tokens": total.reasoning_tokens},
            }
        )

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> str:
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _event(self, **fields: Any) -> str:
        chunk = ChatCompletionChunk.model_validate({"object": "chat.completion.chunk", **self.heading, **fields})
        return message(chunk.model_dump(exclude_unset=True))


def _finish_reason(outcome: Outcome) -> str:
    return "content_filter" if outcome.status == "blocked" else "stop"


def _model(name: str) -> Model:
    return Model(id=name, object="model", created=0, owned_by="folkmoot")


def _json(text: str) -> Response:
    return Response(text, media_type="application/json")
