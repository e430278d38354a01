"""Where a classic program's code runs. Docker is a mock of the Engine API, written from its reference."""

import json
import os
import re
import socketserver
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import pytest

from folkmoot.compat.autogen import UserProxyAgent
from folkmoot.compat.autogen.coding import (
    CodeBlock,
    DockerCommandLineCodeExecutor,
    LocalCommandLineCodeExecutor,
    MarkdownCodeExtractor,
)
from tests.support.programs import find_program


class Engine(BaseHTTPRequestHandler):
    """It has no image until one is pulled, and runs each command in the folder that was bound."""

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
        state, path = self.server, re.sub(r"^/v[\d.]+/", "/", unquote(self.path))
        state.paths.append(path.partition("?name")[0])
        if path in ("/version", "/_ping"):
            return self.answer(200, {"ApiVersion": "1.47"} if path == "/version" else b"OK")
        if path.startswith("/images/create"):
            state.pulled = "unknown" not in path
            return self.answer(200 if state.pulled else 404, {"message": "pull access denied"})
        if path.startswith("/containers/create"):
            state.created = body
            return self.answer(201, {"Id": "box"}) if state.pulled else self.answer(404, {"message": "No such image"})
        if path == "/containers/box/json":
            return self.answer(200, {"Id": "box"})
        if path == "/containers/box/exec":
            state.command = [sys.executable if word == "python" else word for word in body["Cmd"]]
        folder = state.created and state.created["HostConfig"]["Binds"][0].partition(":")[0]
        if path == "/containers/box/kill":
            Path(folder, "killed").touch()
        if path == "/exec/job/start":
            self.answer(200, b"")
            time.sleep(0.2)  # as an engine does, and the docker package loses output that comes with the headers
            state.done = done = subprocess.run(state.command, cwd=folder, capture_output=True)
            streams = [(1, done.stdout), (2, done.stderr)]
            return self.wfile.write(b"".join(bytes([n, 0, 0, 0]) + len(out).to_bytes(4) + out for n, out in streams))
        return self.answer(200, {"ExitCode": state.done.returncode} if path == "/exec/job/json" else {"Id": "job"})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def engine(monkeypatch):
    with (
        TemporaryDirectory() as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/engine.sock", Engine) as server,
    ):
        server.paths, server.pulled, server.created = [], False, None
        monkeypatch.setenv("DOCKER_HOST", f"unix://{server.server_address}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def python(code):
    return [CodeBlock(language="python", code=code)]


def test_code_runs_in_one_container_that_is_stopped_afterwards(engine, tmp_path):
    with DockerCommandLineCodeExecutor(image="tools", work_dir=tmp_path) as executor:
        first = executor.execute_code_blocks(python("print('é' * 100_000)"))
        second = executor.execute_code_blocks(python("raise SystemExit('no')"))

    assert (first.exit_code, first.output, second.exit_code, second.output) == (0, "é" * 100_000 + "\n", 1, "no\n")
    assert engine.created["HostConfig"]["Binds"] == [f"{tmp_path.resolve()}:/workspace:rw"]
    assert "/images/create?tag=latest&fromImage=tools" in engine.paths
    assert (engine.paths.count("/containers/box/start"), engine.paths[-1]) == (1, "/containers/box/kill")


def test_a_proxy_uses_docker_by_default(engine, classic_program, scripted_server):
    scripted_server(["```python\nprint(6 * 7)\n```", "TERMINATE"])
    done = classic_program('proxy(code_execution_config={}).initiate_chat(bot("b"), message="Go.")').run()

    assert "exitcode: 0 (execution succeeded)\nCode output: \n42" in done.stdout
    assert (engine.created["Image"], engine.paths[-1]) == ("python:3-slim", "/containers/box/kill")
    assert "bubblewrap" not in done.stderr


def test_a_time_out_in_a_container_is_reported(engine, tmp_path):
    with DockerCommandLineCodeExecutor(timeout=1, work_dir=tmp_path) as executor:
        result = executor.execute_code_blocks(python("import time; time.sleep(60)"))

    assert (result.exit_code, result.output.strip()) == (124, "Timeout")


def test_an_image_that_cannot_be_pulled_is_an_error(engine, tmp_path):
    with pytest.raises(RuntimeError, match="pull access denied"):
        DockerCommandLineCodeExecutor("unknown", work_dir=tmp_path).execute_code_blocks(python("print(1)"))


def test_without_an_engine_code_runs_in_bubblewrap_with_a_notice(classic_program, scripted_server):
    find_program("bwrap")
    code = "import os\nopen('made', 'w')\nprint(os.path.exists('../program.py'), 'OPENAI_API_KEY' in os.environ)"
    scripted_server([f"```python\n{code}\n```", "TERMINATE"])
    program = classic_program('proxy(code_execution_config={"work_dir": "w"}).initiate_chat(bot("b"), message="Go.")')

    done = program.run()

    assert "Code output: \nFalse False" in done.stdout
    assert "bubblewrap sandbox" in done.stderr
    assert os.listdir(program.folder / "w") == ["made"]


def test_with_neither_the_program_stops_before_any_call(classic_program, scripted_server, monkeypatch, tmp_path):
    server = scripted_server()
    monkeypatch.setenv("PATH", str(tmp_path))

    done = classic_program('proxy(code_execution_config={}).initiate_chat(bot("b"), message="Go.")').run()

    assert (done.returncode, server.requests) == (1, [])
    assert "RuntimeError: Code is set to run in Docker" in done.stderr
    assert '"use_docker": False' in done.stderr


def test_a_failing_script_keeps_what_it_printed_first(tmp_path):
    user = UserProxyAgent(
        "u", human_input_mode="NEVER", code_execution_config={"use_docker": False, "work_dir": tmp_path}
    )

    reply = user.generate_reply([{"role": "user", "content": "```python\nprint('step 1')\n1 / 0\n```"}])

    assert reply.startswith("exitcode: 1 (execution failed)\nCode output: \nstep 1\nTraceback")


def test_the_local_executor_refuses_a_ruinous_command_before_running_anything(tmp_path):
    blocks = [CodeBlock(language="sh", code="touch ran"), CodeBlock(language="sh", code="rm -rf ./nothing")]

    with pytest.raises(ValueError, match="rm -rf"):
        LocalCommandLineCodeExecutor(work_dir=tmp_path).execute_code_blocks(blocks)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "text",
    ["Try this: ```python\nx = 1\n```", "```python\r\nx = 1\r\n```\r\n", "1. Run:\n   ```python\n   x = 1\n   ```"],
)
def test_a_block_is_found_however_it_is_laid_out(text):
    assert MarkdownCodeExtractor().extract_code_blocks(text) == python("x = 1")


def test_a_script_that_ignores_its_time_out_has_its_container_killed(engine, tmp_path, monkeypatch):
    monkeypatch.setattr("folkmoot.compat.autogen.coding._docker._GRACE", 0.5)
    code = "import os, signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
    code += "while not os.path.exists('killed'): time.sleep(0.05)"

    result = DockerCommandLineCodeExecutor(timeout=1, work_dir=tmp_path).execute_code_blocks(python(code))

    assert (result.exit_code, engine.paths[-1]) == (124, "/containers/box/kill")
