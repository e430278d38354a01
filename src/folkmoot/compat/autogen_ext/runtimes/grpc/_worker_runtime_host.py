"""The host: a Temporal development server that keeps nothing, and a default store that goes when it does."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from folkmoot.actors.addresses import split_address
from folkmoot.actors.temporal.devserver import DevServer
from folkmoot.store import open_store

from ._directory import SharedDirectory
from ._limits import GrpcConfig, Limits
from ._session import Session, folder_of
from ._signals import STOP_SIGNALS, until_signalled


class GrpcWorkerAgentRuntimeHost:
    def __init__(self, address: str, extra_grpc_config: GrpcConfig | None = None) -> None:
        host, port = split_address(address)
        self._server, self._limits = DevServer(port, host.strip("[]")), Limits.read(extra_grpc_config)
        self._keeper: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self._keeper:
            raise RuntimeError("Host runtime is already started.")
        loop, leftovers = asyncio.get_running_loop(), self._files()
        self._server.start()  # which fails if the port has a host, so those files are a dead one's
        _remove(leftovers)
        self._keeper = loop.create_task(self._keep())

    async def stop(self, grace: float = 5) -> None:
        """No message passes through the host's own process, so there is nothing for `grace` to wait for."""
        keeper, self._keeper = self._started(), None
        await asyncio.sleep(0)  # a task that has not begun can't clean up
        keeper.cancel()
        await asyncio.wait([keeper])
        if not keeper.cancelled():
            keeper.result()

    async def stop_when_signal(self, grace: float = 5, signals: Sequence[signal.Signals] = STOP_SIGNALS) -> None:
        await until_signalled(signals, self._started())
        await self.stop(grace)

    def _started(self) -> asyncio.Task[None]:
        if not self._keeper:
            raise RuntimeError("Host runtime is not started. Call start() first.")
        return self._keeper

    async def _keep(self) -> None:
        """A task, so that a program which ends without `stop` cancels it, and leaves nothing behind either."""
        try:
            await self._server.ready()
            session = await Session.find(self._server.address, is_here=True)
            async with open_store(session.store) as store:
                await SharedDirectory(store, session.id).change(lambda known: setattr(known, "host", self._limits))
            while True:
                await asyncio.sleep(1)
                self._server.check()
        finally:
            files = self._files()  # listed while the port is still ours
            await self._server.stop()
            _remove(files)

    def _files(self) -> list[Path]:
        return [] if os.environ.get("FOLKMOOT_STORE") else list(folder_of(self._server.port).glob("*.db*"))


def _remove(files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):  # unless it is now empty
            file.parent.rmdir()
