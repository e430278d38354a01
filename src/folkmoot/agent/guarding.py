"""A run's own part in its hooks: passing its task through them, and ending for good if one of them blocks it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from folkmoot.errors import Blocked, ConfigError, HookFailed
from folkmoot.events import Recorded, RunStarted, Said
from folkmoot.gates.hooks import pass_input
from folkmoot.journal.log import BLOCKED, INPUT
from folkmoot.journal.stored import dump_message, load_message
from folkmoot.messages import USER, Message, carrying
from folkmoot.result import Stop
from folkmoot.run.hooks import Hooks, class_names, covering
from folkmoot.run.outlines import outline_of
from folkmoot.run.scope import Scope
from folkmoot.run.screening import WITHHELD
from folkmoot.store.search import retitle


def put_in_force(scope: Scope, name: str, hooks: Sequence[Hooks], step: str) -> None:
    """Have the `hooks` of the agent or chat `name` hold within `scope`, as those of the run `step`.

    Hooks are code, so they can't travel with a message. An actor's agent must have its own in their place.
    """
    scope.hooks = covering(scope.hooks, hooks, step)
    for needed in scope.run.options.senders_hooks:
        if needed not in class_names(scope.hooks):
            raise scope.run.refuse(
                ConfigError(
                    f'"{name}" was sent work by a run with the hooks {needed}, which can\'t reach an actor that has a '
                    f"run of its own. Give it hooks=[{needed}()] too, where it is made."
                )
            )


async def screened(scope: Scope, history: list[Message], task: Message) -> tuple[list[Message], Message]:
    """The history and task as `on_input` hooks left them, now or on an earlier attempt."""
    journal, step = scope.journal, scope.at(INPUT)
    started, recorded = journal.find(RunStarted, scope.step), journal.find(Recorded, step)
    if not started or started.fingerprint != WITHHELD or (not recorded and journal.find(Said, scope.at("task"))):
        return history, task
    if recorded:
        return passed_history(scope, history), _checked(load_message(recorded.value["task"]))

    try:
        passed = replace(task, text=await pass_input(scope, task.text))
    except Blocked:
        journal.add(Recorded(step, "on_input", "", outline_of(task.text, "")))
        raise
    if _is_empty(passed):
        raise HookFailed(
            "The on_input hooks left nothing of the task, so there is nothing to answer. "
            'Have them return a stand-in, such as "[removed]", or raise Blocked.'
        )
    value = outline_of(task.text, passed.text) | {"task": dump_message(passed)}
    is_unchecked = any(_needs_check(scope, message) for message in history)
    if is_unchecked:
        history = await _screened_history(scope, history)
    if is_unchecked or not scope.step:  # a run of its own resumes from this
        value["history"] = [dump_message(message) for message in history]
    await journal.commit(Recorded(step, "on_input", "", value))
    if not scope.step:
        await journal.store.transact(*retitle(journal.info.key, journal.info.id, journal.info.name, passed.text))
    return history, _checked(passed)


def passed_history(scope: Scope, given: list[Message]) -> list[Message]:
    """The run's history as its journal has it, or else those of the `given` messages that need no check."""
    recorded = scope.journal.find(Recorded, scope.at(INPUT))
    if not recorded:
        return given
    if "history" in recorded.value:
        return [_checked(load_message(message)) for message in recorded.value["history"]]
    return [message for message in given if not _needs_check(scope, message)]


def blocked(scope: Scope) -> Stop | None:
    """The ending of the run `scope`, if a hook has blocked it, on this attempt or an earlier one."""
    recorded = scope.journal.find(Recorded, scope.at(BLOCKED))
    return Stop("blocked", recorded.name, recorded.value) if recorded else None


def _checked(message: Message) -> Message:
    return carrying(message, message.tool_rounds, is_checked=True)


def _is_empty(message: Message) -> bool:
    return not (message.text.strip() or message.images or message.documents)


def _needs_check(scope: Scope, message: Message) -> bool:
    """A client that keeps its own history sends a person's words again as they were typed, and under any name."""
    is_a_client_s = scope.run.options.distrusts_history and not scope.step
    return (message.speaker == USER or is_a_client_s) and not message.is_checked


async def _screened_history(scope: Scope, history: list[Message]) -> list[Message]:
    """A message that is blocked or emptied is left out, as it was when it was new."""
    kept = []
    for message in history:
        if not _needs_check(scope, message):
            kept.append(message)
            continue
        with suppress(Blocked):
            passed = replace(message, text=await pass_input(scope, message.text, may_block=False))
            if not _is_empty(passed):
                kept.append(carrying(passed, message.tool_rounds, is_checked=True))
    return kept
