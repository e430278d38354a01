"""MCP, over HTTP or stdio: a tool for each team. It reports progress as it runs, and a pause is an elicitation.

A tool's arguments are written by a model, so they can never approve anything. Only an elicitation can, which the client
puts to its user.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any, cast

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.types import ASGIApp

from folkmoot.errors import ConfigError, FolkmootError, needs_extra, suggest
from folkmoot.models.wire import wire_name
from folkmoot.prompts import serving as wording
from folkmoot.result import Question
from folkmoot.run.options import new_run_id
from folkmoot.server.errors import malformed
from folkmoot.server.sessions import session_of
from folkmoot.service import Service, Session, exchange
from folkmoot.service.callers import needs_review
from folkmoot.service.exchange import Exchange, Incoming
from folkmoot.service.outcome import Outcome, as_asked, outcome_of
from folkmoot.service.refusals import WAITS_FOR_REVIEW, refusal_for
from folkmoot.service.streaming import progress

with needs_extra("mcp"):
    import mcp_types as types
    from mcp import MCPError
    from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
    from mcp.server.auth.provider import AccessToken
    from mcp.server.context import ServerRequestContext
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
    from mcp_types.version import MODERN_PROTOCOL_VERSIONS

_Context = ServerRequestContext[Any, Any]


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, title="Arguments")

    task: str = Field(description=wording.TASK)
    conversation_id: str = Field("", description=wording.CONVERSATION_ID)
    run_id: str = Field("", description=wording.RUN_ID)


async def over_http(request: Request) -> ASGIApp:
    """What handles the request: the SDK's transport, which the first request starts and the service's end closes."""
    session, state = await session_of(request), request.app.state

    async def keep_transport(ready: asyncio.Future[ASGIApp]) -> None:
        server = _server(lambda context: session_of(cast(Request, context.request)))
        manager = StreamableHTTPSessionManager(server, max_request_body_size=state.max_body_bytes)
        try:
            async with manager.run():
                ready.set_result(manager.handle_request)
                await asyncio.Event().wait()
        finally:
            state.mcp = None

    if not getattr(state, "mcp", None):
        state.mcp = asyncio.get_running_loop().create_future()
        state.service.keep(keep_transport(state.mcp))
    if session.access.caller_id:  # the SDK then lets only this caller use a session that it opens
        request.scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=session.access.caller_id, scopes=[]))
    transport: ASGIApp = await asyncio.shield(state.mcp)
    return transport


async def over_stdio(service: Service) -> None:
    """Serve the process that started this one, until it closes our input."""

    async def session(_: _Context) -> Session:
        return Session(service, None)

    server = _server(session)
    async with stdio_server() as (incoming, outgoing):
        with redirect_stdout(
            sys.stderr
        ):  # what a tool prints would otherwise sit in a buffer, and reach the wire later
            await service.open()
            try:
                await server.run(incoming, outgoing, server.create_initialization_options())
            finally:
                await service.close()


def _server(session_for: Callable[[_Context], Awaitable[Session]]) -> Server[Any]:
    schema = _Arguments.model_json_schema()

    async def list_tools(context: _Context, _: object) -> types.ListToolsResult:
        session = await session_for(context)
        tools = [
            types.Tool(
                name=wire_name(name),
                title=name,
                description=session.description(name) or wording.TEAM.format(name=name),
                input_schema=schema,
            )
            for name in session.teams.by_name
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: _Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        session = await session_for(context)
        teams = {wire_name(name): name for name in session.teams.by_name}
        if params.name not in teams:
            name = params.name[:200]
            raise MCPError(types.INVALID_PARAMS, f'There is no tool "{name}". {suggest(name, teams)}')
        try:
            return await _Call(context, session, teams[params.name]).make(params)
        except FolkmootError as error:
            refusal = refusal_for(error)
            return _result(str(refusal), {"status": refusal.code}, is_error=True)

    return Server("folkmoot", version=version("folkmoot"), on_list_tools=list_tools, on_call_tool=call_tool)


class _Call:
    """One `tools/call`. In the current protocol a pause ends it, and in the older ones it asks and waits."""

    def __init__(self, context: _Context, session: Session, team: str) -> None:
        self.context, self.session, self.team = context, session, team
        self.reports = 0
        self.was_dismissed = False  # the user closed a form, so asking again would only nag

    async def make(self, params: types.CallToolRequestParams) -> types.CallToolResult | types.InputRequiredResult:
        run = await self._begin(params)
        while True:
            outcome = await self._follow(run)
            if not outcome.questions or not self._can_elicit or self.was_dismissed:
                return _reply(run, outcome)
            forms = {question.id: _form(question) for question in outcome.questions}
            if self.context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                requests: Any = {key: types.ElicitRequest(params=form) for key, form in forms.items()}
                return types.InputRequiredResult(input_requests=requests, request_state=run.run_id)
            client, request_id = self.context.session, self.context.request_id
            given = {
                key: await client.elicit_form(form.message, form.requested_schema, request_id)
                for key, form in forms.items()
            }
            run = await self._answer(run.run_id, given)

    async def _begin(self, params: types.CallToolRequestParams) -> Exchange:
        session = self.session
        if params.request_state is not None:
            return await self._answer(params.request_state, params.input_responses or {})
        try:
            given = _Arguments.model_validate(params.arguments or {})
        except ValidationError as error:
            raise malformed(error) from None
        if not given.run_id:
            incoming = Incoming(self.team, given.task)
            return await exchange.send(session, incoming, conversation_id=given.conversation_id or new_run_id())
        async with session.reading(given.run_id) as log:
            questions = [one for one in outcome_of(log, session.access).questions if not needs_review(one)]
        if questions and not self._can_elicit:
            return await exchange.answer(session, given.run_id, {questions[0].id: given.task})
        return await exchange.retry(session, given.run_id)

    async def _answer(self, run_id: str, responses: Mapping[str, Any]) -> Exchange:
        answers = {key: _answer_in(response) for key, response in responses.items()}
        async with self.session.reading(run_id) as log:
            approvals, known = {one.id for one in log.pending() if one.kind == "approval"}, len(log.events)
        for key, response in responses.items():
            if key in approvals and response.action == "decline":
                answers[key] = False
        given = {key: answer for key, answer in answers.items() if answer is not None}
        self.was_dismissed = len(given) < len(answers)
        if not given:
            return await exchange.join(self.session, run_id, known)
        return await exchange.answer(self.session, run_id, given)

    async def _follow(self, run: Exchange) -> Outcome:
        with run.cancelled_on_hang_up():
            async for batch in run.updates():
                lines = [line for line in map(progress, batch) if line]
                if lines or not batch or not self.reports:  # a report also keeps a client from timing out
                    self.reports += 1
                    await self.context.session.report_progress(self.reports, None, " ".join(lines) or "Working.")
        return run.outcome()

    @property
    def _can_elicit(self) -> bool:
        capabilities = self.context.session.client_capabilities
        modes = capabilities.elicitation if capabilities else None
        return modes is not None and (modes.form is not None or modes.url is None)  # naming no mode means forms


def _form(question: Question) -> types.ElicitRequestFormParams:
    name = "approve" if question.kind == "approval" else "answer"
    field: dict[str, Any] = {"type": "boolean" if question.kind == "approval" else "string", "title": name.title()}
    if question.options:
        field["enum"] = list(question.options)
    schema = {"type": "object", "properties": {name: field}, "required": [name]}
    return types.ElicitRequestFormParams(message=question.prompt, requested_schema=schema)


def _answer_in(response: Any) -> Any:
    """What a person filled in, or None if they closed the form."""
    if not isinstance(response, types.ElicitResult):
        raise ConfigError("Each input response must be the result of an elicitation.")
    if response.action != "accept":
        return None
    content = response.content or {}
    answer = content.get("approve", content.get("answer"))
    if answer is None:
        raise ConfigError("The form was accepted without its one field.")
    return answer


def _reply(run: Exchange, outcome: Outcome) -> types.CallToolResult:
    about = {"status": outcome.status, "run_id": run.run_id, "conversation_id": run.conversation_id}
    if outcome.refusal:
        return _result(str(outcome.refusal), about, is_error=True)
    if outcome.status != "waiting":
        return _result(outcome.text, about | {"output": outcome.output})
    for_the_user = [question for question in outcome.questions if not needs_review(question)]
    if for_the_user:
        text = wording.ASKS.format(question=as_asked(for_the_user[0]), run_id=run.run_id)
    else:
        reason = outcome.questions[0].prompt if outcome.questions else WAITS_FOR_REVIEW
        text = wording.WAITS.format(reason=reason, run_id=run.run_id)
    return _result(text, about | {"output": text})


def _result(text: str, about: dict[str, Any], *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=about, is_error=is_error)
