"""An agent on another server, reached over A2A, as a member or a tool.

A call to it is an effect, like a tool's: it is journaled, and a resume doesn't repeat it. What it spends is its own
server's to bound. If it asks for input, our run pauses for a person, so no model ever answers for one.
"""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote, urlsplit

from folkmoot.errors import BudgetExceeded, ConfigError, InputNeeded, RunFailed, needs_extra
from folkmoot.events import Recorded, ToolEnded
from folkmoot.gates.question import ask
from folkmoot.gates.tool import Effect, call_tool, count_tool_calls
from folkmoot.members.labels import labelled, speakers
from folkmoot.members.member import Member
from folkmoot.members.tool import Tool
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import View
from folkmoot.messages import USER, Message, clip, encodable
from folkmoot.prompts import serving as wording
from folkmoot.result import Question
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint

if TYPE_CHECKING:
    from a2a.client import Client
    from a2a.types import AgentCard, Task

MAX_REPLY_BYTES = 1_000_000
_FIRST_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.05, 2.0
_CONNECT_SECONDS = 30
_CANCEL_SECONDS = 3


class A2A(Member, Tool):
    """A remote agent. Put it among a chat's members, or in an agent's `tools`.

    Args:
        url: Its address, below which its agent card is. That of a served team is `http://HOST/a2a/TEAM`.
        name: What the others call it. By default, the last part of `url`.
        description: What a model is told of it.
        headers: Sent with each request, such as `Authorization`. They are never stored, or sent to another host.
        timeout: The seconds that one task may take. It is then asked to cancel.
    """

    of = "remote"

    def __init__(
        self,
        url: str,
        *,
        name: str | None = None,
        description: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 600,
    ) -> None:
        self.url = _checked_url(url)
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise ConfigError(f"An A2A agent's timeout is a number of seconds above zero, not {timeout!r}.")
        if not isinstance(headers, Mapping | None) or not all(map(_is_header, (headers or {}).items())):
            raise ConfigError("An A2A agent's headers map names to values, each of printable ASCII text.")
        with needs_extra("a2a"):
            import a2a  # noqa: F401
        self.headers = {header: value.strip() for header, value in (headers or {}).items()}
        self.seconds_per_task = timeout  # not a tool's `timeout`, which would leave no time to cancel the task
        address = urlsplit(self.url)
        name = name or unquote(address.path.rpartition("/")[2]) or str(address.hostname)
        Member.__init__(self, name, description, wording.REMOTE.format(name=name))
        task = {"type": "string", "description": wording.REMOTE_TASK}
        parameters = {"type": "object", "properties": {"task": task}, "required": ["task"]}
        Tool.__init__(self, self.name, self.description, parameters)
        self.setup = {"description": self.given_description}

    def read(self, arguments: str) -> dict[str, Any]:
        task = json.loads(arguments).get("task")
        if not isinstance(task, str) or not task.strip():
            raise ValueError(wording.REMOTE_TASK_MISSING)
        return {"task": encodable(task)}

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> str:
        return await self._give_task(scope, arguments["task"])

    async def speak(self, turn: Turn, view: View) -> Speech:
        """Each turn is a new task with the whole transcript, so the remote agent need remember nothing."""

        async def perform(scope: Scope) -> ToolEnded:
            try:
                return ToolEnded(scope.step, await self._give_task(scope, _transcript(turn)))
            except RemoteAgentError as error:
                failure = _NothingSent if isinstance(error, _Unreachable) else RunFailed
                raise failure(str(error)) from None

        latest = json.dumps({"last_message": clip(turn.messages[-1].text, 200)}, ensure_ascii=False)
        unwinds_on = (BudgetExceeded, InputNeeded, _NothingSent)
        scope = turn.scope.labelled(self.of)
        await count_tool_calls(turn.scope, [scope.step])
        ended = await call_tool(scope, Effect(self.name, self.name, latest, lambda _: perform, unwinds_on=unwinds_on))
        return Speech(Message(self.name, ended.text))

    async def _give_task(self, scope: Scope, task: str) -> str:
        """Each reply is recorded, so a run that paused at the agent's question goes on from there."""
        scope.journal.hide(part for value in self.headers.values() for part in (value, *value.split()))
        text, asking = task, None
        for number in count():
            step = scope.labelled(number)
            is_replayed = scope.journal.find(Recorded, step.step) is not None
            reply = _Reply(**await step.recorded(self.name, "", partial(self._exchange, text, asking)))
            if reply.state == "done":
                break
            if reply.state == "asking":
                question = Question(scope.at(f"input{number}"), reply.kind, self.name, reply.text)
                text, asking = await ask(scope, question), reply
            elif is_replayed:  # a person has said to try again
                text, asking = task, None
            else:
                raise RemoteAgentError(reply.text)
        return reply.text

    async def _exchange(self, text: str, asking: _Reply | None, scope: Scope) -> dict[str, Any]:
        client = await scope.run.resource(self, lambda: self._connected(scope))
        # The id is the same on a resume, so an agent that has had this message can tell.
        reply = await _Exchange(self, client).make(text, scope.context().idempotency_key, asking)
        return asdict(reply) | {"text": clip(scope.journal.redact(encodable(reply.text)), MAX_REPLY_BYTES)}

    @asynccontextmanager
    async def _connected(self, scope: Scope) -> AsyncIterator[Client]:
        import httpx2
        from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
        from a2a.utils.errors import A2AError

        timeout = httpx2.Timeout(self.seconds_per_task, connect=_CONNECT_SECONDS)
        async with httpx2.AsyncClient(headers=self.headers, timeout=timeout) as http:
            try:
                async with asyncio.timeout(min(self.seconds_per_task, _CONNECT_SECONDS)):
                    card = await A2ACardResolver(http, self.url).get_agent_card()
                if self.headers:
                    _keep_to_origin(card, self.url)
                bindings = ["JSONRPC", "HTTP+JSON"]
                config = ClientConfig(
                    streaming=False, polling=True, httpx_client=http, supported_protocol_bindings=bindings
                )
                client = ClientFactory(config).create(card)
            except (A2AError, ValueError, TimeoutError) as error:
                cause = scope.journal.redact(clip(str(error), 500)) or "it didn't answer in time"
                raise _Unreachable(f'Can\'t reach "{self.name}" at {self.url}: {cause}. Check its url.') from None
            yield client


class RemoteAgentError(Exception):
    """The remote agent gave no answer. A model that called it is told so, and can go on."""


class _Unreachable(RemoteAgentError):
    """No task was sent."""


class _NothingSent(RunFailed):
    """A member was out of reach, so a resume can try it again without asking."""


@dataclass(frozen=True, slots=True)
class _Reply:
    """How a task stands. If it is `asking`, `kind` is that of the question."""

    state: Literal["done", "asking", "failed"]
    text: str
    task_id: str = ""
    context_id: str = ""
    kind: Any = "message"
    prompt: str = ""  # a fingerprint of the question, which the agent may since have replaced


class _Exchange:
    """One message to the agent, and the wait for its task to stop. It polls, so it outlasts the agent's restart."""

    def __init__(self, agent: A2A, client: Client) -> None:
        self.agent, self.client = agent, client
        self.task: Task | None = None

    async def make(self, text: str, message_id: str, asking: _Reply | None) -> _Reply:
        from a2a.utils.errors import A2AError

        try:
            async with asyncio.timeout(self.agent.seconds_per_task):
                return await self._send(text, message_id, asking) or await self._wait()
        except TimeoutError:
            await self._cancel()
            return self._failed(
                f"it took over {self.agent.seconds_per_task:g} seconds, and may have done part of the task"
            )
        except (A2AError, ValueError) as error:
            return self._failed(clip(str(error), 500))

    async def _send(self, text: str, message_id: str, asking: _Reply | None) -> _Reply | None:
        """The reply, if it came as a message and not as a task."""
        from a2a import types

        message = types.Message(message_id=message_id, role=types.Role.ROLE_USER, parts=[types.Part(text=text)])
        if asking:
            self.task = await self.client.get_task(types.GetTaskRequest(id=asking.task_id))
            still_asks = self._outcome(self.task)
            if not still_asks or still_asks.prompt != asking.prompt:  # someone at its end has answered
                return None
            message.task_id, message.context_id = asking.task_id, asking.context_id
        async for response in self.client.send_message(types.SendMessageRequest(message=message)):
            if response.HasField("message"):
                return _Reply("done", _text_of(response.message.parts))
            self.task = response.task
        return None

    async def _wait(self) -> _Reply:
        from a2a import types
        from a2a.client import A2AClientError

        assert self.task
        pause = _FIRST_POLL_SECONDS
        while not (outcome := self._outcome(self.task)):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _SLOWEST_POLL_SECONDS)
            with suppress(A2AClientError):  # the network's fault, not the agent's answer
                self.task = await self.client.get_task(types.GetTaskRequest(id=self.task.id, history_length=0))
        return outcome

    def _outcome(self, task: Task) -> _Reply | None:
        """None while it is at work."""
        from a2a.types import TaskState

        state, said = task.status.state, task.status.message
        note = _text_of(said.parts)
        if state in (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING):
            return None
        if state == TaskState.TASK_STATE_COMPLETED:
            return _Reply("done", "\n\n".join(_text_of(artifact.parts) for artifact in task.artifacts) or note)
        if state == TaskState.TASK_STATE_INPUT_REQUIRED:
            # A served team says when it wants an approval, which must take the same standing to give here.
            kind = dict(said.metadata).get("question")
            kind = kind if kind in ("approval", "in_doubt") else "message"
            return _Reply("asking", note, task.id, task.context_id, kind, fingerprint(note))
        ending = TaskState.Name(state).removeprefix("TASK_STATE_").lower().replace("_", "-")
        return self._failed(f"its task is {ending}. {note}".strip())

    async def _cancel(self) -> None:
        from a2a import types
        from a2a.utils.errors import A2AError

        if self.task:
            with suppress(A2AError, TimeoutError):
                async with asyncio.timeout(_CANCEL_SECONDS):
                    await self.client.cancel_task(types.CancelTaskRequest(id=self.task.id))

    def _failed(self, cause: str) -> _Reply:
        return _Reply("failed", f'"{self.agent.name}" at {self.agent.url} gave no answer: {cause}')


def _text_of(parts: Any) -> str:
    """Text parts run on, as the pieces of a stream do. Data is given as JSON, and a file by its name."""
    from a2a.helpers import get_data_parts

    texts = []
    for part in parts:
        if part.HasField("text"):
            texts.append(part.text)
        elif part.HasField("data"):
            texts.append(f"\n{json.dumps(get_data_parts([part])[0], ensure_ascii=False)}\n")
        else:
            texts.append(f"\n[{part.url or part.filename or part.media_type}]\n")
    return "".join(texts).strip()


def _transcript(turn: Turn) -> str:
    if len(turn.messages) == 1 and turn.messages[0].speaker == USER and not turn.briefing.cue:
        return turn.messages[0].text
    names = speakers(turn.briefing.names)
    said = "\n".join(labelled(message.speaker, message.text, names) for message in turn.messages)
    asides = [aside.note() for aside in turn.briefing.asides]
    return "\n\n".join(filter(None, [turn.briefing.role, said, turn.briefing.cue, *asides]))


def _checked_url(url: object) -> str:
    try:
        address = urlsplit(url.strip() if isinstance(url, str) else "")
        is_web_address = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_web_address = False
    if not is_web_address:
        raise ConfigError("An A2A agent's url begins with http:// or https://, as in http://localhost:8765/a2a/desk.")
    if "@" in address.netloc or address.query:
        raise ConfigError("An A2A agent's url is shown in errors, so it can't hold a password or query. Use headers=.")
    return address.geturl().removesuffix("/.well-known/agent-card.json").rstrip("/")


def _keep_to_origin(card: AgentCard, url: str) -> None:
    """Leave in the card only the interfaces that are on the same host as `url`."""
    offered = list(card.supported_interfaces)
    own = [interface for interface in offered if _origin(interface.url) == _origin(url)]
    if offered and not own:
        raise ValueError(f"its card names {offered[0].url}, and the headers go to no other host")
    card.ClearField("supported_interfaces")
    card.supported_interfaces.extend(own)


def _is_header(header: tuple[Any, Any]) -> bool:
    return all(isinstance(part, str) and part.isascii() and part.strip().isprintable() for part in header)


def _origin(url: str) -> tuple[str, str | None, int | None]:
    address = urlsplit(url)
    return address.scheme, address.hostname, address.port or {"http": 80, "https": 443}.get(address.scheme)
