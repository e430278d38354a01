"""`compare`: whether a team is worth its cost, under which speaker policy, and whether a change made it better."""

from __future__ import annotations

import asyncio
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import click

from folkmoot.agent.agent import Agent
from folkmoot.chat.chat import Chat
from folkmoot.cli import ENDED
from folkmoot.cli.baselines import SINGLE, VOTE
from folkmoot.cli.budgets import budgets_from, key_options
from folkmoot.cli.chance import Difference, differences
from folkmoot.cli.driving import attempt
from folkmoot.cli.options import json_option, limit_options, model_option, store_option
from folkmoot.cli.screen import Screen, dollars, print_json, table, text
from folkmoot.cli.trials import Entrants, Row, Trial, as_written, baselines, comparison, under_policies
from folkmoot.errors import ConfigError, counted, suggest
from folkmoot.run.options import Options
from folkmoot.run.terminal import terminal_asker
from folkmoot.teamfile import Team, load_team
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
    help=f"The policies, with commas. Default: {_USUAL.replace(',', ', ')}.",
)
@click.option("--against", metavar="OTHER_TEAM", help="Compare with another team, each under its own policy.")
@click.option(
    "--votes",
    metavar="N",
    type=click.IntRange(0, 99),
    default=3,
    help="How many answers the majority vote takes, or 0 to leave it out. Default: 3.",
)
@click.option("--exact", is_flag=True, help="Count an output as right only if it is the expected answer and no more.")
@model_option
@store_option
@click.option("--run-id", metavar="ID", help="Name the comparison. Running the same id again resumes it.")
@limit_options
@key_options
@json_option
def compare(
    team: str,
    tasks_file: str,
    speakers: Sequence[str],
    against: str | None,
    votes: int,
    exact: bool,
    model: str | None,
    store: str,
    run_id: str | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Run a team over a file of tasks, under several speaker policies or against another team.

    A single agent and a majority vote of its answers run beside it, as baselines.

    TASKS is a .txt file with a task on each line, or a .yaml, .json, .jsonl, .csv or .tsv file whose entries have a
    task and perhaps an expected answer. One budget, the team file's with the limits given here, covers the whole
    comparison.
    """
    tasks = read_tasks(tasks_file)
    loaded, subject = _load(team, model)
    if against is None:
        teams = _policies_of(subject, team, speakers)
    elif speakers:
        raise ConfigError("--against runs each team under its own speaker policy. Leave out --speakers.")
    elif against == team:
        raise ConfigError(f"--against names {team} again. Name another version of the team.")
    else:
        teams = {team: as_written(subject, team), against: as_written(_load(against, model)[1], against)}
    entrants = teams | baselines(subject, votes, exact)
    rows, trials, progress = {policy: Row(policy) for policy in entrants}, list[Trial](), Screen(sys.stderr)

    def report(trial: Trial) -> None:
        trials.append(trial)
        rows[trial.policy].add(trial)
        verdict = "" if trial.correct is None else ", right" if trial.correct else ", wrong"
        line = f"task {trial.task}/{len(tasks)}, {trial.policy}: {trial.stop}, {counted(trial.usage.requests, 'call')}"
        progress.print(text(line + verdict, "dim"))

    job = comparison(loaded.name, entrants, tasks, exact, report)
    options = Options(budgets_from(limits, loaded.budgets), store, run_id, ask=terminal_asker())
    with redirect_stdout(sys.stderr):
        outcome = asyncio.run(attempt(job, options))
    result = outcome.result
    pairs = [] if against is None else [(team, against)]
    pairs += [(name, baseline) for name in teams for baseline in (SINGLE, VOTE) if baseline in entrants]
    tested = differences({name: _marks(trials, name) for name in entrants}, pairs)
    if as_json:
        whole = {"run_id": result.run_id, "stop": result.stop, "usage": result.usage}
        print_json(plain(whole | {"rows": list(rows.values()), "trials": trials, "differences": tested}))
    else:
        progress.print()
        _print_rows(list(rows.values()), "policy" if against is None else "team")
        if tested:
            _print_differences(tested)
        usage = result.usage
        total = f"{counted(usage.requests, 'call')}, {counted(usage.tokens, 'token')}, cost {dollars(usage.usd)}"
        Screen().print(text(f"In all: {total}.   run {result.run_id}", "dim"))
    outcome.complain()
    if outcome.exit_code != ENDED:
        larger = " and a larger limit" * (result.stop.reason == "budget")
        again = f"To carry on, give the same command with --run-id {shlex.quote(result.run_id)}{larger}."
        progress.print(text(f"The table is incomplete. {again}"))
    sys.exit(outcome.exit_code)


def _load(reference: str, model: str | None) -> tuple[Team, Agent[Any] | Chat]:
    with redirect_stdout(sys.stderr):
        loaded = load_team(reference, model)
    if not isinstance(loaded.runnable, Agent | Chat):
        raise ConfigError(f"{reference} is not a chat or an agent, and only those can be compared.")
    loaded.require_ready()
    return loaded, loaded.runnable


def _policies_of(team: Agent[Any] | Chat, reference: str, speakers: Sequence[str]) -> Entrants:
    if not isinstance(team, Chat):
        raise ConfigError(
            f"{reference} is not a chat, so it has no speaker policy to compare. Give it several members, or name "
            "another team with --against."
        )
    return under_policies(team, _policies(speakers or [_USUAL]))


def _policies(given: Sequence[str]) -> list[str]:
    known = {spelling(policy): policy for policy in POLICIES}
    names = [name.strip() for name in ",".join(given).split(",")]
    for name in names:
        if spelling(name) not in known:
            raise ConfigError(f'"{name}" is not a speaker policy. {suggest(name, POLICIES)}')
    return [known[spelling(name)] for name in names]


def _marks(trials: list[Trial], policy: str) -> dict[int, bool]:
    return {trial.task: trial.correct for trial in trials if trial.policy == policy and trial.correct is not None}


def _print_rows(rows: list[Row], heading: str) -> None:
    is_graded = any(row.graded for row in rows)
    headers = ["tasks", "calls", "tokens", "cost", "turns", *(["accuracy", "95% interval"] if is_graded else [])]
    listing = table(heading, *headers, numbers=len(headers))
    listing.add_column("stop reasons")
    for row in rows:
        accuracy = f"{row.correct}/{row.graded} {row.correct / row.graded:4.0%}" if row.graded else "-"
        spread = "{:.0%}-{:.0%}".format(*row.interval) if row.interval else "-"
        listing.add_row(
            row.policy,
            *(f"{number:,}" for number in (row.tasks, row.usage.requests, row.usage.tokens)),
            dollars(row.usage.usd),
            f"{row.turns:,}",
            *([accuracy, spread] if is_graded else []),
            ", ".join(f"{reason} {times}" for reason, times in row.stops.most_common()),
        )
    Screen().print_block(listing)


def _print_differences(tested: list[Difference]) -> None:
    screen = Screen()
    screen.print()
    for one in tested:
        if one.won == one.lost:
            verdict = "no difference"
        else:
            lead = "ahead" if one.won > one.lost else "behind"
            doubt = "but that could be chance" if one.could_be_chance else "by more than chance"
            verdict = f"{lead}, {doubt} (p {'< 0.001' if one.p < 0.001 else f'= {one.p:.3f}'})"
        score = f"won {one.won} and lost {one.lost} of {counted(one.tasks, 'task')}"
        screen.print(text(f"{one.policy} against {one.against}: {score}; {verdict}."))
    screen.print()
