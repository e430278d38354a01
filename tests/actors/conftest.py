from contextlib import AsyncExitStack

import pytest

from folkmoot import Runtime
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.temporal import temporal  # noqa: F401


@pytest.fixture(params=["memory", "sqlite", "temporal"])
async def start(request, tmp_path):
    """`await start(counter=Counter)` serves those types and returns a runtime to send with.

    On Temporal that is a second runtime, which registers nothing. `start.worker` is the one that serves.
    """
    address = request.getfixturevalue("temporal") if request.param == "temporal" else None
    store = None if request.param == "memory" else tmp_path / "actors.db"
    async with AsyncExitStack() as stack:

        async def start(settings=None, **types):
            def opened():
                return stack.enter_async_context(
                    Runtime(address, store=store, **{"drain_seconds": 0, **(settings or {})})
                )

            start.worker = await opened()
            for name, factory in types.items():
                await start.worker.register(name, factory)
            return await opened() if address else start.worker

        start.is_remote = address is not None
        yield start
