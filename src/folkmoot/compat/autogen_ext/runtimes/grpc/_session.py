"""A session is one life of a host. It has a store of its own, so a rerun on the same address inherits nothing.

Messages travel through that store, and only their ids through Temporal, which any local user can reach. So the default
store is in a folder that only this user can enter.
"""

from __future__ import annotations

import asyncio
import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from folkmoot.actors.addresses import split_address
from folkmoot.errors import ConfigError, needs_extra
from folkmoot.values import fingerprint

if TYPE_CHECKING:
    from temporalio.client import Client

CONNECT_SECONDS = 60
SILENT_SECONDS = 20
_ANSWER = timedelta(seconds=5)
_LOOPBACK = {"localhost": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


def folder_of(port: int) -> Path:
    private = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "folkmoot", "autogen")
    try:
        private.mkdir(0o700, parents=True, exist_ok=True)
        private.chmod(0o700)  # which fails unless it is ours
    except OSError as error:
        raise ConfigError(f"Can't keep messages in {private}: {error}. Set FOLKMOOT_STORE to another store.") from None
    return private / str(port)


@dataclass(frozen=True, slots=True)
class Session:
    address: str
    id: str
    store: str | Path = field(repr=False)  # a URL may hold a password
    client: Client

    @classmethod
    async def find(cls, address: str, *, is_here: bool = False) -> Session:
        """Wait for the host at `address`, which may be starting."""
        host, port = split_address(address)
        host = _LOOPBACK.get(host.lower(), host)
        named = os.environ.get("FOLKMOOT_STORE")
        if not (named or is_here or host.startswith("127.") or host in ("[::1]", socket.gethostname())):
            raise ConfigError(
                f"The host {address} may be on another machine, so there is no default store to pass messages through. "
                "Set FOLKMOOT_STORE to one postgresql:// URL for the host and every worker, or use localhost."
            )
        with needs_extra("cluster"):
            from temporalio.service import RPCError

            from folkmoot.actors.temporal.client import connect
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_SECONDS):
                while True:
                    with suppress(RuntimeError, RPCError):  # it is not up yet
                        client = await connect(f"{host}:{port}")
                        if id := await _identify(client):
                            return cls(f"{host}:{port}", id, named or folder_of(port) / f"{id}.db", client)
                    await asyncio.sleep(0.1)
        raise ConnectionError(
            f"No host answered at {address} within {CONNECT_SECONDS} seconds. Start a GrpcWorkerAgentRuntimeHost "
            "there, under folkmoot too: AutoGen's own speaks another protocol."
        )

    async def until_gone(self) -> None:
        """Return once the host has been silent for long, or another has taken its address."""
        heard = time.monotonic()
        while time.monotonic() < heard + SILENT_SECONDS:
            await asyncio.sleep(1)
            if id := await _identify(self.client):
                if id != self.id:
                    return
                heard = time.monotonic()


async def _identify(client: Client) -> str | None:
    """A server that keeps nothing on disk makes its namespace anew, with a new id, each time that it starts."""
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.service import RPCError

    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        described = await client.workflow_service.describe_namespace(request, timeout=_ANSWER)
    except RPCError:
        return None
    return fingerprint(described.namespace_info.id)
