"""A tool: its schema, and a run that a resumed program does not repeat."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, NotRequired, Protocol, TypedDict, TypeVar, runtime_checkable

from pydantic import BaseModel

from folkmoot.compat import program
from folkmoot.values import plain

from .._cancellation_token import CancellationToken
from .._component_config import ComponentBase
from .._context import speaker
from . import _results

ArgsT = TypeVar("ArgsT", bound=BaseModel)
ReturnT = TypeVar("ReturnT")


class ParametersSchema(TypedDict):
    type: str
    properties: dict[str, Any]
    required: NotRequired[list[str]]
    additionalProperties: NotRequired[bool]


class ToolSchema(TypedDict):
    name: str
    description: NotRequired[str]
    parameters: NotRequired[ParametersSchema]
    strict: NotRequired[bool]


@runtime_checkable
class Tool(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def schema(self) -> ToolSchema: ...
    def return_value_as_string(self, value: Any) -> str: ...
    async def run_json(
        self, args: Mapping[str, Any], cancellation_token: CancellationToken, call_id: str | None = None
    ) -> Any: ...


class BaseTool(ABC, Generic[ArgsT, ReturnT], ComponentBase[BaseModel]):
    component_type = "tool"

    def __init__(
        self, args_type: type[ArgsT], return_type: type[ReturnT], name: str, description: str, strict: bool = False
    ) -> None:
        self._args_type, self._return_type = args_type, return_type
        self._name, self._description, self._strict = name, description, strict

    @property
    def name(self) -> str:
        return self._name

    @property
    def description(self) -> str:
        return self._description

    @property
    def schema(self) -> ToolSchema:
        whole = self._args_type.model_json_schema()
        whole = _inlined(whole, whole.pop("$defs", {}), ())
        properties, required = whole["properties"], whole.get("required", [])
        is_open = whole.get("additionalProperties", False)
        if self._strict and (is_open or set(required) != set(properties)):
            raise ValueError(f"The tool {self.name} is strict, so it can have no default values or extra arguments.")
        parameters = ParametersSchema(
            type="object", properties=properties, required=required, additionalProperties=is_open
        )
        return ToolSchema(name=self.name, description=self.description, parameters=parameters, strict=self._strict)

    def args_type(self) -> type[ArgsT]:
        return self._args_type

    def return_type(self) -> type[ReturnT]:
        return self._return_type

    def state_type(self) -> type[BaseModel] | None:
        return None

    async def save_state_json(self) -> Mapping[str, Any]:
        return {}

    async def load_state_json(self, state: Mapping[str, Any]) -> None:
        pass

    def return_value_as_string(self, value: Any) -> str:
        return json.dumps(value.model_dump(mode="json")) if isinstance(value, BaseModel) else str(value)

    @abstractmethod
    async def run(self, args: ArgsT, cancellation_token: CancellationToken) -> ReturnT: ...

    async def run_json(
        self, args: Mapping[str, Any], cancellation_token: CancellationToken, call_id: str | None = None
    ) -> Any:
        return await self._run_once(self._args_type.model_validate(args), cancellation_token)

    async def _run_once(self, args: ArgsT, token: CancellationToken) -> Any:
        return await self._journaled(args, lambda: self.run(args, token))

    async def _journaled(self, args: ArgsT, run: Callable[[], Awaitable[Any]]) -> Any:
        fresh = []

        async def work() -> tuple[bool, str]:
            fresh.append(await run())
            return True, _results.dump(fresh[0], self._return_type, self.return_value_as_string)

        _, text = await program.act(speaker("program"), self.name, json.dumps(plain(args)), work)
        return fresh[0] if fresh else _results.load(text, self._return_type)


def _inlined(schema: Any, definitions: dict[str, Any], within: tuple[str, ...]) -> Any:
    if isinstance(schema, list):
        return [_inlined(part, definitions, within) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(reference := schema.get("$ref"), str):
        if (name := reference.rpartition("/")[2]) in within:
            raise ValueError(f"A tool's parameters can't hold {name}, since that type contains itself.")
        return _inlined(definitions[name], definitions, (*within, name))
    return {key: _inlined(part, definitions, within) for key, part in schema.items()}
