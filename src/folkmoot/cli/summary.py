"""What closes a transcript: why the run stopped, what it used, and how to carry it on."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import Any

from rich.padding import Padding
from rich.text import Text

from folkmoot.budget import Budget, keyed_in_words
from folkmoot.cli.options import limit_flag, store_flag
from folkmoot.cli.screen import Screen, dollars, one_line, table, text
from folkmoot.cli.transcript import Colours, Transcript
from folkmoot.errors import counted
from folkmoot.events import RunStarted
from folkmoot.journal.log import Log
from folkmoot.result import UNFINISHED, Question, Result
from folkmoot.usage import Usage
from folkmoot.values import as_text

STATUS_STYLES = {"done": "green", "consensus": "green", "failed": "red", "crashed": "red"}
_WITH_BY = {"done": "by {}", "dead_end": "nobody may follow {}", "budget": "the limit on {}"}
_ANSWERS = {"message": "'YOUR MESSAGE'", "speaker": "NAME", "approval": "yes", "in_doubt": "retry"}


def print_summary(transcript: Transcript, result: Result[Any], status: str | None = None) -> None:
    """`status` stands in for the stop reason of a run that has not recorded one."""
    screen = transcript.screen
    reason, by = status or result.stop.reason, result.stop.by
    detail = f" ({_WITH_BY.get(reason, '{}').format(one_line(by))})" if by else ""
    if screen.is_terminal:
        screen.rule(style="dim")
    heading = text(f"{'Status' if status else 'Stopped'}: {reason}", f"bold {STATUS_STYLES.get(reason, 'yellow')}")
    screen.print(Text.assemble(heading, text(detail), text(f"   run {result.run_id}", "dim")))
    if result.stop.detail:
        screen.print(text(result.stop.detail), soft_wrap=True)
    if agreement := result.agreement:
        label = "Agreed" if agreement.reached else "Not agreed. Leading"
        screen.print(text(f"{label} ({', '.join(agreement.agreed)}): {one_line(as_text(agreement.answer))}"))
        for name, objection in agreement.objections.items():
            screen.print(text(f"Open objection ({name}): {one_line(objection)}"))
    if result.output is not None and not transcript.is_conversation:  # whose output the transcript has shown
        screen.print(text(f"Output: {as_text(result.output)}"))
    screen.print()
    _print_costs(screen, result.usage, transcript.colours)


def _print_costs(screen: Screen, usage: Usage, colours: Colours) -> None:
    costs = table("agent", "calls", "tokens in", "tokens out", "cost", numbers=4)
    for name, part in usage.by_agent.items():
        costs.add_row(text(one_line(name), colours[name]), *_figures(part))
    costs.add_row("total", *_figures(usage), style="bold")
    for name, part in usage.by_model.items() if len(usage.by_model) > 1 else ():
        costs.add_row(text(f"on {name}"), *_figures(part), style="dim")
    screen.print_block(costs)
    notes = [f"On {name}." for name in usage.by_model if len(usage.by_model) == 1]
    if usage.tool_calls:
        notes.append(f"{counted(usage.tool_calls, 'tool call')}.")
    if usage.cached_tokens:
        notes.append(f"{counted(usage.cached_tokens, 'cached token')}.")
    if usage.estimated:
        notes.append("~ counts a call that reported no usage at its worst case.")
    if notes:
        screen.print(text(" ".join(notes), "dim"))


def _figures(usage: Usage) -> list[str]:
    about = "~" if usage.estimated else ""
    cost = dollars(None) if usage.usd is None else about + dollars(usage.usd)
    return [f"{usage.requests:,}", f"{about}{usage.input_tokens:,}", f"{about}{usage.output_tokens:,}", cost]


def print_next_step(screen: Screen, result: Result[Any], store: str, log: Log) -> None:
    """What an unfinished run waits for, and the command that carries it on."""
    if result.stop.reason not in UNFINISHED:
        return
    started = log.find(RunStarted, "")
    if not started:
        return
    source = started.source or {}
    flags = store_flag(store)
    if result.stop.reason == "budget" and result.stop.by:
        flags += _flags_for_more(log, started, result.stop.by, result.usage)
    for question in result.pending:
        screen.print()
        label = f" [{question.id}]" if len(result.pending) > 1 else ""
        screen.print(text(f"Waiting for {question.about}{label}", "bold"))
        screen.print_block(Padding.indent(text(_wording(question)), 2))
    screen.print()
    command = resume_command(result.run_id, flags, result.pending)
    screen.print(Text.assemble("To carry on: ", text(command, "bold")), soft_wrap=True)
    if result.stop.reason == "failed" and "file" in source:
        screen.print(text(f"If you edit the team first, add: --team {shlex.quote(source['team'])}"), soft_wrap=True)


def _flags_for_more(log: Log, started: RunStarted, name: str, usage: Usage) -> str:
    """The flags that raise the limit `name` of whichever budget ran out. Code's own budgets have none."""
    error = log.ended.error if log.ended else ""
    for shared in (Budget(**one) for one in log.info.tags.budgets if name in one):
        if keyed_in_words(shared, name) in error:
            key = f" --budget-key={shlex.quote(shared.key or '')}" + (f" --per {shared.per}" if shared.per else "")
            return f"{key} {limit_flag(name)} {_larger(name, shared.limits()[name], usage)}"
    limits = started.budget or {}
    return f" {limit_flag(name)} {_larger(name, limits[name], usage)}" if name in limits else ""


def resume_command(run_id: str, flags: str, pending: Sequence[Question]) -> str:
    """`folkmoot resume`, with `flags` and an example of an answer to each of the questions."""
    for question in pending:
        which = f"{shlex.quote(question.id)}=" if len(pending) > 1 else ""
        flags += f" --answer {which}{_ANSWERS[question.kind]}"
    if run_id.startswith("-"):  # it would be read as a flag
        return f"folkmoot resume{flags} -- {shlex.quote(run_id)}"
    return f"folkmoot resume {shlex.quote(run_id)}{flags}"


def _wording(question: Question) -> str:
    options = [f"{number}. {option}" for number, option in enumerate(question.options, 1)]
    return "\n".join([question.prompt, *options])


def _larger(name: str, limit: float, usage: Usage) -> str:
    """Twice the limit or the spend, and enough for some work where both are next to nothing."""
    least = {"usd": 0.01, "tokens": 2000, "seconds": 10}.get(name, 2)
    return f"{max(2 * limit, 2 * (getattr(usage, name, 0) or 0), least):.6f}".rstrip("0").rstrip(".")
