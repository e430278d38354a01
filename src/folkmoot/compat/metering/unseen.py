"""Noticing the calls that a program makes past us, which no budget holds."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from folkmoot.compat import program
from folkmoot.compat.metering.apis import Unknown, find_api
from folkmoot.compat.metering.calls import settings
from folkmoot.gates.call import is_gated

_NOT_COVERED = "outside the budget and the journal"
_BEDROCK = ("/converse", "/converse-stream", "/invoke", "/invoke-with-response-stream")


def watch(tell: Callable[[str], None]) -> None:
    """Give `tell` a warning, once, for each way in which this process is seen to get round the gate."""
    warn = cache(lambda text: tell(f"warning: {text}"))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "http.client.send" and not is_gated.get():
            if path := _paid_path(arguments[1]):
                warn(f"a request to {path} went through an HTTP client that we can't see, so it is {_NOT_COVERED}.")
        elif _starts_python(event, arguments) and not _is_in_a_tool():
            warn(f"the program started another Python process. Any model call made there is {_NOT_COVERED}.")

    settings.on_stray = lambda: warn(f"a child process called a model, {_NOT_COVERED}.")
    sys.addaudithook(audit)


def _paid_path(data: object) -> str | None:
    """`urllib`, `urllib3` and `boto3` all write their requests through `http.client`."""
    if not (isinstance(data, bytes) and data.startswith(b"POST ")):
        return None
    path = data[5:2000].split(b" ")[0].partition(b"?")[0].decode(errors="replace")
    found = find_api(path)
    is_bedrock = path.startswith("/model/") and path.endswith(_BEDROCK)
    return path if is_bedrock or (found and not isinstance(found[0], Unknown)) else None


def _starts_python(event: str, arguments: tuple[Any, ...]) -> bool:
    if event == "import":  # multiprocessing raises no event of its own, unless it forks
        return str(arguments[0]).startswith(("multiprocessing.popen_spawn", "multiprocessing.popen_forkserver"))
    return event == "subprocess.Popen" and os.path.basename(os.fsdecode(arguments[0] or "")).startswith("python")


def _is_in_a_tool() -> bool:
    """A code executor starts Python for every block, and that is no news."""
    scope = program.current_scope()
    return bool(scope and scope.step)
