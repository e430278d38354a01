"""What the journal holds of a turn or a node's visit, for a replay that follows the record rather than the code."""

from __future__ import annotations

from folkmoot.events import (
    Answered,
    Asked,
    CallStarted,
    Notice,
    RunEnded,
    RunStarted,
    ToolEnded,
    ToolStarted,
    parent_of,
)
from folkmoot.result import UNFINISHED
from folkmoot.run.scope import Scope

_DROPPED = "turn-dropped"


def calls_in(scope: Scope) -> list[str]:
    """The steps of the model calls that `scope` itself has started, in order."""
    started = (event.step for event in scope.journal.under(scope.step) if isinstance(event, CallStarted))
    return list(dict.fromkeys(step for step in started if parent_of(step) == scope.step))


def begun_by(scope: Scope) -> str | None:
    """The kind of member that began the turn `scope`, where the next kind would misread what it recorded."""
    journal, first = scope.journal, scope.at(0)
    if calls_in(scope):
        return "agent"
    if journal.find(RunStarted, first):
        return "chat"
    if journal.find(ToolStarted, scope.at("remote")):
        return "remote"
    return "runner" if journal.find(ToolStarted, first) or journal.find(Asked, f"{first}.approval") else None


def ending_of(scope: Scope) -> RunEnded | None:
    """How the run `scope` finished, if it has, and has done nothing since."""
    journal = scope.journal
    ended = journal.find(RunEnded, scope.step)
    if not ended or ended.reason in UNFINISHED:
        return None
    since = (event for event in reversed(journal.under(scope.step)) if event.seq > ended.seq)
    return None if any(event.kind == "turn" for event in since) else ended


def dropped(scope: Scope) -> Notice | None:
    """The notice by which the turn `scope` was given up."""
    return scope.journal.find(Notice, scope.at(_DROPPED))


def drop(scope: Scope, name: str, parts: str = "members") -> None:
    """Give up the unfinished turn of `name`, who is gone. Stop if an answer or an effect would be lost."""
    what = f'the turn of "{name}"'
    if loose_end := _loose_end(scope):
        why = f'"{name}" is gone, but {loose_end}. Put it back as it was until this turn has finished.'
        raise scope.run.mismatch(scope.step, what, why)
    scope.run.changed(scope.step, what, parts)
    scope.notice(_DROPPED, f'"{name}" is gone, so its unfinished turn is dropped.')


def _loose_end(scope: Scope) -> str | None:
    journal, events = scope.journal, scope.journal.under(scope.step)
    if journal.pending(scope.step) or isinstance(events[-1], Answered):
        asked = next(event for event in reversed(events) if isinstance(event, Asked))
        return f'its question about "{asked.question.about}" is open'
    for started in events:
        if isinstance(started, ToolStarted):
            ended = journal.find(ToolEnded, started.step)
            if not ended or ended.seq < started.seq:
                return f'its call to "{started.name}" was cut off, and may have taken effect'
    return None
