"""Links work when the Markdown is read on a git host. `make docs` checks them on the site."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest

from tests.manual.pages import MARKDOWN, PAGES, ROOT, name_of


@cache
def tokens(page):
    return MARKDOWN.parse(page.read_text("utf-8"))


def anchors(page):
    """Those that GitHub and GitLab give its headings: lower case, hyphens for spaces, and no other punctuation."""
    titles = [
        text for opening, text in zip(tokens(page), tokens(page)[1:], strict=False) if opening.type == "heading_open"
    ]
    words = ["".join(part.content for part in title.children) for title in titles]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in words}


def links(page):
    parts = [part for token in tokens(page) for part in token.children or ()]
    return filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts))


def broken_links(page):
    for link in links(page):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and (not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target))):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_a_heading_in_it(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_picture_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# 1. The `top`\n[a](#1-the-top) [b](gone.md) ![c](gone.png) [d](page.md#bottom) `[e](code.md)`")
    assert list(broken_links(page)) == ["gone.md", "gone.png", "page.md#bottom"]


def test_the_readme_or_the_list_of_recipes_links_to_every_page():
    lists = [ROOT / "README.md", ROOT / "docs/recipes/README.md"]
    linked = {(page.parent / link).resolve() for page in lists for link in links(page)}
    assert set(PAGES) - linked == {ROOT / "README.md"}
