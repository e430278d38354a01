"""What a model can call: a typed function, another agent or chat, or the tools of a server."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar, overload

from folkmoot.agent.conversational import Conversational
from folkmoot.agent.parameters import SchemaParameters, SignatureParameters, read_docstring
from folkmoot.errors import ConfigError
from folkmoot.members.tool import NeedsApproval, Tool, Toolset
from folkmoot.prompts import agent as wording
from folkmoot.run.hints import parameter_hints
from folkmoot.run.scope import Scope, is_context
from folkmoot.values import name_of

P = ParamSpec("P")
T = TypeVar("T")


class FunctionTool(Tool, Generic[P, T]):
    """A function, described to the model by its signature and docstring. It can still be called as it was."""

    def __init__(
        self,
        function: Callable[P, T],
        *,
        name: str | None = None,
        description: str | None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._given_schema = function, schema
        signature, bound = inspect.signature(function), getattr(function, "keywords", {})
        # What functools.partial has bound, such as a key, is neither shown to the model nor open to it.
        self._signature = signature.replace(
            parameters=[p for p in signature.parameters.values() if p.name not in bound]
        )
        hints = parameter_hints(function)
        self._context_names = [name for name in self._signature.parameters if is_context(hints.get(name))]
        self.takes_context = bool(self._context_names)
        own = signature.replace(
            parameters=[p for p in self._signature.parameters.values() if p.name not in self._context_names]
        )
        self._parameters = (
            SignatureParameters(name_of(function), own, hints)
            if schema is None
            else SchemaParameters(name or name_of(function), own, schema, {*self._context_names, *bound})
        )
        parameters = self._parameters.schema
        documented = read_docstring(inspect.getdoc(getattr(function, "func", function)) or "", parameters)
        super().__init__(name or name_of(function), description or documented, parameters)
        self.setup = {"name": self.name, "description": self.spec.description, "parameters": parameters}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> FunctionTool[..., T]:
        if instance is None:
            return self
        method = self._function.__get__(instance, owner)
        bound = FunctionTool(method, name=self.name, description=self.spec.description, schema=self._given_schema)
        bound.retry_safe, bound.needs_approval, bound.timeout = self.retry_safe, self.needs_approval, self.timeout
        return bound

    def read(self, arguments: str) -> dict[str, Any]:
        return self._parameters.read(arguments)

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> Any:
        by_name = arguments | dict.fromkeys(self._context_names, scope.context())
        positional = [one.name for one in self._signature.parameters.values() if one.kind is one.POSITIONAL_ONLY]
        value = await scope.call(
            self._function, *[by_name.pop(name) for name in positional if name in by_name], **by_name
        )
        return [part async for part in value] if inspect.isasyncgen(value) else value


class Delegation(Tool):
    """An agent or chat as a tool. Its own steps are journaled, so it is always safe to enter again."""

    retry_safe = True

    def __init__(self, delegate: Conversational[Any]) -> None:
        schema = _takes_a_task().spec.parameters
        task = {**schema["properties"]["task"], "description": wording.DELEGATE_TASK}
        description = delegate.description or wording.DELEGATE.format(name=delegate.name)
        super().__init__(delegate.name, description, {**schema, "properties": {"task": task}})
        self.setup = {"name": delegate.name, "description": delegate.given_description}
        self.delegate = delegate

    def read(self, arguments: str) -> dict[str, Any]:
        return _takes_a_task().read(arguments)

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> Any:
        if not arguments["task"].strip():
            raise ValueError(wording.EMPTY_TASK)
        result = await self.delegate.run(arguments["task"])
        return result.stop.detail if result.stop.reason == "blocked" else result.output


@functools.cache
def _takes_a_task() -> Tool:
    """The schema and validator that all delegations share. Making one takes a millisecond, and a team can have many."""

    def delegate(task: str) -> None: ...

    return FunctionTool(delegate)


ToolLike = Callable[..., Any] | Tool | Toolset | Conversational[Any]


def as_tool(given: ToolLike) -> Tool | Toolset:
    """What was given in `tools=`, as a tool or a set of them."""
    if isinstance(given, Tool | Toolset):
        return given
    if isinstance(given, Conversational):
        return Delegation(given)
    if not callable(given):
        raise ConfigError(f"A tool is a function, an Agent, a Chat or an MCP server, not {given!r}.")
    return FunctionTool(given)


@overload
def tool(
    function: Callable[P, T],
    /,
    *,
    retry_safe: bool = False,
    needs_approval: NeedsApproval = False,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    schema: Mapping[str, Any] | None = None,
) -> FunctionTool[P, T]: ...
@overload
def tool(
    *,
    retry_safe: bool = False,
    needs_approval: NeedsApproval = False,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    schema: Mapping[str, Any] | None = None,
) -> Callable[[Callable[P, T]], FunctionTool[P, T]]: ...
def tool(
    function: Any = None,
    /,
    *,
    retry_safe: bool = False,
    needs_approval: NeedsApproval = False,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    schema: Mapping[str, Any] | None = None,
) -> Any:
    """Set a tool's options. A plain function is a tool too, with the defaults.

    Args:
        retry_safe: Whether it may run again after a crash cut it off. If not, a person is asked what happened.
        needs_approval: Whether a person is asked before each call, or a function of the arguments, as a dict, that
            says so for one.
        name: What the model calls it. By default, the function's name.
        description: What the model is told of it. By default, the function's docstring.
        timeout: The most seconds that a call may take. After that the model gets an error.
        schema: A JSON Schema for its arguments, in place of the function's signature. They are checked against it, and
            passed by name as JSON values.
    """
    if timeout is not None and (isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0):
        raise ConfigError(f"A tool's timeout must be more than 0 seconds, not {timeout!r}.")

    def decorate(function: Callable[P, T]) -> FunctionTool[P, T]:
        made = FunctionTool(function, name=name, description=description, schema=schema)
        made.retry_safe, made.needs_approval, made.timeout = retry_safe, needs_approval, timeout
        return made

    return decorate if function is None else decorate(function)
