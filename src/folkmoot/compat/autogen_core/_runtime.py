"""What the two runtimes share: the agents of this process, and what becomes of a failure that no sender awaits.

AutoGen logs such a failure and goes on. One that ends the run, such as a spent budget, halts the runtime instead.
"""

from __future__ import annotations

import asyncio
import builtins
import logging
import sys
import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from folkmoot.compat import program
from folkmoot.errors import BudgetExceeded, ConfigError, InputNeeded
from folkmoot.messages import printable

from ._agent import Agent, AgentMetadata, AgentRuntime, Factory, State, resolved
from ._cancellation_token import CancellationToken
from ._context import AgentInstantiationContext, MessageContext, MessageHandlerContext
from ._ids import AgentId, AgentType, TopicId, type_name
from ._serialization import MessageSerializer
from .logging import ROOT_LOGGER_NAME

logger = logging.getLogger(ROOT_LOGGER_NAME)

NOTICE_SECONDS = 1  # for a program to ask after a halted runtime, before it is ended from here


def new_context(
    sender: AgentId | None, topic_id: TopicId | None, token: CancellationToken | None, message_id: str | None
) -> MessageContext:
    message_id = message_id or str(uuid.uuid4())
    return MessageContext(sender, topic_id, topic_id is None, token or CancellationToken(), message_id)


def _end_program(error: BaseException) -> None:
    """`SystemExit` is what can leave an event loop from a callback. The launcher itself says why a run has paused."""
    if not isinstance(error, BudgetExceeded | InputNeeded):
        print(f"folkmoot: {printable(str(error))}", file=sys.stderr)
    sys.exit(2 if isinstance(error, ConfigError) else 1)


class BaseRuntime(AgentRuntime):
    def __init__(self, tracer_provider: Any) -> None:
        self._factories: dict[str, tuple[Factory[Any], type[Any] | None]] = {}
        self._instance_classes: dict[str, type[Any]] = {}
        self._agents: dict[AgentId, Agent] = {}
        self._making: defaultdict[AgentId, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._serializers: dict[str, MessageSerializer[Any]] = {}
        self._tracer = tracer_provider and tracer_provider.get_tracer("autogen_core")
        self._failure: BaseException | None = None
        self._last_resort: asyncio.TimerHandle | None = None

    async def register_factory(
        self, type: str | AgentType, agent_factory: Factory[Any], *, expected_class: type[Any] | None = None
    ) -> AgentType:
        if (name := type_name(type)) in self._factories:
            raise ValueError(f"Agent with type {name} already exists. Register this one under another type.")
        self._factories[name] = agent_factory, expected_class
        try:
            await self._serve(name)
        except BaseException:
            del self._factories[name]
            raise
        return AgentType(name)

    async def register_agent_instance(self, agent_instance: Agent, agent_id: AgentId) -> AgentId:
        def missing() -> Agent:
            wanted = AgentInstantiationContext.current_agent_id()
            raise RuntimeError(f"No instance is registered as {wanted}, and its type has no factory to make one.")

        if agent_id.type not in self._instance_classes:
            await self.register_factory(agent_id.type, missing)
            self._instance_classes[agent_id.type] = type(agent_instance)
        if (cls := self._instance_classes[agent_id.type]) is not type(agent_instance):
            raise ValueError(f'Every instance of the type "{agent_id.type}" must be a {cls.__name__}.')
        if agent_id in self._agents:
            raise ValueError(f"Agent with id {agent_id} already exists. Register this one under another key.")
        await agent_instance.bind_id_and_runtime(id=agent_id, runtime=self)
        self._agents[agent_id] = agent_instance
        return agent_id

    async def _serve(self, agent_type: str) -> None:
        """Let other processes reach the type."""

    def add_message_serializer(self, serializer: MessageSerializer[Any] | Sequence[MessageSerializer[Any]]) -> None:
        for one in serializer if isinstance(serializer, Sequence) else [serializer]:
            self._serializers[one.type_name] = one

    async def _agent(self, id: AgentId) -> Agent:
        if id not in self._agents:
            if id.type not in self._factories:
                raise LookupError(f'The agent type "{id.type}" is not registered with this runtime.')
            async with self._making[id]:  # an async factory must not run twice for one key
                if id not in self._agents:
                    self._agents[id] = await self._make(id)
            self._making.pop(id, None)
        return self._agents[id]

    async def _make(self, id: AgentId) -> Agent:
        factory, expected = self._factories[id.type]
        with AgentInstantiationContext.populate_context((self, id)):
            try:
                agent: Agent = await resolved(factory())
                if expected and not isinstance(agent, expected):
                    raise ValueError(f'The factory of "{id.type}" must make a {expected.__name__}, not {agent!r}.')
            except program.STOPS:
                raise
            except Exception:
                logger.exception("Error constructing agent %s", id)
                raise
        return agent

    async def _handle(self, agent: Agent, message: Any, ctx: MessageContext) -> Any:
        with self._span("process", agent.id), MessageHandlerContext.populate_context(agent.id):
            return await agent.on_message(message, ctx=ctx)

    async def try_get_underlying_agent_instance(self, id: AgentId, type: type[Any] = Agent) -> Any:
        if not isinstance(agent := await self._agent(id), type):
            raise TypeError(f"The agent {id} is a {builtins.type(agent).__name__}, not a {type.__name__}.")
        return agent

    async def get(
        self, id_or_type: AgentId | AgentType | str, /, key: str = "default", *, lazy: bool = True
    ) -> AgentId:
        id = id_or_type if isinstance(id_or_type, AgentId) else AgentId(id_or_type, key)
        if not lazy:
            await self._agent(id)
        return id

    async def agent_metadata(self, agent: AgentId) -> AgentMetadata:
        return (await self._agent(agent)).metadata

    async def agent_save_state(self, agent: AgentId) -> State:
        return await (await self._agent(agent)).save_state()

    async def agent_load_state(self, agent: AgentId, state: State) -> None:
        await (await self._agent(agent)).load_state(state)

    async def save_state(self) -> State:
        return {str(id): dict(await self.agent_save_state(id)) for id in list(self._agents)}

    async def load_state(self, state: State) -> None:
        for name, own in state.items():
            if (id := AgentId.from_str(name)).type in self._factories:
                await self.agent_load_state(id, own)

    def _span(self, action: str, target: AgentId | TopicId | None) -> AbstractContextManager[object]:
        if not (self._tracer and target):
            return nullcontext()
        place = f"({target.key})-A" if isinstance(target, AgentId) else f"({target.source})-T"
        span: AbstractContextManager[object] = self._tracer.start_as_current_span(
            f"autogen {action} {target.type}.{place}",
            attributes={"messaging.operation": action, "messaging.destination": f"{target.type}.{place}"},
        )
        return span

    def _unawaited(self, error: BaseException, what: str, halt: bool = False) -> None:
        """Deal with a failure that has no sender to go to."""
        if not isinstance(error, program.STOPS):
            logger.error("Error processing %s", what, exc_info=error)
        if (halt or isinstance(error, program.STOPS)) and not self._failure:
            self._failure = error
            if isinstance(error, program.STOPS) and program.is_launched():
                # The program may be waiting on a queue of its own, for a result that will now never come.
                self._last_resort = asyncio.get_running_loop().call_later(NOTICE_SECONDS, _end_program, error)
            self._halt(error)

    def _halt(self, error: BaseException) -> None:
        raise NotImplementedError

    def _noticed(self) -> BaseException | None:
        """The failure that halted the runtime, for a caller who will raise it in the program."""
        if self._last_resort:
            self._last_resort.cancel()
        return self._failure
