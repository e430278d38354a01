"""One implementation for each method and its `a_` twin.

The implementation is a coroutine that takes a `Mode` and waits only through it. In the blocking mode nothing ever
suspends, so the coroutine runs to its end with no event loop. A sync program's tools, hooks and `input()` therefore
run on its own thread, free to start a loop of their own, as they are under AutoGen.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from folkmoot import loops
from folkmoot.compat import program

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Mode:
    prefix: str
    wait: program.Wait

    async def settle(self, value: Any) -> Any:
        """What a user's function returned, awaited if need be."""
        if not inspect.isawaitable(value):
            return value
        return await value if self is ASYNC else loops.run_blocking(ASYNC.settle(value))

    async def call(self, target: object, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call this mode's twin of a method by its public name, so that a subclass's override is heard."""
        value = getattr(target, self.prefix + method)(*args, **kwargs)
        return await value if self is ASYNC else value

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        """Call something slow and blocking."""
        result: T = await loops.call(function, *args) if self is ASYNC else function(*args)
        return result

    def is_overridden(self, target: object, method: str) -> bool:
        return is_replaced(getattr(target, self.prefix + method))


BLOCKING, ASYNC = Mode("", program.block), Mode("a_", asyncio.wrap_future)


def replaceable(method: F) -> F:
    """Mark a method that we go round, for speed or to stay async, unless a program has put its own in its place."""
    vars(method)["built_as"] = method
    return method


def is_replaced(bound: object) -> bool:
    """Whether a subclass, a wrapper or a mock stands where a `replaceable` method was."""
    return getattr(bound, "built_as", None) is not getattr(bound, "__func__", bound)


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that was given the blocking mode."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("A blocking call was suspended.")


def twins(
    method: Callable[Concatenate[S, Mode, P], Coroutine[Any, Any, T]],
) -> tuple[Callable[Concatenate[S, P], T], Callable[Concatenate[S, P], Coroutine[Any, Any, T]]]:
    """`send` and `a_send`, made from `_send`."""

    @wraps(method)
    def blocking(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self, BLOCKING, *args, **kwargs))

    @wraps(method)
    async def awaitable(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await method(self, ASYNC, *args, **kwargs)

    signature = inspect.signature(method)
    public = signature.replace(parameters=[p for p in signature.parameters.values() if p.name != "mode"])
    for twin, mode in ((blocking, BLOCKING), (awaitable, ASYNC)):
        twin.__name__ = twin.__qualname__ = mode.prefix + method.__name__.lstrip("_")
        vars(replaceable(twin))["__signature__"] = public
    vars(blocking)["async_twin"] = awaitable
    return blocking, awaitable
