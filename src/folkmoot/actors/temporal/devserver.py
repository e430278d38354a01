"""Temporal's development server, as a child process that never outlives us."""

from __future__ import annotations

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from folkmoot.errors import ConfigError, FolkmootError, needs_extra

# With its defaults, the server takes several times as long over each message.
_SETTINGS = (
    *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"),
    *("--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000"),
    *("--dynamic-config-value", "matching.numTaskqueueReadPartitions=1"),
    *("--dynamic-config-value", "matching.numTaskqueueWritePartitions=1"),
)
# Its input ends when we do, even by kill -9.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), 15)"
_STOP_SECONDS = 5


class DevServer:
    """It has no TLS and no authentication. Without a `file`, what it holds is lost when it stops."""

    def __init__(self, port: int, host: str = "127.0.0.1", file: str | os.PathLike[str] | None = None) -> None:
        self.host, self.port, self.file = "127.0.0.1" if host == "localhost" else host, port, file
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    def start(self) -> None:
        """Start the process, without waiting for it."""
        if not (program := shutil.which("temporal")):
            raise ConfigError(
                'The "temporal" program is not on PATH. Get it with "brew install temporal" or '
                '"conda install -c conda-forge temporalio-cli", or see https://docs.temporal.io/cli.'
            )
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            socket.create_server((self.host, self.port), family=family).close()
        except (OSError, OverflowError) as error:
            raise ConfigError(f"Can't listen on {self.host}:{self.port}: {error}. Choose another port.") from None
        command = [program, "server", "start-dev", "--headless", "--ip", self.host, "--port", str(self.port)]
        if self.file:
            try:
                (file := Path(self.file).expanduser()).parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise ConfigError(f"Can't keep Temporal's data in {self.file}: {error}.") from None
            command += ["--db-filename", str(file)]
        self._log = log = tempfile.TemporaryFile()  # noqa: SIM115
        # In sessions of their own, so that Ctrl-C reaches only us, and we choose what stops first.
        self.process = subprocess.Popen(
            [*command, *_SETTINGS], stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def check(self) -> None:
        """Raise if the server has died."""
        if not self.process or self.process.poll() is not None:
            self._log.seek(0)
            raise FolkmootError(f"Temporal's server has stopped: {self._log.read()[-1000:].decode(errors='replace')}")

    async def ready(self, timeout: float = 120) -> None:
        with needs_extra("cluster"):
            from temporalio.service import RPCError

            from folkmoot.actors.temporal.client import connect
        try:
            async with asyncio.timeout(timeout):
                while True:
                    self.check()
                    try:
                        await connect(self.address)
                        return
                    except (RuntimeError, RPCError):
                        await asyncio.sleep(0.1)
        except TimeoutError:
            raise FolkmootError(f"Temporal's server did not start within {timeout:g} seconds.") from None

    async def stop(self) -> None:
        if process := self.process:
            self.process = None
            with self._log, self._watchdog:
                self._watchdog.kill()
                process.terminate()
                try:
                    await asyncio.to_thread(process.wait, _STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    pass
                finally:
                    process.kill()
                    process.wait()
