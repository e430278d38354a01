"""The real AutoGen's tools, workbenches, code executors and human input, journaled through its public classes."""

from __future__ import annotations

import asyncio
import inspect
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from folkmoot.compat import program
from folkmoot.compat.metering.calls import settings
from folkmoot.compat.metering.effects import Shape, run_once
from folkmoot.errors import InputNeeded
from folkmoot.loops import call

Method = Callable[..., Any]

_TEAM_ID = re.compile(r"_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")  # a team adds its own to each member's name

# The object whose call is being journaled, so that its calls to `super()` are not journaled again.
_running: ContextVar[object] = ContextVar("folkmoot_running_tool", default=None)


def name_agents(core: Any) -> None:
    """Bill each call to the agent whose handler makes it."""

    def name_agent() -> str | None:
        try:
            return _TEAM_ID.sub("", core.MessageHandlerContext.agent_id().type)
        except RuntimeError:  # not in a handler
            return None

    settings.name_agent = name_agent


def journal_tools(tools: Any) -> None:
    """Journal every `BaseTool`, and every `Workbench` that doesn't just hold some."""

    def describe_tool(tool: Any, given: list[Any]) -> tuple[str, Any, Shape] | None:
        agents = sys.modules.get("autogen_agentchat.tools")
        # An agent or team as a tool runs again, on its own replayed calls, and so gets its memory back.
        if agents and isinstance(tool, agents.AgentTool | agents.TeamTool):
            return None
        return tool.name, given[0], Shape(tool.return_value_as_string)

    def describe_workbench(workbench: Any, given: list[Any]) -> tuple[str, Any, Shape] | None:
        if isinstance(workbench, tools.StaticWorkbench):
            return None

        def from_text(text: str) -> Any:
            return tools.ToolResult(name=given[0], result=[tools.TextResultContent(content=text)])

        shape = Shape(lambda result: result.to_text(), from_text, lambda result: result.is_error)
        return given[0], given[1] or {}, shape

    def noting_name(init: Method) -> Method:
        @wraps(init)
        def wrapper(tool: Any, *args: Any, **kwargs: Any) -> None:
            init(tool, *args, **kwargs)
            settings.journaled_tools.add(tool.name)

        return wrapper

    def noting_names(list_tools: Method) -> Method:
        @wraps(list_tools)
        async def wrapper(workbench: Any) -> Any:
            schemas = await list_tools(workbench)
            if not isinstance(workbench, tools.StaticWorkbench):
                settings.journaled_tools.update(schema["name"] for schema in schemas)
            return schemas

        return wrapper

    tools.BaseTool.__init__ = noting_name(tools.BaseTool.__init__)
    _wrap_in_every_subclass(
        tools.BaseTool,
        run_json=partial(_journaled, describe_tool),
        run_json_stream=partial(_journaled_stream, describe_tool),
    )
    _wrap_in_every_subclass(
        tools.Workbench,
        list_tools=noting_names,
        call_tool=partial(_journaled, describe_workbench),
        call_tool_stream=partial(_journaled_stream, describe_workbench),
    )


def journal_executors(executors: Any) -> None:
    """Journal every `CodeExecutor`."""
    shape = Shape(lambda result: result.output, partial(executors.CodeResult, 0), lambda result: result.exit_code != 0)

    def describe(executor: Any, given: list[Any]) -> tuple[str, Any, Shape]:
        return "run_code", {"blocks": [[block.language, block.code] for block in given[0]]}, shape

    _wrap_in_every_subclass(executors.CodeExecutor, execute_code_blocks=partial(_journaled, describe))


def journal_input(agents: Any) -> None:
    """Journal what a person tells a `UserProxyAgent`."""
    init = agents.UserProxyAgent.__init__

    @wraps(init)
    def journaled_init(agent: Any, name: str, *, input_func: Method | None = None, **options: Any) -> None:
        init(agent, name, input_func=input_func, **options)
        ask = agent.input_func  # its default is only known now
        takes_token = inspect.iscoroutinefunction(ask)

        async def ask_once(prompt: str, token: Any = None) -> str:
            async def work() -> str:
                try:
                    answer: str = await (ask(prompt, token) if takes_token else call(ask, prompt))
                except EOFError:
                    if not program.current_scope():
                        raise
                    raise InputNeeded(f'"{name}" is asking for human input, and standard input has ended.') from None
                return answer

            return await program.remember(f"input from {name}", prompt, work)

        init(agent, name, input_func=ask_once, **options)

    agents.UserProxyAgent.__init__ = journaled_init


Describe = Callable[[Any, list[Any]], tuple[str, Any, Shape] | None]  # a call's name, arguments and result


def _journaled(describe: Describe, method: Method) -> Method:
    @wraps(method)
    async def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        once = _prepare(describe, method, self, args, kwargs)
        work = partial(method, self, *args, **kwargs)
        return await (once(work) if once else work())

    return wrapper


def _journaled_stream(describe: Describe, method: Method) -> Method:
    """The last item of a stream is its result. A replay gives only that."""

    @wraps(method)
    async def wrapper(self: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        once = _prepare(describe, method, self, args, kwargs)
        if not once:
            async for item in method(self, *args, **kwargs):
                yield item
            return
        progress, ended = asyncio.Queue[Any](), object()

        async def work() -> Any:
            latest = ended
            async for item in method(self, *args, **kwargs):
                if latest is not ended:
                    progress.put_nowait(latest)
                latest = item
            return latest

        task = asyncio.ensure_future(once(work))
        task.add_done_callback(lambda _: progress.put_nowait(ended))
        try:
            while (item := await progress.get()) is not ended:
                yield item
            yield task.result()
        finally:
            task.cancel()

    return wrapper


def _prepare(
    describe: Describe, method: Method, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]] | None:
    """What journals the work of this call, or None if it is not to be journaled."""
    if _running.get() is owner or not program.current_scope():
        return None
    given = inspect.signature(method).bind(owner, *args, **kwargs)
    given.apply_defaults()
    described = describe(owner, list(given.arguments.values())[1:])  # by position, since a subclass may rename them
    if not described:
        return None
    name, arguments, shape = described

    async def once(work: Callable[[], Awaitable[Any]]) -> Any:
        token = _running.set(owner)
        try:
            return await run_once(settings.name_agent() or "agent", name, arguments, work, shape)
        finally:
            _running.reset(token)

    return once


def _wrap_in_every_subclass(base: type, **wrappers: Callable[[Method], Method]) -> None:
    """Wrap these methods wherever they are defined: in `base`, its subclasses, and those that are yet to be made."""

    def wrap(cls: type) -> None:
        for name in wrappers.keys() & vars(cls).keys():
            setattr(cls, name, wrappers[name](vars(cls)[name]))

    def on_subclass(cls: type, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)  # type: ignore[arg-type]
        wrap(cls)

    family, unseen = set[type](), [base]
    while unseen:
        family.add(cls := unseen.pop())
        unseen += cls.__subclasses__()
    for cls in family:
        wrap(cls)
    base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[assignment]
