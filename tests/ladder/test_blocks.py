import random

import pytest

from folkmoot.code.blocks import CodeBlock, code_blocks


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("Try:\n```python\nx = 1\n```\nDone.", [("x = 1\n", "python")]),
        ("\ufeff``` Python  \r\nx = 1\r\n```\r\n", [("x = 1\n", "python")]),
        ("```py title=a\nx\n```\n~~~sh\nls\n~~~", [("x\n", "py"), ("ls\n", "sh")]),
        ("```\nplain\n```", [("plain\n", "")]),
        ("1. Run:\n   ```python\n   if x:\n       y\n   ```", [("if x:\n    y\n", "python")]),
        ("- ```sh\n  ls\n  ```", [("ls\n", "sh")]),
        ("````md\n```python\nx\n```\n````", [("```python\nx\n```\n", "md")]),
        ("```python\ns = '''\n    ```\n'''\n```", [("s = '''\n    ```\n'''\n", "python")]),
        ("```python\ns = 'a\u2028b\x0c'\n```", [("s = 'a\u2028b\x0c'\n", "python")]),
        ("```inline``` is not a fence\n```sh\nls\n```", [("ls\n", "sh")]),
        ("```sh\nrm -r build/", []),
    ],
)
def test_blocks_are_read_as_markdown_shows_them(markdown, expected):
    assert [(block.code, block.language) for block in code_blocks(markdown)] == expected


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("# filename: a.py\nx", "a.py"),
        ("\n#FileName : my dir/审校.py \r\nx", "my dir/审校.py"),
        ("<!-- filename: a.html -->", "a.html"),
        ("/* filename: a.css */", "a.css"),
        ("// filename: a.js", "a.js"),
        ("# filename:\nx", None),
        ("x = 1\n# filename: a.py", None),
        ("filename: str = 'a'", None),
    ],
)
def test_only_a_comment_on_the_first_line_names_the_file(code, name):
    assert CodeBlock(code).filename == name


@pytest.mark.parametrize("seed", range(5))
def test_any_blocks_written_into_prose_are_read_back_unchanged(seed):
    pick = random.Random(seed)
    lines = ["", "x = 1", "    y", "\tz", "```", "~~~", "```python", "````", "审校 🙂", "# filename: a", "- ```", "`"]
    for _ in range(200):
        blocks, document = [], []
        for _ in range(pick.randrange(5)):
            body = pick.choices(lines, k=pick.randrange(6))
            mark = pick.choice("`~")
            fence = mark * max([3] + [line.count(mark) + 1 for line in body])
            language, indent = pick.choice(["", "python", "sh", "c++"]), " " * pick.randrange(7)
            blocks.append(CodeBlock("".join(f"{line}\n" for line in body), language))
            document += pick.choices(["Prose.", "", "Use `x` or ```y```.", "``", "1. Next"], k=pick.randrange(3))
            document += [indent + line for line in (fence + language, *body, fence + mark * pick.randrange(2))]
        assert code_blocks(pick.choice(["\n", "\r\n", "\r"]).join(document)) == blocks


@pytest.mark.parametrize("unit", ["`", " ", "```a\n", "1", "- ", "``` "])
def test_a_megabyte_of_near_fences_holds_no_block(unit):
    assert code_blocks(unit * (1_000_000 // len(unit)) + "x") == []
