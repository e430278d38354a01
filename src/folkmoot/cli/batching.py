"""`batch`: a team on every task of a file."""

from __future__ import annotations

import asyncio
import os
import sys
from collections import Counter
from contextlib import aclosing, redirect_stdout
from pathlib import Path
from typing import Any

import click
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from folkmoot.cli import ENDED, FAILED, PAUSED, complain, exit_code
from folkmoot.cli.batch_output import BatchOutput
from folkmoot.cli.driving import cancelled_by_signals
from folkmoot.cli.options import RunFlags, model_option, run_flags, store_flag
from folkmoot.cli.screen import Screen, dollars, text
from folkmoot.cli.summary import resume_command
from folkmoot.documents import Document
from folkmoot.errors import BudgetExceeded, ConfigError, counted
from folkmoot.messages import clip
from folkmoot.otel import traced_from_environment
from folkmoot.result import UNFINISHED, Result
from folkmoot.run.batches import Batch
from folkmoot.run.hooks import screens_input
from folkmoot.teamfile import load_team
from folkmoot.teamfile.tasks import Task, read_keyed_tasks
from folkmoot.usage import Usage


@click.command()
@click.argument("team")
@click.argument("tasks_file", metavar="TASKS")
@click.option("--out", metavar="FILE", required=True, help="Where the results go: a .csv or .jsonl file.")
@click.option("--batch-id", metavar="ID", help="Name the batch. Default: the names of the team and of TASKS.")
@click.option("--concurrency", metavar="N", type=int, default=8, help="Run at most N items at once. Default: 8.")
@model_option
@run_flags(on_change="continue")
def batch(
    team: str, tasks_file: str, out: str, batch_id: str | None, concurrency: int, model: str | None, flags: RunFlags
) -> None:
    """Run a team on every task of a file, each as a run of its own, and write the results.

    Give the same command again to carry on: finished items are not paid for again, and new ones are taken up. Limits
    given here cover the whole batch, in all its attempts. The team file's budget and --max-seconds are for each item.
    """
    with redirect_stdout(sys.stderr):  # for whatever the team's Python files print
        loaded = load_team(team, model)
    loaded.require_ready()
    tasks = read_keyed_tasks(tasks_file, by_place=screens_input(getattr(loaded.runnable, "hooks", ())))
    if os.path.exists(out) and os.path.samefile(out, tasks_file):
        raise ConfigError(f"The results would replace the tasks in {tasks_file}. Give --out another name.")
    work = Batch(
        id=f"{loaded.label[:49]}-{Path(tasks_file).stem[:50]}" if batch_id is None else batch_id,
        tasks=tasks,
        job_for=lambda task: loaded.job(task.text, [Document.from_file(path) for path in task.documents]),
        options=flags.options(None, None, source=loaded.source),
        concurrency=concurrency,
        each=loaded.budgets,
    )
    output = BatchOutput(out)
    try:
        with redirect_stdout(sys.stderr), traced_from_environment():
            code = asyncio.run(_run(work, output, flags.store))
    finally:
        output.write(tasks)
    sys.exit(code)


class _Tally:
    """How the items have ended so far, and what they have cost in all of their attempts."""

    def __init__(self) -> None:
        self.reasons: Counter[str] = Counter()
        self.usage = Usage()
        self.first_failure = ""
        self.first_waiting: tuple[str, Result[Any]] | None = None

    def add(self, key: str, result: Result[Any]) -> None:
        self.reasons[result.stop.reason] += 1
        self.usage.add(result.usage)
        if result.stop.reason == "failed":
            self.first_failure = self.first_failure or f'"{key}": {result.stop.detail}'
        if result.pending:
            self.first_waiting = self.first_waiting or (key, result)

    @property
    def spend(self) -> str:
        return counted(self.usage.tokens, "token") if self.usage.usd is None else dollars(self.usage.usd)

    @property
    def exit_code(self) -> int:
        if self.reasons["failed"]:
            return FAILED
        return PAUSED if any(self.reasons[reason] for reason in UNFINISHED) else ENDED


async def _run(work: Batch[str], output: BatchOutput, store: str) -> int:
    screen, tally = Screen(sys.stderr), _Tally()
    with cancelled_by_signals() as received:
        try:
            await _collect(work, output, tally, screen)
            return tally.exit_code
        except BudgetExceeded as error:
            complain(error, "Paused")
            return exit_code(error)
        except asyncio.CancelledError:
            complain("The batch was stopped. Give the same command again to carry on.", "Paused")
            return 128 + received[0] if received else PAUSED
        finally:
            _print_summary(screen, work, output, tally)
            if tally.first_waiting:
                _print_question(screen, *tally.first_waiting, store)


async def _collect(work: Batch[str], output: BatchOutput, tally: _Tally, screen: Screen) -> None:
    status = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), status, TimeRemainingColumn(), TextColumn("left")
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_interactive) as progress:
        bar = progress.add_task("0 failed", total=len(work.tasks))
        async with aclosing(work.results()) as results:
            async for key, result in results:
                task: Task = work.tasks[key]
                output.add(key, task, result)
                tally.add(key, result)
                progress.update(bar, advance=1, description=f"{tally.reasons['failed']:,} failed, {tally.spend}")


def _print_summary(screen: Screen, work: Batch[str], output: BatchOutput, tally: _Tally) -> None:
    if not tally.reasons:
        return
    endings = ", ".join(f"{count:,} {reason}" for reason, count in tally.reasons.most_common() if count)
    items = f"{tally.reasons.total():,} of {counted(len(work.tasks), 'item')}"
    screen.print(
        text(f'Batch "{work.id}": {items} ({endings}), for {tally.spend}. Results: {output.path}'), soft_wrap=True
    )
    if tally.first_failure:
        screen.print(text(f"The first to fail was {tally.first_failure}", "red"), soft_wrap=True)


def _print_question(screen: Screen, key: str, result: Result[Any], store: str) -> None:
    command = resume_command(result.run_id, store_flag(store), result.pending)
    screen.print(text(f'The first to wait was "{key}": {clip(result.pending[0].prompt, 400)}'), soft_wrap=True)
    screen.print(text(f"To answer it: {command}"), soft_wrap=True)
