import pytest
from playwright.sync_api import expect

from tests.server.conftest import serve, shop, store  # noqa: F401
from tests.viewer.browsing import PATIENCE_MS, WIDE, chromium


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop in this thread, which async tests elsewhere could not share."""
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Any script error or breach of the content policy fails the test."""
    problems = []
    with browser.new_context(viewport=WIDE, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: problems.append(line.text) if "Content Security Policy" in line.text else None)
        yield page
    assert problems == []
