from tests.support.postgres import postgres, postgres_url  # noqa: F401
