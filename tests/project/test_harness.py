"""The suite's own rules hold, and its scripted server speaks to the real SDK."""

import datetime
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Literal

import openai
import pytest
from pydantic import BaseModel, Field

from tests.support.server import Call, Failure

ROOT = Path(__file__).parents[2]
HELLO = {"model": "any", "messages": [{"role": "user", "content": "Hello."}]}


def run_suite(folder, source, **env):
    """Run `source` as a test run of its own, to which this process is a stranger."""
    shutil.copy(ROOT / "tests/conftest.py", folder)
    (folder / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"]
    env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **env}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout


def test_a_server_that_the_tests_did_not_start_is_out_of_reach_even_for_a_subprocess(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        connect = f"import socket; socket.create_connection({stranger.getsockname()})"
        output = run_suite(
            tmp_path,
            f"""
import contextlib, os, socket, subprocess, sys

def test_swallowed():
    with contextlib.suppress(OSError):
        exec({connect!r})

def test_subprocess():
    subprocess.run([sys.executable, "-c", {connect!r}])

def test_own_server_and_no_keys():
    assert "OPENAI_API_KEY" not in os.environ
    with socket.create_server(("127.0.0.1", 0)) as own:
        subprocess.run([sys.executable, "-c", f"import socket; socket.create_connection({{own.getsockname()}})"])
""",
            OPENAI_API_KEY="made-up",
        )
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()
    assert "3 passed, 2 errors" in output
    assert "ERROR test_it.py::test_swallowed" in output
    assert "ERROR test_it.py::test_subprocess" in output


@pytest.mark.parametrize(("ci", "outcome"), [("", "2 skipped"), ("true", "1 failed, 1 error")])
def test_a_missing_program_skips_with_advice_but_fails_in_ci(tmp_path, ci, outcome):
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('no_such_module')")
    source = "from tests.support.programs import *\ndef test_it(): find_program('no-such-program', 'write it')"
    output = run_suite(tmp_path, source, CI=ci)
    assert outcome in output
    assert ("To get it: write it" if ci else "To get it: write it\n     1 in test_it.py\n") in output


def test_the_scripted_server_follows_its_script_and_honours_the_cap(scripted_server):
    server = scripted_server(["A reply of some length.", Call("add", {"a": 1}), Failure(429)])
    with openai.OpenAI(max_retries=0) as client:
        create = client.chat.completions.create
        *chunks, last = create(**HELLO, max_tokens=2, stream=True, stream_options={"include_usage": True})
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "A reply "
        assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("length", 2)
        assert create(**HELLO).choices[0].message.tool_calls[0].function.arguments == '{"a": 1}'
        with pytest.raises(openai.RateLimitError):
            create(**HELLO)
        with pytest.raises(openai.BadRequestError, match="past the end"):
            create(**HELLO)
    assert len(server.requests) == 4


def test_a_hung_request_uses_up_no_reply(scripted_server):
    server = scripted_server(["First."], hang_on=1)
    with openai.OpenAI(max_retries=0) as client:

        def hang():
            with pytest.raises(openai.APITimeoutError):
                client.chat.completions.create(**HELLO, timeout=1)

        (thread := threading.Thread(target=hang)).start()
        server.wait_for_hang()
        assert client.chat.completions.create(**HELLO).choices[0].message.content == "First."
        thread.join()


def test_the_scripted_server_fills_in_a_schema(scripted_server):
    class Node(BaseModel):
        kind: Literal["leaf", "branch"]
        day: datetime.date
        share: float = Field(gt=0, lt=1)
        depth: int = Field(ge=3)
        tags: list[str] = Field(min_length=2)
        parent: "Node | None"

    scripted_server()
    with openai.OpenAI() as client:
        assert client.chat.completions.parse(**HELLO, response_format=Node).choices[0].message.parsed.depth == 3
