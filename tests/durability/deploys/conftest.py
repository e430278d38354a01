from tests.durability.kept import kept_store  # noqa: F401
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.temporal import temporal  # noqa: F401
