"""Who holds a lease, and whether they are still there."""

from __future__ import annotations

import json
import os
import socket
import time

_PROCESS = os.urandom(4).hex()  # tells us from an earlier process with our pid, as in a restarted container


def this_process(attempt: int = 0) -> str:
    """What a lease that we take says of its owner."""
    return json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "process": _PROCESS, "attempt": attempt})


def is_ours(owner: str) -> bool:
    """Whether `owner` is this very process."""
    named = json.loads(owner)
    return bool(named["process"] == _PROCESS and named["pid"] == os.getpid())


def describe(owner: str) -> str:
    """`owner`, for an error message."""
    named = json.loads(owner)
    return "this process" if is_ours(owner) else f"process {named['pid']} on {named['host']}"


def is_live(owner: str, expires: float) -> bool:
    """Whether a lease still holds. A death on this machine is noticed at once, and one elsewhere when it expires."""
    if expires < time.time():
        return False
    named = json.loads(owner)
    if named["host"] != socket.gethostname():
        return True
    if named["pid"] == os.getpid():
        return is_ours(owner)
    import psutil

    try:
        return psutil.Process(named["pid"]).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)
