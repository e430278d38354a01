import json
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from folkmoot.cli import main
from tests.support.postgres import postgres as postgres, postgres_url as postgres_url

PAIR = """\
model: openai:gpt-6-luna
task: Write a motto.
agents:
  - name: writer
    instructions: Write.
  - name: critic
    instructions: Criticise.
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # restores sys.path, which loading a Python file extends
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write():
    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return name

    return write


@pytest.fixture
def pair(write):
    """Writes team.yaml, with a writer, a critic and these further lines."""
    return lambda more="max_turns: 4\n": write("team.yaml", PAIR + more)


@pytest.fixture
def cli():
    """Runs a command in this process and checks its exit code. Any traceback fails the test."""

    def cli(*arguments, code=0, **options):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
        assert done.exit_code == code, done.output
        return done

    return cli


@pytest.fixture
def result_of(cli):
    return lambda *arguments, **options: json.loads(cli(*arguments, "--json", **options).stdout)
