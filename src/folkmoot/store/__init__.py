"""Where journals are kept: in memory, in a SQLite file, or in PostgreSQL."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path

from folkmoot.errors import ConfigError
from folkmoot.store.base import Row, Store
from folkmoot.store.runs import RunFilter, RunInfo, Tags
from folkmoot.store.sqlite import SQLiteStore

__all__ = ["Row", "RunFilter", "RunInfo", "Store", "StoreSpec", "Tags", "memory_store", "open_store"]

StoreSpec = str | os.PathLike[str] | Store | None


@dataclass
class _Shared:
    store: Store
    users: int = 0
    opened: bool = False
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)


_open: dict[tuple[asyncio.AbstractEventLoop, str], _Shared] = {}


@cache
def memory_store() -> Store:
    """The default store, which lasts as long as the process."""
    return SQLiteStore(None)


@asynccontextmanager
async def open_store(spec: StoreSpec, *, create: bool = True) -> AsyncIterator[Store]:
    """Open a path or a `postgresql://` URL. Users in one event loop share it, and the last to leave closes it."""
    if spec is None or spec == ":memory:":
        spec = memory_store()
    if isinstance(spec, Store):
        await spec.open(create)
        yield spec
        return
    place = os.fspath(spec)
    if "://" not in place:
        place = os.path.abspath(os.path.expanduser(place))  # noqa: ASYNC240
    key = asyncio.get_running_loop(), place
    shared = _open.get(key) or _open.setdefault(key, _Shared(_store_at(place)))
    shared.users += 1
    try:
        async with shared.opening:
            if not shared.opened:
                await shared.store.open(create)
                shared.opened = True
        yield shared.store
    finally:
        shared.users -= 1
        if not shared.users:
            del _open[key]
            await shared.store.close()


def _store_at(place: str) -> Store:
    scheme, is_url, _ = place.partition("://")
    if not is_url:
        return SQLiteStore(Path(place))
    if scheme not in ("postgresql", "postgres"):
        raise ConfigError(f'A store is a file path or a postgresql:// URL, not a "{scheme}" URL.')
    store: Store = import_module("folkmoot.store.postgres").PostgresStore(place)
    return store
