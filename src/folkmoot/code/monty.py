"""One script in a Monty worker of its own, which takes milliseconds to start.

This uses Monty's blocking API in a thread. The async one calls back from threads that nobody can wait for, and one that
does so while Python exits aborts the process.
"""

import asyncio
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pydantic_monty as monty

from folkmoot import loops
from folkmoot.code.outcome import Capture
from folkmoot.prompts import code as wording


class MontyRun:
    """One script, which cancelling kills."""

    def __init__(self, output: Capture, memory: int, timeout: float) -> None:
        self._output = output
        self._memory = memory
        self._limits: monty.ResourceLimits = {
            "max_memory": memory,
            "max_suspensions": 1_000_000,  # each use of a file is one
            "max_feed_duration_secs": timeout + 5,  # ends a worker that outlives us
        }
        self._stopped = threading.Event()
        self._worker: psutil.Process | None = None

    async def run(self, code: str, name: str, folder: Path, seen_as: str) -> int:
        ended = asyncio.wrap_future(loops.start_thread(lambda: self._run(code, name, folder, seen_as)))
        try:
            return await asyncio.shield(ended)
        except asyncio.CancelledError:
            self._stopped.set()
            if self._worker:
                with suppress(psutil.Error):
                    self._worker.kill()
            await asyncio.gather(ended, return_exceptions=True)
            raise

    def _run(self, code: str, name: str, folder: Path, seen_as: str) -> int:
        with (
            monty.MountDir(
                host_path=folder, virtual_path=seen_as, mode="read-write", write_bytes_limit=self._memory
            ) as mount,
            monty.Monty(min_processes=0, max_processes=1) as pool,
            pool.checkout(
                script_name=name, limits=self._limits, os_policy={"sleep": "call_host"}, print_flush_interval=0
            ) as session,
        ):
            assert session.worker_pid
            self._worker = psutil.Process(session.worker_pid)
            try:
                if not self._stopped.is_set():
                    session.feed_run(code, print_callback=self._print, mount=mount, os=self._sleep)
                    return 0
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                self._output.note(error.display())
            except monty.MontyError as error:
                if not self._stopped.is_set():
                    self._output.note(wording.INTERPRETER_GAVE_UP.format(error=error))
        return 1

    def _print(self, _stream: str, text: str) -> None:
        self._output.add(text.encode(errors="replace"))

    def _sleep(self, *, name: str, args: tuple[Any, ...], **_: Any) -> Any:
        """Monty would sleep in this thread too, but where nothing could wake it."""
        if name not in ("time.sleep", "asyncio.sleep"):
            return monty.NOT_HANDLED
        self._stopped.wait(args[0])
        return None
