"""Where a saved script runs. The host is never a fallback: code runs there only when the program asked for that."""

from __future__ import annotations

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Protocol

from folkmoot.code.outcome import TIMED_OUT, Capture, Outcome
from folkmoot.code.sandbox import Sandbox
from folkmoot.compat.autogen.coding._docker import MAX_OUTPUT, Container, engine_answers
from folkmoot.errors import ConfigError
from folkmoot.loops import run_blocking


class Place(Protocol):
    def run(self, interpreter: str, script: str, timeout: float) -> Outcome:
        """Run a file of the work folder, from that folder."""

    def stop(self) -> None: ...


class Host:
    """This machine, with the program's environment. `programs` is searched first, and holds the `python` to use."""

    def __init__(self, folder: Path, programs: str | None = None) -> None:
        self._folder = folder
        self._programs = programs and os.path.abspath(programs)

    def run(self, interpreter: str, script: str, timeout: float) -> Outcome:
        return run_blocking(self._run(interpreter, script, timeout))

    async def _run(self, interpreter: str, script: str, timeout: float) -> Outcome:
        from folkmoot.code.process import run_process

        first = self._programs or os.path.dirname(sys.executable)
        env = {**os.environ, "PATH": first + os.pathsep + os.environ.get("PATH", os.defpath), "PYTHONUNBUFFERED": "1"}
        own = interpreter == "python" and not self._programs
        if not (program := sys.executable if own else shutil.which(interpreter, path=env["PATH"])):
            return Outcome(f"There is no {interpreter} on this machine.", 127)
        output = Capture(MAX_OUTPUT)
        try:
            async with asyncio.timeout(timeout):
                exit_code = await run_process([program, script], self._folder, env, sys.maxsize, output)
        except TimeoutError:
            return Outcome(output.text(), TIMED_OUT, timed_out=True)
        return Outcome(output.text(), exit_code)

    def stop(self) -> None:
        pass


class Isolated:
    """A Docker container where an engine answers, or else bubblewrap. With neither, making one is an error."""

    def __init__(self, folder: Path, container: Callable[[], Container]) -> None:
        self._folder = folder
        self._make_container = container
        self._container: Container | None = None
        if _bubblewrap_fault():
            self._choose()  # otherwise there is a place either way, and most agents never run code

    def run(self, interpreter: str, script: str, timeout: float) -> Outcome:
        if container := self._choose():
            return container.run(interpreter, script, timeout)
        _announce_bubblewrap()
        sandbox = Sandbox("bubblewrap", folder=self._folder, timeout=timeout, max_output=MAX_OUTPUT)
        return run_blocking(sandbox.run(shlex.join(["exec", interpreter, script]), "shell"))

    def stop(self) -> None:
        if self._container:
            self._container.stop()

    def _choose(self) -> Container | None:
        if self._container is None and engine_answers():
            self._container = self._make_container()
        if self._container is None and (fault := _bubblewrap_fault()):
            raise RuntimeError(
                f"Code is set to run in Docker, but no engine answers, and bubblewrap can't stand in ({fault}). Start "
                "Docker, install bubblewrap, or pass code_execution_config=False. To let a model's code run on this "
                'machine unconfined, set "use_docker": False or AUTOGEN_USE_DOCKER=false.'
            )
        return self._container


@cache
def _bubblewrap_fault() -> str | None:
    try:
        Sandbox("bubblewrap")
    except ConfigError as error:
        return str(error).partition(". ")[0]
    return None


@cache
def _announce_bubblewrap() -> None:
    print(
        "folkmoot: no Docker engine answers, so code runs in a bubblewrap sandbox. It has this Python's packages and "
        "no network.",
        file=sys.stderr,
    )
