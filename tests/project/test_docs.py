"""The Python in the README and the manual runs.

A page's blocks run in order as one script, in an empty folder, with `openai:` models answered by the scripted server.
A block fenced as "python notest" is only compiled.
"""

import ast
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^ *(?P<fence>`{3,})(?P<info>[^`\n]*)\n(?P<code>.*?)^ *(?P=fence) *$", re.MULTILINE | re.DOTALL)

# Blocks may use `await` at the top level, as in a notebook. Each is compiled alone, so that `asyncio.run` works too.
RUNNER = """
import ast, asyncio, sys
for _block in ast.literal_eval(sys.argv.pop()):
    if _awaitable := eval(compile(_block, {page!r}, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
        asyncio.run(_awaitable)
"""


def blocks(page, info):
    """Each block with that info string, padded so that a traceback gives the line of the page."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
        for block in BLOCK.finditer(text)
        if block["info"].split() == info.split()
    ]


def pages_with(info):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, info)]


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_python_of_a_page_runs(page, tmp_path, scripted_server):
    scripted_server()
    command = [sys.executable, "-c", RUNNER.format(page=str(page)), repr(blocks(page, "python"))]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr


def test_python_that_cannot_run_here_still_compiles():
    for page in PAGES:
        for block in blocks(page, "python notest"):
            compile(block, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def test_every_link_between_pages_leads_to_a_file():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(r"\]\(([^)#:\s]+)[)#]", BLOCK.sub("", page.read_text("utf-8")))
        if not (page.parent / target).exists()
    ]
    assert not broken
