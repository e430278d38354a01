"""A real Temporal server for tests. Import the fixtures into a folder's conftest.py, or into a test module."""

import atexit
import os
from functools import cache
from pathlib import Path

import pytest

from folkmoot import loops
from folkmoot.actors.temporal.devserver import DevServer
from tests.support.programs import find_program, free_port


def start_temporal(port=None, file=None):
    """A `DevServer` that is ready. It stops with this process at the latest."""
    folder = str(Path(find_program("temporal")).parent)
    if folder not in os.get_exec_path():
        os.environ["PATH"] += os.pathsep + folder
    server = DevServer(port or free_port(), file=file)
    server.start()
    loops.run_blocking(server.ready())
    return server


@cache
def _shared():
    server = start_temporal()
    atexit.register(server.process.kill)
    return server


@pytest.fixture
def temporal():
    """The address of a server that this test process shares. Tests with different stores don't meet in it."""
    return _shared().address
