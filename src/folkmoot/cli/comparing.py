"""`compare`: whether a team is worth its cost, and under which speaker policy."""

from __future__ import annotations

import asyncio
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import click

from folkmoot.chat.chat import Chat
from folkmoot.cli import ENDED
from folkmoot.cli.driving import attempt
from folkmoot.cli.options import budget_from, json_option, limit_options, model_option, store_option
from folkmoot.cli.screen import Screen, counted, dollars, print_json, table, text
from folkmoot.cli.trials import Row, Trial, comparison, contenders
from folkmoot.errors import ConfigError, suggest
from folkmoot.run.options import Options
from folkmoot.run.terminal import terminal_asker
from folkmoot.teamfile import load_team
from folkmoot.teamfile.document import spelling
from folkmoot.teamfile.schema import POLICIES
from folkmoot.teamfile.tasks import read_tasks
from folkmoot.values import plain

_USUAL = "round_robin,auto,nominate,supervisor"


@click.command()
@click.argument("team")
@click.argument("tasks_file", metavar="TASKS")
@click.option(
    "--speakers",
    metavar="LIST",
    multiple=True,
    default=[_USUAL],
    help=f"The policies, with commas. Default: {_USUAL.replace(',', ', ')}.",
)
@click.option("--exact", is_flag=True, help="Count an output as right only if it is the expected answer and no more.")
@model_option
@store_option
@click.option("--run-id", metavar="ID", help="Name the comparison. Running the same id again resumes it.")
@limit_options
@json_option
def compare(
    team: str,
    tasks_file: str,
    speakers: Sequence[str],
    exact: bool,
    model: str | None,
    store: str,
    run_id: str | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Run a team under several speaker policies over a file of tasks, beside a single agent.

    TASKS is a .txt file with a task on each line, or a .yaml, .json, .jsonl, .csv or .tsv file whose entries have a
    task and perhaps an expected answer. One budget, the team file's with the limits given here, covers the whole
    comparison.
    """
    tasks = read_tasks(tasks_file)
    with redirect_stdout(sys.stderr):
        loaded = load_team(team, model)
    if not isinstance(loaded.runnable, Chat):
        raise ConfigError(f"{team} is not a chat, so it has no speaker policy to compare. Give it several members.")
    loaded.require_ready()
    entrants = contenders(loaded.runnable, _policies(speakers))
    rows, trials, progress = {policy: Row(policy) for policy in entrants}, list[Trial](), Screen(sys.stderr)

    def report(trial: Trial) -> None:
        trials.append(trial)
        rows[trial.policy].add(trial)
        verdict = "" if trial.correct is None else ", right" if trial.correct else ", wrong"
        line = f"task {trial.task}/{len(tasks)}, {trial.policy}: {trial.stop}, {counted(trial.usage.requests, 'call')}"
        progress.print(text(line + verdict, "dim"))

    job = comparison(loaded.name, entrants, tasks, exact, report)
    options = Options(budget_from(limits, loaded.budget.limits()), store, run_id, ask=terminal_asker())
    with redirect_stdout(sys.stderr):
        outcome = asyncio.run(attempt(job, options))
    result = outcome.result
    if as_json:
        whole = {"run_id": result.run_id, "stop": result.stop, "usage": result.usage}
        print_json(plain(whole | {"rows": list(rows.values()), "trials": trials}))
    else:
        progress.print()
        _print_rows(list(rows.values()))
        usage = result.usage
        total = f"{counted(usage.requests, 'call')}, {counted(usage.tokens, 'token')}, cost {dollars(usage.usd)}"
        Screen().print(text(f"In all: {total}.   run {result.run_id}", "dim"))
    outcome.complain()
    if outcome.exit_code != ENDED:
        larger = " and a larger limit" * (result.stop.reason == "budget")
        again = f"To carry on, give the same command with --run-id {shlex.quote(result.run_id)}{larger}."
        progress.print(text(f"The table is incomplete. {again}"))
    sys.exit(outcome.exit_code)


def _policies(given: Sequence[str]) -> list[str]:
    known = {spelling(policy): policy for policy in POLICIES}
    names = [name.strip() for name in ",".join(given).split(",")]
    for name in names:
        if spelling(name) not in known:
            raise ConfigError(f'"{name}" is not a speaker policy. {suggest(name, POLICIES)}')
    return [known[spelling(name)] for name in names]


def _print_rows(rows: list[Row]) -> None:
    is_graded = any(row.graded for row in rows)
    headers = ["tasks", "calls", "tokens", "cost", "turns", *["accuracy"] * is_graded]
    listing = table("policy", *headers, numbers=len(headers))
    listing.add_column("stop reasons")
    for row in rows:
        accuracy = f"{row.correct}/{row.graded} {row.correct / row.graded:4.0%}" if row.graded else "-"
        listing.add_row(
            row.policy,
            *(f"{number:,}" for number in (row.tasks, row.usage.requests, row.usage.tokens)),
            dollars(row.usage.usd),
            f"{row.turns:,}",
            *[accuracy] * is_graded,
            ", ".join(f"{reason} {times}" for reason, times in row.stops.most_common()),
        )
    Screen().print_block(listing)
