import asyncio
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.programs import running
from tests.support.temporal import temporal  # noqa: F401

SERVED = Path(__file__).with_name("served.py")


@pytest.fixture
def start_worker(tmp_path):
    """`await start_worker(address, store)` gives the process of a `folkmoot worker` that has begun to serve."""
    with ExitStack() as processes:

        async def start(address, store, *flags, name="Ledger"):
            start.count += 1
            log = tmp_path / f"worker-{start.count}.log"
            command = [sys.executable, "-m", "folkmoot", "worker", f"{SERVED}:{name}", "--address", address, *flags]
            command += ["--store", store] if store else []
            with log.open("wb") as output:
                process = processes.enter_context(
                    running(command, cwd=tmp_path, stdout=output, stderr=subprocess.STDOUT)
                )
            process.log = log
            async with asyncio.timeout(180):
                while "Serving" not in log.read_text():
                    assert process.poll() is None, log.read_text()
                    await asyncio.sleep(0.05)
            return process

        start.count = 0
        yield start
