"""`run`, `resume` and `fork`."""

from __future__ import annotations

import asyncio
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click

from folkmoot.agent.conversational import Conversational
from folkmoot.cli.driving import drive
from folkmoot.cli.options import budget_from, json_option, limit_options, model_option, store_option
from folkmoot.errors import ConfigError, ReplayMismatch, RunFailed, quoted
from folkmoot.journal.log import Log
from folkmoot.messages import Image, encodable, printable
from folkmoot.run.answers import check_answers
from folkmoot.run.job import Job
from folkmoot.run.manage import fork_run, on_store, read_run
from folkmoot.run.options import Options
from folkmoot.store.base import Store
from folkmoot.teamfile import Team, file_of, load_team, root_of, stored_team
from folkmoot.teamfile.parsing import as_text, read_file, read_stream


@click.command()
@click.argument("team")
@click.argument("task", required=False)
@click.option("--task-file", metavar="FILE", help="Read the task from a text file.")
@click.option("--image", "images", metavar="FILE", multiple=True, help="Add an image to the task. May be repeated.")
@model_option
@store_option
@click.option("--run-id", metavar="ID", help="Name the run. Running the same id again resumes it.")
@limit_options
@json_option
def run(
    team: str,
    task: str | None,
    task_file: str | None,
    images: Sequence[str],
    model: str | None,
    store: str,
    run_id: str | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Run a team on a task.

    TEAM is a team file, or file.py:name for an Agent, Chat, Graph or @step function. TASK is text, or - to read
    standard input. Without it, the team file's task is used.

    The model is --model, else the team file's, else FOLKMOOT_MODEL, else local. A limit given here replaces the same
    limit in the team file's budget.
    """
    with redirect_stdout(sys.stderr):  # for whatever the team's Python files print
        loaded = load_team(team, model)
    if isinstance(loaded.runnable, Conversational) and task and task.endswith((".txt", ".md")) and os.path.isfile(task):
        raise ConfigError(f"{task} is a file. For its text, use --task-file. For its name, put it in a sentence.")
    job = loaded.job(_task(task, task_file), [Image.from_file(path) for path in images])
    budget = budget_from(limits, loaded.budget.limits())
    _finish(job, Options(budget, store, run_id, source=loaded.source), as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option(
    "--answer",
    "answers",
    metavar="[ID=]TEXT",
    multiple=True,
    help="Answer a pending question. If several wait, repeat it, with each one's id.",
)
@click.option("--team", metavar="TEAM", help="Use this team in place of the stored one, as after mending its file.")
@model_option
@store_option
@limit_options
@json_option
def resume(
    run_id: str, answers: Sequence[str], team: str | None, model: str | None, store: str, as_json: bool, **limits: Any
) -> None:
    """Carry on a run that paused, failed or crashed. Nothing that it finished is paid for again.

    The team file was stored with the run, so the id is enough. A limit given here replaces the stored one, and counts
    what the run has already used.
    """
    log = on_store(store, lambda opened: read_run(opened, run_id))
    started = root_of(log)
    loaded = _team_for(log, team, model)
    if not team and "file" in loaded.source:
        _mention_edits(loaded)
    given = check_answers(log, _answers(log, answers))
    budget = budget_from(limits, _edited_limits(log, loaded))
    _finish(loaded.job_to_resume(started), Options(budget, store, run_id, answers=given, source=loaded.source), as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--at", metavar="TURN", type=int, help="Keep the turns up to this one. 0 keeps none.")
@click.option("--before", metavar="STEP", help="Keep what came before this step, as an error may advise, instead.")
@click.option("--run-id", "new_id", metavar="ID", help="Name the new run.")
@click.option("--team", metavar="TEAM", help="Use this team in place of the run's own file.")
@model_option
@store_option
@limit_options
@json_option
def fork(
    run_id: str,
    at: int | None,
    before: str | None,
    new_id: str | None,
    team: str | None,
    model: str | None,
    store: str,
    as_json: bool,
    **limits: Any,
) -> None:
    """Copy a run up to a turn, and run the copy on from there, paying only for what follows.

    The team file is read as it is now, so an edit takes effect, provided that it changes none of the turns that are
    kept. The copy has the same task and limits, and its spending starts at zero.
    """
    if (at is None) == (before is None):
        raise ConfigError("Say where to fork, with one of --at TURN and --before STEP.")
    log = on_store(store, lambda opened: read_run(opened, run_id))
    started = root_of(log)
    path = (started.source or {})["team"]
    loaded = _team_for(log, team or (path if Path(path).is_file() else None), model)
    job = loaded.job_to_resume(started)
    budget = budget_from(limits, (started.budget or {}) | _edited_limits(log, loaded))
    copy = on_store(store, lambda opened: fork_run(opened, run_id, at, new_id, before=before))
    try:
        _finish(job, Options(budget, store, copy, source=loaded.source), as_json)
    except (ConfigError, ReplayMismatch) as error:
        if not on_store(store, lambda opened: _delete_if_unused(opened, copy)):
            raise
        advice = str(error).replace(f"folkmoot fork {shlex.quote(copy)} ", f"folkmoot fork {shlex.quote(run_id)} ")
        raise ConfigError("No fork was made: " + advice.removeprefix(f'The run "{copy}" can\'t resume: ')) from None


async def _delete_if_unused(store: Store, run_id: str) -> bool:
    found = await store.find(run_id)
    return found is not None and found.status == "ready" and await store.delete(found)


def _finish(job: Job, options: Options, as_json: bool) -> None:
    try:
        code = asyncio.run(drive(job, options, as_json=as_json))
    except SystemExit as error:  # its status would pass for one of ours
        raise RunFailed(f"The team's code called sys.exit({error.code!r}). Raise an exception instead.") from None
    sys.exit(code)


def _task(task: str | None, task_file: str | None) -> str | None:
    if task is not None and task_file is not None:
        raise ConfigError("Give the task once: as TASK or with --task-file.")
    if "-" in (task, task_file):
        return as_text(read_stream(sys.stdin.buffer, "standard input"), "standard input").strip()
    return task and _typed(task) if task_file is None else as_text(read_file(task_file), task_file).strip()


def _typed(argument: str) -> str:
    if encodable(argument) != argument:
        raise ConfigError("That text is not in the encoding of this shell's locale. Set LANG to match the terminal.")
    return argument


def _team_for(log: Log, reference: str | None, model: str | None) -> Team:
    source = root_of(log).source or {}
    with redirect_stdout(sys.stderr):
        if reference is None:
            return stored_team(log, model)
        return load_team(reference, model or source.get("model"), default_model=source.get("default_model"))


def _mention_edits(team: Team) -> None:
    path = team.source["team"]
    with suppress(ConfigError):
        if Path(path).is_file() and file_of(path).value != team.source["file"]:
            note = f"Note: {path} has changed. This run uses it as it was; to use it as it is, add --team and its path."
            click.echo(printable(note), err=True)


def _edited_limits(log: Log, team: Team) -> dict[str, float]:
    """The file's limits that are new since the run. The others must not undo a flag that the run was given."""
    before = (root_of(log).source or {}).get("file", {}).get("budget", {})
    return {name: limit for name, limit in team.budget.limits().items() if before.get(name) != limit}


def _answers(log: Log, given: Sequence[str]) -> dict[str, str]:
    waiting = [question.id for question in log.pending()]
    answers: dict[str, str] = {}
    for answer in given:
        question, _, rest = answer.partition("=")
        # An id that is mistyped or already answered must not become the text of another question's answer.
        if "=" not in answer or not (question in waiting or re.fullmatch(r"k?\d[\w.-]*\.[a-z_]+", question)):
            if not waiting:
                raise ConfigError(f'The run "{log.info.id}" is not waiting for an answer. Resume it without --answer.')
            if len(waiting) > 1:
                raise ConfigError(f"Several questions wait, so say which, as --answer ID=TEXT: {quoted(waiting)}.")
            question, rest = waiting[0], answer
        if question in answers:
            raise ConfigError(f'The question "{question}" was given two answers. Give one.')
        answers[question] = _typed(rest)
    return answers
