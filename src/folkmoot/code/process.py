"""Running one command and ending everything that it started, however it ends.

Memory and processes are counted over the whole tree a few times a second, since a limit set on one process says
nothing about its children, and the kernel doesn't apply its process limit to root.
"""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from folkmoot.code.outcome import Capture
from folkmoot.prompts import code as wording

MAX_PROCESSES = 128
_KILLED = 137


class _Watcher(asyncio.SubprocessProtocol):
    """Tells the exit from the end of the output: a child left in the background holds the pipe open."""

    def __init__(self, output: Capture) -> None:
        self.output = output
        self.exited = asyncio.get_running_loop().create_future()
        self.drained = asyncio.get_running_loop().create_future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output.add(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)


def _used(process: psutil.Process, exact: bool) -> int:
    """The `exact` figure counts once what forked workers share. It is slow to get, and only Linux has it."""
    with suppress(psutil.Error):
        if exact and sys.platform == "linux":
            with suppress(psutil.AccessDenied):
                return int(process.memory_full_info().pss)
        return int(process.memory_info().rss)
    return 0


class _Tree:
    """A process and each descendant seen so far, remembered in case it leaves its parent and its group."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._members: set[psutil.Process] = set()
        self._root: psutil.Process | None = None
        with suppress(psutil.Error):
            self._root = psutil.Process(pid)

    def _refresh(self) -> None:
        if self._root:
            with suppress(psutil.Error):
                self._members.update([self._root, *self._root.children(recursive=True)])
        self._members = {member for member in self._members if member.is_running()}

    def excess(self, memory: int) -> str | None:
        """The limit that the tree is over, if any."""
        self._refresh()
        if len(self._members) > MAX_PROCESSES:
            return wording.PROCESSES.format(count=MAX_PROCESSES)
        is_over = all(sum(_used(member, exact) for member in self._members) > memory for exact in (False, True))
        return wording.MEMORY.format(megabytes=memory // 2**20) if is_over else None

    def kill(self) -> None:
        self._refresh()
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
        for member in self._members:
            with suppress(psutil.Error):
                member.kill()


async def run_process(
    command: Sequence[str], folder: Path, env: Mapping[str, str], memory: int, output: Capture
) -> int:
    """Run `command` and return its exit code. Cancelling this, as a time-out does, kills the tree."""
    transport, watcher = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Watcher(output),
        *command,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    tree = _Tree(transport.get_pid())
    excess = None
    try:
        while not excess and not (await asyncio.wait([watcher.exited], timeout=0.2))[0]:
            excess = tree.excess(memory)
    finally:
        tree.kill()
        try:
            await asyncio.wait([watcher.exited, watcher.drained], timeout=2)
        finally:
            transport.close()
    if excess:
        output.note(wording.EXCESS.format(excess=excess))
        return _KILLED
    code = transport.get_returncode() or 0
    return code if code >= 0 else 128 - code  # a signal, as a shell reports it
