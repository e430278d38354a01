"""What to type next when a stored run refuses to go on."""

from __future__ import annotations

import shlex
from typing import Any

from folkmoot.cli.options import store_flag
from folkmoot.cli.summary import resume_command
from folkmoot.errors import ConfigError, FolkmootError, ReplayMismatch, quoted
from folkmoot.run.manage import read_run
from folkmoot.run.options import Options
from folkmoot.store import open_store
from folkmoot.teamfile import root_of

_GO_ON = "--on-change continue"


async def with_next_steps(error: ConfigError | ReplayMismatch, options: Options) -> FolkmootError:
    """`error`, with commands that find this store and load the team that this one did."""
    store = str(options.store)
    try:
        async with open_store(store, create=False) as opened:
            log = await read_run(opened, options.run_id or "")
        stored = root_of(log).source or {}
    except FolkmootError:  # there is no such run to carry on
        return error

    given = options.source or {}
    team = f" --team {shlex.quote(given['team'])}" if _is_edited(given, stored) else ""
    model = f" --model {shlex.quote(given['model'])}" if given.get("model") not in (None, stored.get("model")) else ""
    flags = store_flag(store) + team + model

    message, pending = str(error), log.pending()
    only_the_setup_changed = _GO_ON in message
    if "folkmoot fork" in message:  # it ends with that command
        message += flags + (f" {_GO_ON}" if options.on_change == "continue" else "")
    if pending:
        message += f"\nThe run still waits for {quoted(question.about for question in pending)}."
    if only_the_setup_changed and log.info.status != "ready":  # a new fork is deleted, so it can't be resumed
        message += f"\nTo go on with the change: {resume_command(log.info.id, flags, pending)}"
    elif pending:
        message += f"\nOnce that is mended: {resume_command(log.info.id, store_flag(store), pending)}"
    return type(error)(message)


def _is_edited(given: dict[str, Any], stored: dict[str, Any]) -> bool:
    return any(given.get(key) not in (None, stored.get(key)) for key in ("team", "file"))
