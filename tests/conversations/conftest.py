from tests.store.conftest import place  # noqa: F401
from tests.support.postgres import postgres, postgres_url  # noqa: F401
