"""The pages of the manual, read as a git host reads them."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("examples/*.md")]

MARKDOWN = MarkdownIt("commonmark").enable("table")
_INFO = re.compile(r'(?P<language>\S*)(?: title="(?P<file>[^"]+)")?')
_MARK = re.compile(r"<!-- (?P<kind>not run|run by): (?P<text>\S.*?) -->\s*", re.DOTALL)


@dataclass(frozen=True)
class Block:
    """A fenced block. `not_run` and `run_by` come from a comment just above it."""

    language: str
    code: str
    line: int
    file: str | None = None
    not_run: str | None = None
    run_by: str | None = None

    @property
    def is_marked(self):
        return bool(self.not_run or self.run_by)

    @property
    def in_place(self):
        """Its code, padded so that a traceback gives the line of the page."""
        return "\n" * self.line + self.code


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language=None):
    found, above = [], None
    for token in MARKDOWN.parse(page.read_text("utf-8")):
        if token.type == "fence":
            info = _INFO.fullmatch(token.info.strip())
            mark = _MARK.fullmatch(above.content) if above and above.type == "html_block" else None
            marks = {mark["kind"].replace(" ", "_"): mark["text"]} if mark else {}
            kind, file = (info["language"], info["file"]) if info else (token.info, None)
            found.append(Block(kind, token.content, token.map[0] + 1, file, **marks))
        above = token
    return [block for block in found if language in (None, block.language)]
