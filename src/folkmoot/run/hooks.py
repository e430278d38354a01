"""`Hooks`: the user's own checks on what goes into a run, what comes out, and each tool call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from folkmoot.errors import ConfigError, suggest
from folkmoot.run.context import Context

Point = Literal["on_input", "on_reply", "around_tool"]
_POINTS: tuple[Point, ...] = ("on_input", "on_reply", "around_tool")


@dataclass(slots=True)
class ToolRequest:
    """A tool call that is about to be made. A hook may change its `arguments` before it proceeds."""

    name: str
    arguments: dict[str, Any]
    agent: str


Proceed = Callable[[ToolRequest], Awaitable[Any]]


class Hooks:
    """Subclass this, write the methods that you need, and give it to an agent or chat as `hooks=[...]`.

    It then covers all that is nested there. What a hook takes out is never stored, streamed or traced. Any hook may
    raise `Blocked` to end the run, and may run an agent of its own, which joins the budget.
    """

    def on_input(self, text: str, context: Context[Any]) -> str | Awaitable[str]:
        """Return a task or a person's message as it should be stored and read. It may be async."""
        return text

    def on_reply(self, text: str, context: Context[Any]) -> str | Awaitable[str]:
        """Return an agent's final text as it should be seen, or raise `Retry` to have another. It may be async."""
        return text

    async def around_tool(self, call: ToolRequest, proceed: Proceed, context: Context[Any]) -> Any:
        """Return the call's result. `await proceed(call)` runs the tool, and gives the text that the model would read.

        If the tool failed, that is its error. If it returned attachments, it is a list of the text and those.
        """
        return await proceed(call)


class ActiveHook(NamedTuple):
    """Hooks in force, and the step of the outermost run that they cover."""

    hooks: Hooks
    step: str


def has(hooks: Hooks, point: Point) -> bool:
    """Whether the user has written this method."""
    return point in vars(hooks) or getattr(type(hooks), point) is not getattr(Hooks, point)


def screens_input(hooks: Iterable[Hooks]) -> bool:
    """Whether a task must pass any of these before anything of it, even a digest, is stored."""
    return any(has(one, "on_input") for one in hooks)


def class_names(active: Iterable[ActiveHook]) -> list[str]:
    """What other processes know these hooks by."""
    return [type(one.hooks).__name__ for one in active]


def covering(active: tuple[ActiveHook, ...], own: Iterable[Hooks], step: str) -> tuple[ActiveHook, ...]:
    """The hooks in force within the run `step`, outermost first. One that is given twice runs once."""
    for hooks in own:
        if not any(hooks is one.hooks for one in active):
            active = (*active, ActiveHook(hooks, step))
    return active


def as_hooks(given: Sequence[Hooks], owner: str) -> tuple[Hooks, ...]:
    """`hooks=` as it was given to `owner`, checked."""
    if not isinstance(given, Sequence) or isinstance(given, str):
        raise ConfigError(f'The hooks of "{owner}" go in a list, even if there is only one.')
    for hooks in given:
        if isinstance(hooks, type) and issubclass(hooks, Hooks):
            raise ConfigError(f'The hooks of "{owner}" are instances, not classes. Write {hooks.__name__}().')
        if not isinstance(hooks, Hooks):
            raise ConfigError(f'The hooks of "{owner}" must be instances of a subclass of Hooks, not {hooks!r}.')
        _check_methods(hooks)
    return tuple(given)


def _check_methods(hooks: Hooks) -> None:
    """A misspelt or malformed method would let everything through, or fail only once money was spent."""
    import inspect
    from difflib import get_close_matches

    name = type(hooks).__name__
    for method in dir(hooks):
        is_near_miss = method not in _POINTS and get_close_matches(method, _POINTS, cutoff=0.8)
        if method == "on_output" or (is_near_miss and not method.startswith("_")):
            raise ConfigError(f"{name}.{method} is not a hook, so it would never run. {suggest(method, _POINTS)}")
    for point in _POINTS:
        parameters = list(inspect.signature(getattr(Hooks, point)).parameters)
        try:
            inspect.signature(getattr(hooks, point)).bind(*parameters[1:])
        except TypeError:
            raise ConfigError(f"{name}.{point} must take ({', '.join(parameters)}).") from None
    if not inspect.iscoroutinefunction(hooks.around_tool):
        raise ConfigError(f"{name}.around_tool must be async, so that it can await proceed(call).")
