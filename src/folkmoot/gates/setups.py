"""A call's setup: stored once for each version, and compared on a replay.

The setup is the user's instructions, tools, output type, model and members. The messages of a prompt that folkmoot
built are not compared: they all come from the journal, but for the task, which is checked where its run begins. That
leaves folkmoot free to word them differently.
"""

from __future__ import annotations

from folkmoot.events import CallStarted, Notice, Setup
from folkmoot.journal.recipes import Recipes
from folkmoot.models import Model
from folkmoot.models.prompt import Prompt
from folkmoot.run.scope import Scope
from folkmoot.run.state import Run

_UNCHECKED = (
    "This run began on a release that stored no setup, so a change to its instructions or tools can't be told from a "
    "change in folkmoot's own wording. What was recorded stands."
)


def store_setup(scope: Scope, agent: str, model: Model, prompt: Prompt) -> int:
    """The place in the journal of the setup of this call. A new version is added there."""
    fingerprint = prompt.setup_fingerprint(agent, model)
    if fingerprint not in scope.run.setups:
        _add(scope, agent, model, prompt)
    return scope.run.setups[fingerprint].seq


def recipes_of(run: Run) -> Recipes:
    """What notes, for each of the run's calls, how to tell its messages from the journal."""
    return run.shared(Recipes, lambda: Recipes(run.journal))


def check_setup(scope: Scope, recorded: CallStarted, agent: str, model: Model, prompt: Prompt) -> None:
    """Stop, or note the change, if a recorded call would now be made with another setup."""
    run, step, what = scope.run, recorded.step, f'the request of "{agent}"'
    is_identical = recorded.fingerprint == prompt.fingerprint(model)
    if prompt.setup is None or recorded.agent != agent:  # a program's own prompt is all input
        if not is_identical:
            raise run.mismatch(step, what, "Its prompt, tools or model, or the code, has changed. Undo the change.")
    elif not recorded.setup:
        if not is_identical:
            scope.journal.add_once(Notice("unchecked", "unchecked", _UNCHECKED))
    else:
        before, now = scope.journal.events[recorded.setup - 1], prompt.setup_parts(model)
        assert isinstance(before, Setup)
        if now != before.parts and now not in run.accepted[before.seq]:
            changed = [part for part in before.parts | now if before.parts.get(part) != now.get(part)]
            run.changed(step, what, " and ".join(changed))
            _add(scope, agent, model, prompt, replaces=before.seq)


def _add(scope: Scope, agent: str, model: Model, prompt: Prompt, replaces: int = 0) -> None:
    setup = Setup(
        "",
        agent=agent,
        model=model.name,
        fingerprint=prompt.setup_fingerprint(agent, model),
        parts=prompt.setup_parts(model),
        instructions=prompt.instructions,
        tools=tuple((tool.name, tool.description, tool.parameters) for tool in prompt.tools),
        output=prompt.output,
        replaces=replaces,
    )
    scope.journal.add(setup)
    scope.run.note_setup(setup)
