"""`folkmoot exec`: any Python program, on its own packages, as one run."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from folkmoot.cli.options import RunFlags, run_flags

if TYPE_CHECKING:
    from folkmoot.usage import Usage

GRACE_SECONDS = 10  # for which a program may go on asking, once its run has stopped


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as for python -m.")
@run_flags(on_change="stop")
@click.option("--run-id", metavar="ID", help="Names the run. The same id again carries on where it stopped.")
@click.option("--rerun-tools", is_flag=True, help="Resume although tools that aren't journaled will run again.")
@click.option("--answer", metavar="TEXT", help='For a tool that a crash cut off: "retry", or what it did.')
def exec(
    program: str,
    arguments: tuple[str, ...],
    is_module: bool,
    run_id: str | None,
    rerun_tools: bool,
    answer: str | None,
    flags: RunFlags,
) -> None:
    """Run a Python script, module or notebook under a budget and a journal, whichever framework it uses.

    ARGUMENTS go to the program, so put every option before it. Here --on-change is about a resumed program that asks
    something new in place of what was recorded.
    """
    from folkmoot.compat import launcher, scripts
    from folkmoot.compat.metering import meter, unseen
    from folkmoot.compat.metering.calls import settings
    from folkmoot.values import fingerprint

    options = flags.options(run_id, None, ask=launcher.asker(answer))
    meter()
    main = (scripts.load_module if is_module else scripts.load_file)(program, [*arguments])
    launcher.point_out_late_flags(program, [*arguments])
    running = launcher.Launcher(Path(program).name, fingerprint("exec", arguments), options)
    settings.may_rerun_tools = rerun_tools
    settings.on_refusal = _after_a_grace(running.cut_short)
    unseen.watch(launcher.tell)

    def say_if_unseen(usage: Usage) -> None:
        if not usage.requests:
            launcher.tell("warning: no model call was seen. docs/frameworks.md lists the SDKs that are covered.")

    click.get_current_context().exit(running.run(main, say_if_unseen))


def _after_a_grace(end: Callable[[], None]) -> Callable[[], None]:
    """Hears of refusals, and calls `end` if they go on: a program that retries every error would never stop."""
    first: float | None = None

    def on_refusal() -> None:
        nonlocal first
        first = first or time.monotonic()
        if time.monotonic() - first > GRACE_SECONDS:
            first = float("inf")  # so that it is called once
            end()

    return on_refusal
