"""Finding, starting and waiting for the programs that pip can't bring."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("FOLKMOOT_TOOLS", "/opt/folkmoot-tools"))  # where .ci/run puts conda-forge's programs

_CONDA = f"micromamba create -p {TOOLS} -c conda-forge 'llama.cpp=*=cpu*' temporalio-cli"
_HOW_TO_GET = {
    "bwrap": "apt-get install bubblewrap",
    "chromium": "apt-get install chromium",
    "curl": "apt-get install curl",
    "git": "apt-get install git",
    "initdb": "apt-get install postgresql",
    "llama-server": _CONDA,
    "pg_ctl": "apt-get install postgresql",
    "pgbouncer": "apt-get install pgbouncer",
    "postgres": "apt-get install postgresql",
    "temporal": _CONDA,
}


def find_program(name, how_to_get=None):
    """The program's full path. Without it the test is skipped, which in CI is a failure."""
    debian_postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*os.get_exec_path(), TOOLS / "bin", "/usr/sbin", *debian_postgres]
    if path := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return path
    pytest.skip(f"{name} is not installed. To get it: {how_to_get or _HOW_TO_GET[name]}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what="the condition", seconds=120):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Waited {seconds} s for {what}.")
        time.sleep(0.05)
    return value


@contextmanager
def running(command, **options):
    """A `Popen` that is killed when the block ends."""
    with subprocess.Popen([str(part) for part in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()
