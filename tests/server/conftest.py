from contextlib import ExitStack

import pytest

from folkmoot.server import create_app
from tests.server.reading import log_of, read  # noqa: F401
from tests.server.serving import hosted
from tests.server.shop import Shop
from tests.support.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "runs.db")


@pytest.fixture
def serve(store):
    """Starts a server for the given teams, and gives its client."""
    with ExitStack() as servers:
        yield lambda *teams, **options: servers.enter_context(hosted(create_app(teams, store=store, **options)))


@pytest.fixture
def shop(store):
    with ExitStack() as servers:
        yield Shop(store, servers)
