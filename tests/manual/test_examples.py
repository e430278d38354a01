"""Every example in the README and the manual runs, and prints what its page says."""

import ast
import re
from pathlib import Path

import pytest

from tests.manual.pages import PAGES, ROOT, blocks, name_of
from tests.manual.reader import RUNNABLE, matches
from tests.manual.scripts import SCRIPTS


def problems(page):
    """The blocks that nothing would run, and that don't say why."""
    everything = blocks(page)
    for block in everything:
        others = "".join(other.code for other in everything if other is not block)
        if block.run_by:
            test = ROOT / block.run_by
            if not test.is_file() or page.name not in test.read_text("utf-8"):
                yield f"line {block.line}: {block.run_by} doesn't read this page"
        elif block.not_run:
            if len(block.not_run.split()) < 3:
                yield f"line {block.line}: give the reason in full"
        elif block.file:
            if not re.search(rf"\b{re.escape(Path(block.file).stem)}\b", others):
                yield f"line {block.line}: no other block uses {block.file}"
        elif block.language == "text":
            if block.code.startswith("$ "):
                yield f"line {block.line}: a command belongs in a console block"
        elif block.language not in RUNNABLE:
            yield f"line {block.line}: nothing runs a block of {block.language!r}"


def has_examples(page):
    return any(block.language in RUNNABLE and not block.is_marked for block in blocks(page))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=name_of)
def test_a_reader_can_follow_the_page(page, follow, tmp_path):
    script = SCRIPTS.get(name_of(page))
    server = follow(page, script.reply if script else None)
    if script:
        script.check(tmp_path, server)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_block_is_run_or_says_why_not(page):
    assert list(problems(page)) == []
    for block in blocks(page, "python"):
        compile(block.in_place, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


@pytest.mark.parametrize(
    "text",
    [
        "```js\nrun();\n```",
        "```\nfolkmoot runs\n```",
        "```python notest\nrun()\n```",
        "```text\n$ folkmoot runs\n```",
        '```python title="unused.py"\nrun()\n```',
        "<!-- not run: no -->\n```sh\nfalse\n```",
        "<!-- run by: tests/conftest.py -->\n```sh\nfalse\n```",
        "<!-- not run: it needs a key -->\n\nA mark must stand just above.\n\n```js\nrun();\n```",
    ],
)
def test_a_block_that_would_slip_through_is_noticed(text, tmp_path):
    (tmp_path / "new.md").write_text(text)
    assert len(list(problems(tmp_path / "new.md"))) == 1


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nassert 1 == 2\n```", "AssertionError"),
        ("```sh\nfolkmoot runs --no-such-flag\n```", "exited with 2"),
        ("```sh\ntrue  # exits with 3\n```", "exited with 0"),
        ("```yaml\nagents: [{name: a, instrutions: b}]\n```", "instrutions"),
        ("```console\n$ echo one\ntwo\n```", "printed:"),
        ("```sh\ncurl localhost:8765/health\n```", "no such server"),
    ],
)
def test_an_example_that_is_wrong_fails(text, complaint, follow, tmp_path):
    (tmp_path / "new.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        follow(tmp_path / "new.md")


def test_only_three_dots_leave_output_out():
    assert matches("one\n...\nfour", "one  \ntwo\nthree\nfour\n")
    assert not matches("one\nfour", "one\ntwo\nfour")
    assert not matches("one", "one\ntwo")
