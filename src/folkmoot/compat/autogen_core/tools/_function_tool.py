"""A typed function as a tool."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Sequence
from textwrap import dedent
from typing import Annotated, Any, Self, get_args, get_origin

from pydantic import BaseModel, Field, create_model

from folkmoot import loops
from folkmoot.values import hints_of, name_of

from .._cancellation_token import CancellationToken, linked
from .._component_config import Component
from ._base import BaseTool

_TOKEN = "cancellation_token"


class FunctionToolConfig(BaseModel):
    source_code: str
    name: str
    description: str
    global_imports: Sequence[str]
    has_cancellation_support: bool


class FunctionTool(BaseTool[BaseModel, Any], Component[FunctionToolConfig]):
    """Runs a Python function."""

    component_provider_override = "autogen_core.tools.FunctionTool"
    component_config_schema = FunctionToolConfig

    def __init__(
        self,
        func: Callable[..., Any],
        description: str,
        name: str | None = None,
        global_imports: Sequence[str] = (),
        strict: bool = False,
    ) -> None:
        name, hints, parameters = name or name_of(func), hints_of(func), inspect.signature(func).parameters
        fields: dict[str, Any] = {}
        for key, parameter in parameters.items():
            if key == _TOKEN:
                continue
            if key not in hints:
                raise KeyError(f"The parameter {key} of the tool {name} needs a type annotation.")
            notes = get_args(hints[key])[1:] if get_origin(hints[key]) is Annotated else ()
            texts = (note if isinstance(note, str) else getattr(note, "description", None) for note in notes)
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[key] = hints[key], Field(default, description=next(filter(None, texts), key))
        self._func, self._global_imports, self._takes_token = func, global_imports, _TOKEN in parameters
        returns = hints.get("return", Any)
        returns = get_args(returns)[0] if get_origin(returns) is Annotated else returns
        super().__init__(create_model(f"{name}args", **fields), returns, name, description, strict)

    async def run(self, args: BaseModel, cancellation_token: CancellationToken) -> Any:
        arguments = {key: getattr(args, key) for key in self._args_type.model_fields}
        arguments |= {_TOKEN: cancellation_token} if self._takes_token else {}

        async def call() -> Any:
            # A thread can't be told to stop, so the token ends the wait for it.
            in_thread = not (self._takes_token or inspect.iscoroutinefunction(self._func))
            running = loops.call(self._func, **arguments)
            return await (linked(running, cancellation_token) if in_thread else running)

        return await self._journaled(args, call)

    async def _run_once(self, args: BaseModel, token: CancellationToken) -> Any:
        return await self.run(args, token)

    def _to_config(self) -> FunctionToolConfig:
        return FunctionToolConfig(
            source_code=dedent(inspect.getsource(self._func)),
            name=self.name,
            description=self.description,
            global_imports=list(self._global_imports),
            has_cancellation_support=self._takes_token,
        )

    @classmethod
    def _from_config(cls, config: FunctionToolConfig) -> Self:
        warnings.warn("Loading a FunctionTool runs the code in its config. Load only one that you trust.", stacklevel=3)
        names: dict[str, Any] = {}
        imports = "".join(f"import {module}\n" for module in config.global_imports)
        exec(compile(imports + config.source_code, f"<tool {config.name}>", "exec", dont_inherit=True), names)
        function = names[config.source_code.partition("def ")[2].partition("(")[0].strip()]
        return cls(function, config.description, config.name, config.global_imports)
