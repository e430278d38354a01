"""The rules for a tool call, wherever it is made: it counts against the budget once, and is never repeated unasked.

A call records that it started, and then that it ended. One found started and not ended may or may not have had its
effect, and is in doubt.
"""

from __future__ import annotations

from collections.abc import Iterable

from folkmoot.budget import Hold, wait_for_room
from folkmoot.events import ToolEnded, ToolStarted
from folkmoot.gates.question import ask
from folkmoot.messages import clip
from folkmoot.result import Question
from folkmoot.run.scope import Scope
from folkmoot.usage import Usage


async def count_tool_calls(scope: Scope, steps: Iterable[str]) -> None:
    """Charge for those of the calls that have never started: for all of them, or for none."""
    if new := sum(1 for step in steps if not scope.journal.find(ToolStarted, step)):
        await wait_for_room(scope.accounts, want := Usage(tool_calls=new))
        Hold(scope.accounts, want).settle(want)


async def settle_doubt(scope: Scope) -> ToolEnded | None:
    """If this step's call is in doubt, a person's account of how it ended. None if it may run."""
    started, ended = scope.journal.find(ToolStarted, scope.step), scope.journal.find(ToolEnded, scope.step)
    if not started or (ended and ended.seq > started.seq):
        return None
    prompt = (
        f"{started.name}({clip(started.arguments, 1000)}) was cut off, and may or may not have taken effect. "
        f'Answer "retry" to run it again, or else say what happened, and "{started.agent}" will get that as its result.'
    )
    answer = await ask(scope, Question(scope.at(f"doubt{started.attempt}"), "in_doubt", started.name, prompt))
    return None if answer.strip().casefold() == "retry" else ToolEnded(scope.step, answer)
