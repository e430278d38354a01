"""Loading a team: from a YAML file, from `file.py:name`, or from what a run stored of either.

A team file can name Python files and commands, so loading one is running code.
"""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from folkmoot.agent.conversational import Conversational
from folkmoot.budget import Budget, keyed, own_limits
from folkmoot.errors import ConfigError
from folkmoot.events import RunStarted
from folkmoot.graph import Graph
from folkmoot.graph.graph import sketch_of_state
from folkmoot.journal.log import Log
from folkmoot.journal.stored import load_message
from folkmoot.messages import Attachment
from folkmoot.run.job import Job
from folkmoot.run.runnable import Runnable
from folkmoot.run.steps import Step
from folkmoot.teamfile import document, schema
from folkmoot.teamfile.building import Builder
from folkmoot.teamfile.candidates import advice_for
from folkmoot.teamfile.moves import is_same_team
from folkmoot.teamfile.parsing import read_file
from folkmoot.teamfile.python import load_object, names_python, refuse_module_name
from folkmoot.teamfile.settings import Settings, refuse_secrets

__all__ = ["Team", "file_of", "is_same_team", "load_object", "load_team", "root_of", "stored_team"]


@dataclass(slots=True)
class Team:
    """`source` is what a run stores to load it again. `lacks` is what this machine needs to run it, such as a key."""

    runnable: Runnable[Any, Any] | Step[..., Any, Any]
    source: dict[str, Any]
    task: str | None = None
    budget: Budget = field(default_factory=Budget)
    lacks: Sequence[ConfigError] = ()
    keyed: Sequence[Budget] = ()  # those of its budgets that runs share. `budget` is each run's own

    @property
    def budgets(self) -> list[Budget]:
        """All that a run of it must keep."""
        return [self.budget, *self.keyed]

    @property
    def name(self) -> str:
        return self.runnable.name

    @property
    def label(self) -> str:
        """What people call it. Unlike its name, no run depends on it, so a file can be renamed and still resume."""
        is_unnamed_file = "file" in self.source and "name" not in self.source["file"]
        return Path(self.source["team"]).stem if is_unnamed_file else self.name

    @property
    def description(self) -> str:
        return getattr(self.runnable, "description", "")

    @property
    def task_hint(self) -> str:
        """What its task must be, if not any text."""
        if not isinstance(self.runnable, Graph):
            return ""
        return f'The task of the graph "{self.name}" is its first state, as JSON: {sketch_of_state(self.runnable)}.'

    def job(self, task: str | None = None, attachments: Sequence[Attachment] = ()) -> Job:
        task = self.task if task is None else task
        if isinstance(self.runnable, Conversational):
            if task is None and not attachments:
                raise ConfigError(
                    f'There is no task. Give "{self.label}" one, or write it under "task" in a team file.'
                )
            self.require_ready()
            return replace(self.runnable.job([task or "", *attachments]), label=self.label)
        if attachments:
            raise ConfigError(f'"{self.name}" takes no image or document. Only an agent or a chat does.')
        try:
            job = self.runnable.job(*self._arguments(task))
        except TypeError as error:
            raise ConfigError(f'"{self.name}" is given the task, if any, as its one argument: {error}.') from None
        job.input, job.title = (job.input or {}) | {"argument": task}, job.title or task or ""
        return job

    def _arguments(self, task: str | None) -> list[Any]:
        if not isinstance(self.runnable, Graph):
            return [] if task is None else [task]
        with suppress(ValueError, RecursionError):
            if isinstance(state := json.loads(task or "{}"), dict):
                return [state]
        raise ConfigError(self.task_hint)

    def job_to_resume(self, started: RunStarted) -> Job:
        given = started.input or {}
        if isinstance(self.runnable, Graph) and "state" in given and "argument" not in given:  # as a script gave it
            return self.runnable.job(given["state"])
        if not isinstance(self.runnable, Conversational) or "task" not in given:
            return self.job(given.get("argument"))
        self.require_ready()
        return self.runnable.job_from([*map(load_message, [*given["history"], given["task"]])], len(given["history"]))

    def require_ready(self) -> None:
        if self.lacks:
            raise self.lacks[0]


def load_team(reference: str, model: str | None = None, *, default_model: str | None = None) -> Team:
    """`model` replaces every model in a team file. `default_model` stands in for FOLKMOOT_MODEL."""
    if names_python(reference) or reference.endswith(".py"):
        return _from_python(reference, model)
    refuse_module_name(reference)
    place = file_of(reference)
    default_model = default_model or os.environ.get("FOLKMOOT_MODEL", "").strip() or "local"
    path = Path(reference).expanduser().absolute()
    return _from_file(place, {"team": str(path), "file": place.value, "model": model, "default_model": default_model})


def file_of(path: str) -> document.Place:
    """A team file's values, with nothing built from them yet."""
    place = document.read(read_file(path), path, schema.TEAM)
    refuse_secrets(place)
    return place


def root_of(log: Log) -> RunStarted:
    """How a run began, if it can be carried on from its id alone."""
    started = log.find(RunStarted, "")
    if not (started and started.source and "team" in started.source):
        if started and started.of == "comparison":
            raise ConfigError(f'"{log.info.id}" is a comparison. Give its compare command again, with that --run-id.')
        if started and started.of == "program":
            raise ConfigError(
                f'The run "{log.info.id}" is the program {started.name}, so only running that can carry it on. '
                f"Give the command that started it again, with --run-id {shlex.quote(log.info.id)} before the program."
            )
        raise ConfigError(
            f'The run "{log.info.id}" was started by a script, so only that script can carry it on. '
            "Run the script again with the same store and run_id."
        )
    return started


def stored_team(source: dict[str, Any], model: str | None = None) -> Team:
    """The team that a run's `source` describes. A team file is as it was then, whatever has become of it."""
    if "file" not in source:
        return _from_python(source["team"], model)
    return _from_file(document.Place(source["file"], source["team"]), source | ({"model": model} if model else {}))


def _from_python(reference: str, model: str | None) -> Team:
    if model:
        raise ConfigError(f"--model applies to team files. {reference} sets its own models, so change them there.")
    found = load_object(reference)
    file, _, name = reference.rpartition(":")
    if not isinstance(found, Runnable | Step):
        kind = type(found).__name__
        advice = f"Start an app with: uvicorn {Path(file).stem}:{name}" if kind == "FastAPI" else advice_for(file)
        raise ConfigError(f"{reference} is a {kind}, not an Agent, Chat, Graph or @step function. {advice}")
    return Team(found, {"team": f"{Path(file).expanduser().absolute()}:{name}"})


def _from_file(place: document.Place, source: dict[str, Any]) -> Team:
    path = Path(source["team"])
    settings = Settings(path.parent, dict(place["models"].items()) if "models" in place else {}, source["model"])
    default_model = document.Place(source["default_model"], "the default model")
    runnable = Builder(settings).team(place, place.value.get("name", "chat"), default_model)
    budgets = [_budget(one) for one in place["budget"].each()] if "budget" in place else []
    own = Budget(**own_limits(budgets))
    return Team(runnable, source, place.value.get("task"), own, settings.lacks, keyed(budgets))


def _budget(place: document.Place) -> Budget:
    with place.blamed():
        return Budget(**place.value)
