"""Running scripts in one Docker container, which lasts so that installs do."""

from __future__ import annotations

import atexit
import threading
import uuid
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from folkmoot.code.outcome import TIMED_OUT, Capture, Outcome

if TYPE_CHECKING:
    from docker.models.containers import Container as Started

MAX_OUTPUT = 1_000_000
DEFAULT_IMAGE = "python:3-slim"
_WORK = "/workspace"
_GRACE = 10  # seconds that the engine has to answer, beyond a script's own time limit


def engine_answers() -> bool:
    """Whether there is an engine where the `docker` command would look for one."""
    import docker

    with suppress(docker.errors.DockerException, OSError), closing(docker.from_env(timeout=_GRACE)) as engine:
        return bool(engine.ping())
    return False


class Container:
    """It starts at the first script, with `folder` (a path as the engine sees it) as its work folder."""

    def __init__(
        self,
        folder: Path,
        image: str = DEFAULT_IMAGE,
        name: str | None = None,
        auto_remove: bool = True,
        stop_at_exit: bool = True,
    ) -> None:
        self._folder, self._image, self._name, self._auto_remove = folder, image, name, auto_remove
        self._started: Started | None = None
        if stop_at_exit:
            atexit.register(self.stop)

    def run(self, interpreter: str, script: str, timeout: float) -> Outcome:
        """Run a file of the work folder."""
        started = self._started = self._started or self._start()
        assert started.client
        api, output = started.client.api, Capture(MAX_OUTPUT)
        job = api.exec_create(started.id, ["timeout", f"{timeout:g}", interpreter, script])["Id"]
        overdue = threading.Timer(timeout + _GRACE, self.stop)  # for a script that ignores the signal
        overdue.start()
        try:
            for chunk in api.exec_start(job, stream=True):
                output.add(chunk)
        finally:
            overdue.cancel()
        exit_code = api.exec_inspect(job)["ExitCode"] if self._started else TIMED_OUT
        return Outcome(output.text(), exit_code, timed_out=exit_code == TIMED_OUT)

    def stop(self) -> None:
        """Kill the container, if it has started. The next script starts another."""
        started, self._started = self._started, None
        if started:
            with suppress(OSError):  # it, or the engine, is gone already
                started.kill()

    def _start(self) -> Started:
        import docker

        try:
            return docker.from_env().containers.run(
                self._image,
                name=self._name or f"folkmoot-{uuid.uuid4().hex[:12]}",
                entrypoint="/bin/sh",
                tty=True,  # the shell waits on its terminal, which keeps the container up
                stdin_open=True,
                detach=True,
                auto_remove=self._auto_remove,
                working_dir=_WORK,
                environment={"PYTHONUNBUFFERED": "1"},
                volumes={str(self._folder): {"bind": _WORK, "mode": "rw"}},
            )
        except docker.errors.DockerException as error:
            raise RuntimeError(f"Docker can't start a container of {self._image}: {error}") from error
