"""An agent's instructions: text, or a function of the run's `Context` whose text is journaled for each turn."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from folkmoot.errors import ConfigError, RunFailed
from folkmoot.events import Recorded
from folkmoot.messages import encodable
from folkmoot.run.context import Context
from folkmoot.run.scope import Scope

Instructions = str | Callable[[Context[Any]], str | Awaitable[str]]


def check_instructions(agent: str, instructions: object) -> None:
    """Refuse what could give no text."""
    if isinstance(instructions, str):
        return
    if not callable(instructions):
        given = type(instructions).__name__
        raise ConfigError(f'The instructions of "{agent}" must be text, or a function of the Context, not {given}.')
    try:
        inspect.signature(instructions).bind(None)
    except TypeError:
        raise ConfigError(f'As instructions of "{agent}", a function takes one argument: the Context.') from None


async def instructions_for(turn: Scope, agent: str, instructions: Instructions, *, is_finished: bool) -> str:
    """Their text for this turn. A function is not called for a turn that was taken before it was there."""
    if isinstance(instructions, str):
        return instructions
    scope = turn.labelled("instructions")
    recorded = scope.journal.find(Recorded, scope.step)
    if recorded or is_finished:
        return str(recorded.value) if recorded else ""
    scope.require_deps(agent)
    text = await scope.enter(lambda _: scope.call(instructions, scope.context()))
    if not isinstance(text, str):
        raise RunFailed(f'The instructions of "{agent}" must return text, not {type(text).__name__}.')
    scope.journal.add(Recorded(scope.step, "instructions", "", encodable(text)))
    return encodable(text)
