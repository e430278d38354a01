"""Programs on the real frameworks, which `make test` installs in an environment of their own."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

import folkmoot
from tests.frameworks.provider import Provider
from tests.support.programs import running, wait_until

HERE = Path(__file__).parent
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "AZURE_TRACING_ENABLED": "false",
}


@pytest.fixture(scope="session")
def frameworks_python():
    """The interpreter that has the frameworks, and the environment in which it imports the source under test."""
    python = Path(sys.prefix, "frameworks/bin/python")
    if not python.exists():
        pytest.skip("The frameworks are not installed. To get them: make .venv/.frameworks")
    paths = [str(Path(folkmoot.__file__).parents[1]), os.environ["PYTHONPATH"]]
    return python, {**os.environ, **NO_TELEMETRY, "PYTHONPATH": os.pathsep.join(paths)}


@pytest.fixture(scope="session")
def zygote(frameworks_python):
    python, env = frameworks_python
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running([python, HERE / "zygote.py"], env=env, **pipes) as process:
        yield process


@pytest.fixture
def provider():
    with closing(Provider()) as server:
        yield server


class Done(NamedTuple):
    status: int
    stdout: str
    stderr: str


class Program:
    """A program in a folder of its own. Under `exec` it is the run "job"."""

    def __init__(self, zygote, provider, folder, source):
        self.zygote, self.provider, self.folder = zygote, provider, folder
        self.store = folder / "runs.db"
        self.write(source)

    def write(self, source):
        """`source` is code, or the name of a file in programs/."""
        text = (HERE / "programs" / source).read_text() if source.endswith(".py") else textwrap.dedent(source)
        (self.folder / "program.py").write_text(text)

    def alone(self, *arguments, **options):
        return self.start("python", "program.py", *arguments, **options)

    def exec(self, *flags, program=("program.py",), arguments=(), **options):
        named = ["--store", self.store, "--run-id", "job"]
        return self.start("folkmoot", "exec", *named, *flags, *program, *arguments, **options)

    def start(self, *argv, typed="", kill_when=lambda: False, kill_with=signal.SIGKILL, env=()):
        (self.folder / "stdin").write_text(typed)
        order = {"argv": [*map(str, argv)], "cwd": str(self.folder), "env": {**self.provider.env, **dict(env)}}
        print(json.dumps(order), file=self.zygote.stdin, flush=True)
        child = psutil.Process(int(self.zygote.stdout.readline()))
        try:
            wait_until(lambda: not child.is_running() or kill_when(), "the program")
            if child.is_running():
                child.send_signal(kill_with)
                wait_until(lambda: not child.is_running(), "the program to die")
        finally:
            with suppress(psutil.NoSuchProcess):
                child.kill()
            status = int(self.zygote.stdout.readline())
        return Done(status, *((self.folder / name).read_text() for name in ("stdout", "stderr")))

    @property
    def marks(self):
        """What its tools have written."""
        path = self.folder / "marks"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def result(self):
        return folkmoot.load("job", store=self.store)

    @property
    def stored(self):
        return b"".join(path.read_bytes() for path in self.folder.glob("runs.db*"))


@pytest.fixture
def program(zygote, provider, tmp_path):
    return lambda source: Program(zygote, provider, tmp_path, source)
