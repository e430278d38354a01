"""A typed function as a tool: its schema, and the conversion of its arguments and result."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Annotated, Any, get_args, get_origin


def _annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """Those of the named parameters, with any that are strings looked up."""
    scope = getattr(inspect.unwrap(function.func if isinstance(function, partial) else function), "__globals__", {})
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            written = parameter.annotation
            found[name] = eval(written, scope) if isinstance(written, str) else written
    return found


def get_function_schema(f: Callable[..., Any], *, name: str | None = None, description: str) -> dict[str, Any]:
    from pydantic import TypeAdapter
    from pydantic_core import to_jsonable_python

    parameters = inspect.signature(f).parameters
    properties, required = {}, []
    definitions: dict[str, Any] = {}
    for key, annotation in _annotations(f).items():
        default = parameters[key].default
        if annotation is inspect.Parameter.empty:
            if default is inspect.Parameter.empty:
                raise TypeError(f"The parameter {key} of the tool {name or f.__name__} needs a type annotation.")
            continue
        schema = properties[key] = TypeAdapter(annotation).json_schema()
        definitions |= schema.pop("$defs", {})  # references are resolved from the root
        if default is inspect.Parameter.empty:
            required.append(key)
        else:
            schema["default"] = to_jsonable_python(default, fallback=str)
        notes = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
        texts = [note if isinstance(note, str) else getattr(note, "description", None) for note in notes]
        schema["description"] = next(filter(None, texts), key)
    arguments = {"type": "object", "properties": properties, "required": required}
    arguments |= {"$defs": definitions} if definitions else {}
    return {
        "type": "function",
        "function": {"description": description, "name": name or f.__name__, "parameters": arguments},
    }


def with_json_interface(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, taking plain dicts for its Pydantic parameters and giving its result as text."""
    from pydantic import BaseModel, TypeAdapter
    from pydantic_core import to_jsonable_python

    def holds_model(annotation: Any) -> bool:
        is_model = get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)
        return is_model or any(map(holds_model, get_args(annotation)))

    parsers = {name: TypeAdapter(kind) for name, kind in _annotations(function).items() if holds_model(kind)}

    def parsed(arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: parsers[name].validate_python(one) if name in parsers else one for name, one in arguments.items()}

    def text(result: Any) -> str:
        if isinstance(result, BaseModel):
            return result.model_dump_json()
        if not isinstance(result, str):
            with suppress(TypeError, ValueError):
                return json.dumps(result, ensure_ascii=False, default=to_jsonable_python)
        return str(result)

    @wraps(function)
    def blocking(*args: Any, **arguments: Any) -> str:
        return text(function(*args, **parsed(arguments)))

    @wraps(function)
    async def awaitable(*args: Any, **arguments: Any) -> str:
        return text(await function(*args, **parsed(arguments)))

    wrapper = awaitable if inspect.iscoroutinefunction(function) else blocking
    vars(wrapper)["_origin"] = function  # where AutoGen keeps it
    return wrapper
