"""`resume` and `fork`: carrying on from a stored run, whose id is enough to find its team and task."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click

from folkmoot.budget import Budget, keyed, own_limits
from folkmoot.cli.budgets import edited
from folkmoot.cli.driving import finish
from folkmoot.cli.options import DEFAULT_STORE, RunFlags, json_option, model_option, run_flags, typed
from folkmoot.errors import ConfigError, ReplayMismatch, quoted
from folkmoot.events import RunStarted
from folkmoot.journal.log import Log
from folkmoot.messages import printable
from folkmoot.run.answers import check_answers
from folkmoot.run.forks import entries_to_copy, repeated_effects
from folkmoot.run.manage import fork_run, on_store, read_run
from folkmoot.store.base import Store
from folkmoot.teamfile import Team, file_of, load_team, moves, root_of, stored_team


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option(
    "--answer",
    "answers",
    metavar="[ID=]TEXT",
    multiple=True,
    help="Answer a pending question. If several wait, repeat it, with each one's id.",
)
@click.option("--team", metavar="TEAM", help="Use this team in place of the stored one, as after editing its file.")
@model_option
@run_flags(on_change="continue")
@json_option
def resume(
    run_id: str, answers: Sequence[str], team: str | None, model: str | None, flags: RunFlags, as_json: bool
) -> None:
    """Carry on a run that paused, failed or crashed. Nothing that it finished is paid for again.

    The team file was stored with the run, so the id is enough. A limit given here replaces the stored one, and counts
    what the run has already used.
    """
    log = on_store(flags.store, lambda opened: read_run(opened, run_id))
    started = _beginning(log, team)
    loaded = _team_for(started, team, model, flags.store, as_it_is_now=False)
    if not team and "file" in loaded.source:
        _mention_edits(loaded)
    given = check_answers(log, _answers(log, answers))
    options = flags.options(run_id, _edited_limits(started, loaded), answers=given, source=loaded.source)
    finish(loaded.job_to_resume(started), options, as_json=as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--at", metavar="TURN", type=int, help="Keep the turns up to this one. 0 keeps none.")
@click.option("--before", metavar="STEP", help="Keep what came before this step, as an error may advise, instead.")
@click.option("--run-id", "new_id", metavar="ID", help="Name the new run.")
@click.option("--team", metavar="TEAM", help="Use this team in place of the run's own file.")
@model_option
@run_flags(on_change="stop")
@json_option
def fork(
    run_id: str,
    at: int | None,
    before: str | None,
    new_id: str | None,
    team: str | None,
    model: str | None,
    flags: RunFlags,
    as_json: bool,
) -> None:
    """Copy a run up to a turn, and run the copy on from there, paying only for what follows.

    The team file is read as it is now. If an edit changes a turn that is kept, add --on-change continue. The copy has
    the same task and limits, and its spending starts at zero.
    """
    if (at is None) == (before is None):
        raise ConfigError("Say where to fork, with one of --at TURN and --before STEP.")
    log = on_store(flags.store, lambda opened: read_run(opened, run_id))
    started = _beginning(log, team)
    loaded = _team_for(started, team, model, flags.store, as_it_is_now=True)
    job = loaded.job_to_resume(started)
    changes = _edited_limits(started, loaded)
    own = Budget(**(started.budget or {}) | own_limits(changes))
    options = flags.options(None, [own, *keyed(changes)], source=loaded.source)
    effects = repeated_effects(log, entries_to_copy(log, at, before))
    options.run_id = copy = on_store(flags.store, lambda opened: fork_run(opened, run_id, at, new_id, before=before))
    if effects:
        _note(f"The fork may run these again: {effects}.")
    try:
        finish(job, options, as_json=as_json)
    except (ConfigError, ReplayMismatch) as error:
        if not on_store(flags.store, lambda opened: _delete_if_unused(opened, copy)):
            raise
        advice = str(error).replace(f"folkmoot fork {shlex.quote(copy)} ", f"folkmoot fork {shlex.quote(run_id)} ")
        raise ConfigError("No fork was made: " + advice.removeprefix(f'The run "{copy}" can\'t resume: ')) from None


async def _delete_if_unused(store: Store, run_id: str) -> bool:
    found = await store.find(run_id)
    return found is not None and found.status == "ready" and await store.delete(found)


def _beginning(log: Log, team: str | None) -> RunStarted:
    """How the run began. A script's run stores its task but not where its team is, so it needs `team`."""
    started = log.find(RunStarted, "")
    lacks_only_its_team = started and not started.source and {"task", "state"} & set(started.input or ())
    if not (started and lacks_only_its_team):
        return root_of(log)
    if team is None:
        raise ConfigError(
            f'The run "{log.info.id}" was started by a script. Say where "{started.name}" is defined, with '
            "--team file.py:name. Or run the script again with the same store and run_id."
        )
    return started


def _team_for(started: RunStarted, reference: str | None, model: str | None, store: str, *, as_it_is_now: bool) -> Team:
    """The team that `reference` names, or else the run's own: as it was stored, unless `as_it_is_now`."""
    source = started.source or {}
    if reference is None:
        source = _after_any_move(source, store)
        if as_it_is_now and Path(source["team"]).is_file():
            reference = source["team"]
    with redirect_stdout(sys.stderr):  # for whatever the team's Python files print
        if reference is not None:
            return load_team(reference, model or source.get("model"), default_model=source.get("default_model"))
        try:
            return stored_team(source, model)
        except ConfigError as error:
            if not moves.has_moved(source):
                raise
            raise ConfigError(
                f"{error} If the project has moved, run this in its new folder, or name the team with --team."
            ) from None


def _after_any_move(source: dict[str, Any], store: str) -> dict[str, Any]:
    """A project that has moved is looked for in the current folder, and then in that of its store."""
    projects = [Path.cwd()]
    if "://" not in store:
        folder = Path(store).expanduser().absolute().parent
        projects.append(folder.parent if folder.name == Path(DEFAULT_STORE).parent.name else folder)
    found = moves.relocated(source, projects)
    if found != source:
        _note(f"{moves.file_in(source)} is gone, so this run now uses {moves.file_in(found)}.")
    return found


def _note(text: str) -> None:
    click.echo(printable(f"Note: {text}"), err=True)


def _mention_edits(team: Team) -> None:
    path = team.source["team"]
    with suppress(ConfigError):
        if Path(path).is_file() and file_of(path).value != team.source["file"]:
            _note(f"{path} has changed. This run uses it as it was; to use it as it is, add --team and its path.")


def _edited_limits(started: RunStarted, team: Team) -> list[Budget]:
    """The file's limits that are new since the run. The others must not undo a flag that the run was given."""
    before = (started.source or {}).get("file", {}).get("budget", {})
    return edited(team.budgets, [Budget(**one) for one in (before if isinstance(before, list) else [before])])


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
        answers[question] = typed(rest)
    return answers
