"""The few calls of Docker's Engine API that run scripts in one container, which lasts so that installs do."""

from __future__ import annotations

import atexit
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from folkmoot.code.outcome import TIMED_OUT, Capture, Outcome

if TYPE_CHECKING:
    from httpx2 import Client, Response

MAX_OUTPUT = 1_000_000
DEFAULT_IMAGE = "python:3-slim"
_WORK = "/workspace"
_GRACE = 10  # seconds that the engine has to answer, beyond a script's own time limit


@contextmanager
def _engine() -> Iterator[Client]:
    import httpx2

    host = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    scheme, _, address = host.partition("://")
    if scheme not in ("unix", "tcp", "http") or os.environ.get("DOCKER_TLS_VERIFY"):
        raise RuntimeError("folkmoot.compat reaches Docker at a unix:// or plain tcp:// DOCKER_HOST only.")
    transport = httpx2.HTTPTransport(uds=address if scheme == "unix" else None)
    url = "http://docker" if scheme == "unix" else f"http://{address}"
    try:
        with httpx2.Client(transport=transport, base_url=url, timeout=60, trust_env=False) as client:
            yield client
    except httpx2.TransportError as error:
        raise ConnectionError(f"The Docker engine at {host} did not answer: {error}") from error


def engine_answers() -> bool:
    with suppress(ConnectionError), _engine() as engine:
        return engine.get("/_ping", timeout=_GRACE).is_success
    return False


def _checked(response: Response) -> Response:
    if response.is_error:
        response.read()
        raise RuntimeError(f"Docker refused {response.url.path}: {response.text.strip()}")
    return response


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
        self._name = name
        self._image = image
        self._settings = {
            "Image": image,
            "Entrypoint": ["/bin/sh"],
            "Tty": True,  # the shell waits on its terminal, which keeps the container up
            "OpenStdin": True,
            "WorkingDir": _WORK,
            "Env": ["PYTHONUNBUFFERED=1"],
            "HostConfig": {"Binds": [f"{folder}:{_WORK}:rw"], "AutoRemove": auto_remove},
        }
        self._id: str | None = None
        if stop_at_exit:
            atexit.register(self.stop)

    def run(self, interpreter: str, script: str, timeout: float) -> Outcome:
        import httpx2

        output = Capture(MAX_OUTPUT)
        command = {"Cmd": ["timeout", f"{timeout:g}", interpreter, script], "AttachStdout": True, "AttachStderr": True}
        with _engine() as engine:
            self._id = self._id or self._start(engine)
            job = _checked(engine.post(f"/containers/{self._id}/exec", json=command)).json()["Id"]
            try:
                with engine.stream("POST", f"/exec/{job}/start", json={}, timeout=timeout + _GRACE) as response:
                    _unframe(_checked(response).iter_bytes(), output)
            except httpx2.ReadTimeout:  # the script ignored the signal
                self.stop()
                return Outcome(output.text(), TIMED_OUT, timed_out=True)
            exit_code = _checked(engine.get(f"/exec/{job}/json")).json()["ExitCode"]
        return Outcome(output.text(), exit_code, timed_out=exit_code == TIMED_OUT)

    def stop(self) -> None:
        if self._id:
            with suppress(ConnectionError), _engine() as engine:
                engine.post(f"/containers/{self._id}/kill")
            self._id = None

    def _start(self, engine: Client) -> str:
        create: dict[str, Any] = {
            "params": {"name": self._name or f"folkmoot-{uuid.uuid4().hex[:12]}"},
            "json": self._settings,
        }
        response = engine.post("/containers/create", **create)
        if response.status_code == 404:
            tagged = ":" in self._image.rpartition("/")[2]  # with no tag, the engine would pull them all
            image = self._image if tagged else f"{self._image}:latest"
            _checked(engine.post("/images/create", params={"fromImage": image}, timeout=600))
            response = engine.post("/containers/create", **create)
        container: str = _checked(response).json()["Id"]
        _checked(engine.post(f"/containers/{container}/start"))
        return container


def _unframe(chunks: Iterable[bytes], output: Capture) -> None:
    """Output comes in frames, each after eight bytes whose last four are its length."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= 8 and len(buffer) >= (end := 8 + int.from_bytes(buffer[4:8])):
            output.add(bytes(buffer[8:end]))
            del buffer[:end]
