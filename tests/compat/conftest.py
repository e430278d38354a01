import subprocess
import sys
import textwrap

import pytest

import folkmoot

# What the programs in these tests begin with.
PRELUDE = """
import asyncio, sys, threading
from pathlib import Path
from autogen import *

config = {"model": "gpt-4o-mini"}

def bot(name, **settings):
    return ConversableAgent(name, **{"llm_config": config, "human_input_mode": "NEVER", **settings})

def proxy(**settings):
    return UserProxyAgent("proxy", **{"human_input_mode": "NEVER", "code_execution_config": False, **settings})

def mark(text):
    with open("marks", "a") as file:
        print(text, file=file)
"""


class Program:
    """A classic program in a folder of its own, which runs as the run "job" unless told otherwise."""

    def __init__(self, folder, source):
        self.folder = folder
        self.store = folder / "runs.db"
        (folder / "program.py").write_text(PRELUDE + textwrap.dedent(source))

    def command(self, *flags, arguments=()):
        named = ["--store", self.store, "--run-id", "job"]
        return [sys.executable, "-m", "folkmoot.compat", *map(str, [*named, *flags]), "program.py", *arguments]

    def run(self, *flags, arguments=(), typed=""):
        command = self.command(*flags, arguments=arguments)
        return subprocess.run(command, cwd=self.folder, input=typed, capture_output=True, text=True, timeout=300)

    def kill_when(self, ready, *flags, typed=""):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
        with subprocess.Popen(self.command(*flags), cwd=self.folder, **pipes) as process:
            try:
                process.stdin.write(typed)
                process.stdin.close()
                ready()
            finally:
                process.kill()

    @property
    def marks(self):
        path = self.folder / "marks"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def result(self):
        return folkmoot.load("job", store=self.store)


@pytest.fixture
def classic_program(tmp_path):
    return lambda source: Program(tmp_path, source)


@pytest.fixture(autouse=True)
def _no_docker_engine(monkeypatch, tmp_path):
    """The machine's own engine is never asked."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine.sock")
    for name in ("AUTOGEN_USE_DOCKER", "DOCKER_TLS_VERIFY"):
        monkeypatch.delenv(name, raising=False)
