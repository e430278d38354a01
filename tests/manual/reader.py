"""Follows a page from top to bottom, as its reader would. docs/contributing.md has the rules for writing one."""

import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.manual.pages import blocks
from tests.support.programs import find_program, free_port, running, wait_until

RUNNABLE = {"python", "yaml", "sh", "console"}
_SERVERS = {"folkmoot serve": "8765", "uvicorn": "8000"}  # each with the port that it takes by default
_ADDRESS = re.compile(r"(?:localhost|127\.0\.0\.1):(\d+)")

# Blocks may use `await` at the top level, as in a notebook. Each is compiled alone, so that `asyncio.run` works too.
_SCRIPT = """
import ast, asyncio
for _block in {blocks!r}:
    if _awaitable := eval(compile(_block, {page!r}, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
        asyncio.run(_awaitable)
"""


def commands(block):
    """Each command of a shell block, with the output that the page shows for it, or None."""
    code = block.code.replace("\\\n", "")
    if block.language == "sh":
        return [(line, None) for line in code.splitlines() if line.strip() and not line.startswith("#")]
    before, *parts = re.split(r"^\$ ", code, flags=re.MULTILINE)
    assert not before, f"The console block at line {block.line} must open with a command."
    return [(command, shown.strip() or None) for command, _, shown in (part.partition("\n") for part in parts)]


def matches(shown, printed):
    """Whether the page shows what was printed. `...` stands for anything, and blanks that end a line don't count."""
    printed = "\n".join(line.rstrip() for line in printed.strip().splitlines())
    return re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed, re.DOTALL) is not None


class Reader(ExitStack):
    """Works in `folder`, with `shims` first on the PATH. Leaving it stops the servers that the page started."""

    def __init__(self, folder, shims):
        super().__init__()
        self.folder = folder
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self._server_env = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        self._env = {**self._server_env, "PATH": os.pathsep.join([str(shims), path])}
        self._ports = {}  # from the page's to the one that is really used

    def follow(self, page):
        examples = [block for block in blocks(page) if not block.is_marked]
        script = [block for block in examples if block.language == "python" and not block.file]
        for block in examples:
            where = f"{page.name}, line {block.line}"
            if block.file:
                (self.folder / block.file).write_text(self._readdressed(block.code), "utf-8")
            elif block.language in ("sh", "console"):
                for command, shown in commands(block):
                    self.type(command, shown, where)
            elif block.language == "yaml":
                (self.folder / "block.yaml").write_text(block.code, "utf-8")
                self.type("folkmoot run block.yaml Go. --model openai:gpt-6-luna", None, where)
            elif script and block is script[-1]:
                code = [self._readdressed(one.in_place) for one in script]
                (self.folder / "page.py").write_text(_SCRIPT.format(blocks=code, page=str(page)), "utf-8")
                self.type("python page.py", None, page.name)
        for block in blocks(page, "yaml"):
            if block.not_run:
                (self.folder / "block.yaml").write_text(block.code, "utf-8")
                self.type("folkmoot check block.yaml", None, f"{page.name}, line {block.line}")

    def type(self, command, shown, where):
        server = next((name for name in _SERVERS if command.startswith(name)), None)
        if server:
            printed = self._serve(command, _SERVERS[server], shown)
        else:
            printed = self._run(command, where, check=shown is None)
        assert shown is None or matches(shown, printed), f"{where}: `{command}` printed:\n{printed}"

    def _run(self, command, where, check):
        if command.startswith("curl"):
            find_program("curl")
            assert set(_ADDRESS.findall(command)) & set(self._ports), f"{where}: the page has started no such server."
            command = command.replace("curl", "curl --fail-with-body" if check else "curl", 1)
        shell = ["bash", "-o", "pipefail", "-c", self._readdressed(command)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(shell, cwd=self.folder, env=self._env, text=True, timeout=240, **streams)
        promised = re.search(r"#.*exits with (\d+)", command)
        if check or promised:
            wanted = int(promised[1]) if promised else 0
            assert done.returncode == wanted, f"{where}: `{command}` exited with {done.returncode}:\n{done.stdout}"
        return self._as_on_the_page(done.stdout)

    def _serve(self, command, usual_port, shown):
        port = self._ports[usual_port] = str(free_port())
        log = self.folder / f"{port}.log"
        words = [*shlex.split(command, comments=True), "--port", port]
        output = self.enter_context(log.open("wb"))
        server = self.enter_context(running(words, cwd=self.folder, env=self._server_env, stdout=output, stderr=output))

        def is_up():
            assert server.poll() is None, log.read_text()
            with socket.socket() as probe:
                listens = probe.connect_ex(("127.0.0.1", int(port))) == 0
            return listens and (shown is None or shown.splitlines()[-1].strip(".") in log.read_text())

        wait_until(is_up, command)
        return self._as_on_the_page(log.read_text())

    def _readdressed(self, text):
        return _ADDRESS.sub(lambda found: found[0].replace(found[1], self._ports.get(found[1], found[1])), text)

    def _as_on_the_page(self, text):
        for usual, real in self._ports.items():
            text = text.replace(f":{real}", f":{usual}")
        return text
