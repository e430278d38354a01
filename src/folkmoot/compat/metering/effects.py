"""Another framework's tool call through the tool gate, with its value or its exception given back on a replay."""

from __future__ import annotations

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from folkmoot.compat import program
from folkmoot.errors import BudgetExceeded, InputNeeded
from folkmoot.events import Recorded, ToolEnded
from folkmoot.gates.tool import Effect, call_tool, count_tool_calls
from folkmoot.journal.faults import dump_error, load_error
from folkmoot.messages import encodable
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint, plain


class Shape(NamedTuple):
    """How a kind of result reads in a transcript, and what stands for one of which there is only that text."""

    to_text: Callable[[Any], str]
    from_text: Callable[[str], Any] = str
    is_error: Callable[[Any], bool] = lambda value: False


async def run_once(agent: str, name: str, arguments: Any, work: Callable[[], Awaitable[Any]], shape: Shape) -> Any:
    """The value of `work`, which runs in the caller's own task, or else that which the journal holds."""
    asked = encodable(json.dumps(plain(arguments), ensure_ascii=False))
    live: list[Any] = []  # its value or its exception, as they are

    async def attempt() -> None:
        try:
            live.append(_Value(await work()))
        except Exception as error:
            live.append(error)

    async def journaled(scope: Scope, perform: Callable[[Scope], Awaitable[None]]) -> Any:
        async def result(inner: Scope) -> ToolEnded:
            await perform(inner)
            return _record(inner, name, live[0], shape)

        try:
            await count_tool_calls(scope, [scope.step])
            ended = await call_tool(scope, Effect(agent, name, asked, lambda _: result))
        except (BudgetExceeded, InputNeeded) as stop:
            assert scope.parent
            raise scope.parent.halt(stop) from None  # the framework turns whatever a tool raises into its result
        return live[0] if live else _replay(scope, ended, shape)

    outcome: Any = await program.perform_here(name, fingerprint(agent, asked), journaled, attempt, asyncio.wrap_future)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome.value


class _Value(NamedTuple):
    value: Any


def _record(scope: Scope, name: str, outcome: _Value | Exception, shape: Shape) -> ToolEnded:
    redact = scope.journal.redact
    if isinstance(outcome, Exception):
        text, is_error, stored = str(outcome), True, {"error": dump_error(outcome, redact)}
    else:
        text, is_error = shape.to_text(outcome.value), shape.is_error(outcome.value)
        stored = {} if isinstance(outcome.value, str) else _dump(outcome.value, redact)
    if stored:
        scope.journal.add(Recorded(scope.at("value"), name, "", stored))
    return ToolEnded(scope.step, redact(encodable(text)), "error" if is_error else "ok")


def _dump(value: Any, redact: Callable[[str], str]) -> dict[str, Any]:
    """The value's class and JSON, if those give the same value back."""
    from pydantic import PydanticUserError, TypeAdapter

    kind = type(value)
    with suppress(PydanticUserError, ValueError, TypeError):
        adapter = TypeAdapter(kind)
        text = adapter.dump_json(value, warnings=False).decode()
        if repr(adapter.validate_json(text)) == repr(value):
            return {"type": f"{kind.__module__}:{kind.__qualname__}", "json": redact(text)}
    return {}


def _replay(scope: Scope, ended: ToolEnded, shape: Shape) -> _Value | Exception:
    from pydantic import TypeAdapter

    recorded = scope.journal.find(Recorded, scope.at("value"))
    stored = recorded.value if recorded else {}
    if "error" in stored:
        return load_error(stored["error"])
    if stored.get("json") == "null":
        return _Value(None)
    with suppress(KeyError, AttributeError, ValueError):  # only a class that is loaded: a journal imports nothing
        module, _, name = stored["type"].partition(":")
        kind: Any = reduce(getattr, name.split("."), sys.modules[module])
        if isinstance(kind, type):
            return _Value(TypeAdapter(kind).validate_json(stored["json"]))
    return _Value(shape.from_text(ended.text))
