"""`runs`, `show`, `cancel` and `prune`: stored runs, which need none of their team's code."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from folkmoot.cli.filters import label_option, read_age, since_option
from folkmoot.cli.options import DEFAULT_STORE, json_option, shown_store, store_option
from folkmoot.cli.screen import Screen, dollars, one_line, print_json, table, text
from folkmoot.cli.summary import STATUS_STYLES, print_next_step, print_summary
from folkmoot.cli.transcript import Transcript
from folkmoot.errors import ConfigError, counted
from folkmoot.events import RunStarted
from folkmoot.journal.log import Log
from folkmoot.messages import printable
from folkmoot.run.labels import check_labels
from folkmoot.run.manage import cancel_run, find_run, on_store, prune_runs, read_run
from folkmoot.run.reports import STATUSES, Since, summaries, timestamp
from folkmoot.store import RunFilter

_FORMATS = {".md": "markdown", ".markdown": "markdown", ".json": "json", ".html": "html", ".htm": "html"}


@click.command()
@click.argument("search", default="")
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", default=20, help="List at most N. Default: 20.")
@label_option("List only runs with this label.")
@click.option(
    "--status",
    type=click.Choice(STATUSES, case_sensitive=False),
    metavar="STATUS",
    help="List only runs with this status, such as waiting.",
)
@since_option("List only runs that began since then")
@store_option
@json_option
def runs(
    search: str, limit: int, labels: dict[str, str], status: str | None, since: Since | None, store: str, as_json: bool
) -> None:
    """List stored runs, newest first. SEARCH keeps those with all of its words in their id, name, status or task."""
    check_labels(labels)
    where = RunFilter(search=search, labels=labels, started_since=None if since is None else timestamp(since))
    is_unused = store == DEFAULT_STORE and not Path(store).exists()
    found = [] if is_unused else on_store(store, lambda opened: summaries(opened, where, status=status, limit=limit))
    if as_json:
        print_json([asdict(run) for run in found])
        return
    screen = Screen()
    if not found:
        screen.print(text(f"No runs {'match ' if status or where != RunFilter() else ''}in {shown_store(store)}."))
        return
    listing = table("run", "status", "started", "calls", "tokens", "cost", numbers=3)
    rows = [
        (
            text(run.id, "bold"),
            text(run.status, STATUS_STYLES.get(run.status, "yellow")),
            text(f"{datetime.fromtimestamp(run.created):%Y-%m-%d %H:%M}"),
            *map(text, (f"{run.requests:,}", f"{run.tokens:,}", dollars(run.usd))),
        )
        for run in found
    ]
    taken = sum(
        max(len(str(column.header)), *(row[n].cell_len for row in rows)) + 2 for n, column in enumerate(listing.columns)
    )
    listing.add_column("task", no_wrap=True, max_width=max(screen.width - taken, 8))
    for run, row in zip(found, rows, strict=True):
        listing.add_row(*row, text(one_line(run.task or run.name)))
    screen.print_block(listing)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "json", "html"], case_sensitive=False),
    help="Export it. HTML is one page that needs no network.",
)
@click.option("--output", "-o", metavar="FILE", help="Export it to a file, in the format that the name implies.")
@store_option
@json_option
def show(run_id: str, form: str | None, output: str | None, store: str, as_json: bool) -> None:
    """Print a run's transcript and costs, or export it. As JSON, it is the result that run --json prints."""
    log = on_store(store, lambda opened: read_run(opened, run_id))
    if as_json or form or output:
        _export(log, "json" if as_json else form, output)
    else:
        _print_run(log, store)


def _print_run(log: Log, store: str) -> None:
    screen, result = Screen(), log.result()
    transcript = Transcript(screen)
    for event in log.events:
        transcript(event)
    print_summary(transcript, result, None if log.ended else log.info.status)
    if log.ended and log.ended.reason in ("failed", "budget"):
        screen.print(text(f"\n{log.ended.error}"))
    if (started := log.find(RunStarted, "")) and started.source and log.info.status != "running":
        print_next_step(screen, result, store, log)
    else:
        for question in result.pending:
            screen.print(text(f"\nWaiting for {question.about} [{question.id}]: {question.prompt}"))


def _export(log: Log, form: str | None, output: str | None) -> None:
    from folkmoot.views import as_html, as_markdown

    if not (form := form or _FORMATS.get(Path(output or "").suffix.lower())):
        raise ConfigError(f"The name {output} implies no format. End it in .md, .json or .html, or give --format.")
    if form == "json":
        exported = json.dumps(log.result().to_dict(), indent=2) + "\n"
    else:
        exported = as_html(log) if form == "html" else as_markdown(log)
    if output is None:
        click.echo(printable(exported) if sys.stdout.isatty() else exported.encode(), nl=False)
        return
    try:
        Path(output).expanduser().write_bytes(exported.encode())
    except OSError as error:
        raise ConfigError(f"Can't write {output}: {error.strerror}.") from None


@click.command()
@click.argument("run_id", metavar="RUN")
@store_option
def cancel(run_id: str, store: str) -> None:
    """Stop a run, which takes about a second. If it waits for a person, withdraw its questions. It can be resumed."""
    was_waiting = on_store(store, lambda opened: find_run(opened, run_id)).status == "waiting"
    if on_store(store, lambda opened: cancel_run(opened, run_id)):
        click.echo(f'Asked the run "{run_id}" to stop.')
    elif was_waiting:
        click.echo(f'The run "{run_id}" is cancelled, and its questions are withdrawn.')
    else:
        click.echo(f'The run "{run_id}" is not running.')


@click.command()
@click.option("--older-than", metavar="AGE", required=True, help="A number and s, m, h, d or w, as in 30d.")
@click.option("--unfinished", is_flag=True, help="Also delete runs that could still be resumed.")
@store_option
def prune(older_than: str, unfinished: bool, store: str) -> None:
    """Delete runs that ended at least AGE ago. A run that is running is never deleted."""
    age = read_age(older_than)
    if age is None:
        raise ConfigError(f'"{older_than}" is not an age. Write a number and s, m, h, d or w, as in 30d.')
    pruned = on_store(store, lambda opened: prune_runs(opened, age, unfinished=unfinished))
    click.echo(f"Deleted {counted(len(pruned), 'run')}.")
