"""Running a team, and reading its exports as a person would."""

from contextlib import suppress
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from folkmoot import Agent, FolkmootError
from folkmoot.run.manage import read_run
from folkmoot.store import open_store
from folkmoot.testing import ScriptedModel
from folkmoot.views import as_html, as_markdown


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))

    def handle_data(self, data):
        is_a_style_sheet = self.lasttag == "style"
        self.text += "" if is_a_style_sheet else data

    def assert_inert(self):
        for name, attributes in self.elements:
            assert name not in ("script", "img", "link", "iframe")
            assert not [key for key in attributes if key.startswith("on") or key == "src"]
            assert attributes.get("href", "http://").lower().startswith(("http://", "https://", "mailto:"))


def carelessly_rendered(text):
    renderer = MarkdownIt("commonmark").enable("table")
    renderer.validateLink = lambda _: True
    return renderer.render(text)


@pytest.fixture
def log_of(store):
    async def run(runnable, task="Go.", **options):
        with suppress(FolkmootError):
            await runnable.run(task, store=store, run_id="r", **options)
        async with open_store(store) as opened:
            return await read_run(opened, "r")

    return run


@pytest.fixture(params=["html", "markdown"])
def read(request):
    """The words that a reader of the export sees."""
    return lambda log: Parsed(as_html(log) if request.param == "html" else carelessly_rendered(as_markdown(log))).text


def agent(name, *replies, **settings):
    return Agent(name, ScriptedModel(replies, price=(1000, 1000)), **settings)


def assert_in_order(text, *parts):
    for part in parts:
        assert part in text, f"{part!r} is not in {text!r}"
        text = text.partition(part)[2]
