import pytest

from folkmoot.store import open_store
from folkmoot.store.sqlite import SQLiteStore
from tests.store.old import OldStore
from tests.support.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def spec(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return SQLiteStore(None) if request.param == "memory" else tmp_path / "runs.db"


@pytest.fixture
async def store(spec):
    async with open_store(spec) as opened:
        yield opened
        await opened.close()


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """Where processes can share a store."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else tmp_path / "runs.db"


@pytest.fixture
def old(place):
    made = OldStore(place)
    yield made
    made.db.close()
