"""Where a run can be forked, and what the fork would do again."""

from __future__ import annotations

import shlex
from collections import Counter

from folkmoot.errors import ConfigError, require_count
from folkmoot.events import Answered, Recorded, RunEnded, RunStarted, ToolEnded, ToolStarted
from folkmoot.journal.log import INPUT, Log

_MOST_NAMED = 10


def entries_to_copy(log: Log, at: int | None, before: str | None) -> int:
    """How many entries a fork keeps: those up to the end of turn `at`, or those before the step `before`."""
    if (at is None) == (before is None):
        raise ConfigError("Say where to fork: either at a turn, or before a step.")
    if at is None:
        if not (before and log.under(before)):
            raise ConfigError(f'The run "{log.info.id}" has no step "{before}". Use the one that its error names.')
        return log.under(before)[0].seq - 1
    require_count("The turn to fork at", at, least=0)
    turns = [said for said in log.said() if said.turn]
    if at > len(turns):
        raise ConfigError(f'The run "{log.info.id}" has {len(turns)} turns, so fork it at 0 to {len(turns)}.')
    passed_hooks = log.find(Recorded, INPUT)  # without which a fork would have no task
    return turns[at - 1].seq if at else passed_hooks.seq if passed_hooks else 1


def repeated_effects(log: Log, kept: int) -> str:
    """The tools and steps that ran after the first `kept` entries, as in `pay, send_mail (2 times)`."""
    names: Counter[str] = Counter()
    for event in log.events[kept:]:
        if isinstance(event, ToolStarted) and event.attempt == 1:
            names[event.name] += 1
        elif isinstance(event, RunEnded) and event.step and event.reason == "done":
            started = log.find(RunStarted, event.step)
            if started and started.of == "step":
                names[started.name] += 1
    listed = [name if times == 1 else f"{name} ({times} times)" for name, times in names.items()]
    return ", ".join(listed[:_MOST_NAMED]) + (", and others" if len(listed) > _MOST_NAMED else "")


def advise_fork(log: Log, step: str) -> str:
    """The sentences that offer the fork which keeps all that came before `step`."""
    if not (step and log.under(step)):
        return ""
    first = log.under(step)[0].seq
    turns = [said.seq for said in log.said() if said.turn and said.seq < first]
    end_of_turns = turns[-1] if turns else 0
    # A fork at the last turn would lose any call that finished after it, and repeat that call's effects.
    since = log.events[end_of_turns : first - 1]
    loses_work = any(isinstance(event, RunEnded | ToolEnded | Recorded | Answered) for event in since)
    option, value = ("before", step) if loses_work else ("at", len(turns))

    started = log.find(RunStarted, "")
    if started and started.source:
        fork = f"folkmoot fork {shlex.quote(log.info.id)} --{option} {value}"
    else:
        fork = f"folkmoot.fork({log.info.id!r}, {option}={value!r}, store=...)"
    effects = repeated_effects(log, first - 1 if loses_work else end_of_turns)
    warning = f"A fork may run these again: {effects}. " if effects else ""
    return f"{warning}Or keep what came before it with: {fork}"
