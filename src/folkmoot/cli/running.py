"""`run`: a team and a task, from the command line."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import click

from folkmoot.agent.conversational import Conversational
from folkmoot.cli.driving import finish
from folkmoot.cli.options import RunFlags, conversation_option, json_option, model_option, run_flags, typed
from folkmoot.documents import Document
from folkmoot.errors import ConfigError
from folkmoot.messages import Image
from folkmoot.teamfile import load_team
from folkmoot.teamfile.parsing import decode, read_file, read_stream


@click.command()
@click.argument("team")
@click.argument("task", required=False)
@click.option("--task-file", metavar="FILE", help="Read the task from a text file.")
@click.option("--image", "images", metavar="FILE", multiple=True, help="Add an image to the task. May be repeated.")
@click.option("--document", "documents", metavar="FILE", multiple=True, help="Add a PDF to the task. May be repeated.")
@model_option
@click.option("--run-id", metavar="ID", help="Name the run. Running the same id again resumes it.")
@conversation_option
@run_flags(on_change=None)
@json_option
def run(
    team: str,
    task: str | None,
    task_file: str | None,
    images: Sequence[str],
    documents: Sequence[str],
    model: str | None,
    run_id: str | None,
    conversation_id: str | None,
    flags: RunFlags,
    as_json: bool,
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
    job = loaded.job(_task(task, task_file), [*map(Image.from_file, images), *map(Document.from_file, documents)])
    finish(
        job,
        flags.options(run_id, loaded.budgets, source=loaded.source, conversation_id=conversation_id),
        as_json=as_json,
    )


def _task(task: str | None, task_file: str | None) -> str | None:
    if task is not None and task_file is not None:
        raise ConfigError("Give the task once: as TASK or with --task-file.")
    if "-" in (task, task_file):
        return decode(read_stream(sys.stdin.buffer, "standard input"), "standard input").strip()
    return task and typed(task) if task_file is None else decode(read_file(task_file), task_file).strip()
