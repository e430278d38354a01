"""The `folkmoot` command. A command's module is imported only when it is called, so that `--help` is quick."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from typing import Any

import click

from folkmoot.errors import (
    BudgetExceeded,
    ConfigError,
    FolkmootError,
    InputNeeded,
    ReplayMismatch,
    RunLocked,
    StoreError,
)

ENDED, FAILED, BAD_INPUT, PAUSED, BLOCKED, INTERRUPTED = 0, 1, 2, 3, 4, 130

# Each command's module, and its line in the help.
_COMMANDS = {
    "run": ("running", "Run a team on a task."),
    "chat": ("chatting", "Talk to a team."),
    "batch": ("batching", "Run a team on every task of a file."),
    "resume": ("resuming", "Carry on a run that paused, failed or crashed."),
    "fork": ("resuming", "Branch a run at a turn, paying only for what follows."),
    "exec": ("..compat.command", "Run any framework's Python program under a budget and a journal."),
    "runs": ("history", "List stored runs."),
    "show": ("history", "Print or export a run's transcript and costs."),
    "cancel": ("history", "Stop a run that another process is running."),
    "spend": ("bills", "Add up what runs have cost, by day, agent, model or label."),
    "delete": ("upkeep", "Delete runs and all their text, by id, conversation or label."),
    "prune": ("history", "Delete old runs."),
    "migrate": ("upkeep", "Bring a store to this release's format."),
    "check": ("checking", "Validate a team and draw its transitions."),
    "schema": ("checking", "Print the JSON Schema of team files."),
    "compare": ("comparing", "Compare speaker policies, and a single agent, over tasks."),
    "serve": ("serve", "Serve the HTTP API and the viewer."),
    "host": ("cluster", "Start a Temporal server for development."),
    "worker": ("cluster", "Serve actors and teams from a Temporal server."),
    "status": ("status", "Show each actor type's workers, shards and backlog."),
}


def exit_code(error: FolkmootError) -> int:
    if isinstance(error, BudgetExceeded | InputNeeded):
        return PAUSED
    is_unusable_store = isinstance(error, StoreError) and not isinstance(error, RunLocked)
    if isinstance(error, ConfigError | ReplayMismatch) or (is_unusable_store and not hasattr(error, "result")):
        return BAD_INPUT
    return FAILED


def complain(problem: object, label: str = "Error") -> None:
    from folkmoot.messages import printable

    click.echo(
        f"{click.style(f'{label}:', fg='red' if label == 'Error' else 'yellow', bold=True)} {printable(str(problem))}",
        err=True,
    )


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            from folkmoot.errors import suggest

            ctx.fail(f'There is no command "{cmd_name}". {suggest(cmd_name, _COMMANDS)}')
        home = _COMMANDS[cmd_name][0]
        module = import_module(home if home.startswith(".") else f".{home}", __name__)
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FolkmootError as error:
            complain(error)
            ctx.exit(exit_code(error))
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group("folkmoot", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="folkmoot", message="folkmoot %(version)s")
def main() -> None:
    """Teams of LLM agents that keep to a budget, survive a crash and stop for a stated reason.

    Exit codes: 0 ended, 1 failed, 2 bad input, 3 paused and resumable, 4 blocked by a hook.
    """
    if click.get_current_context().invoked_subcommand == "exec":
        return  # the streams are the program's
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
