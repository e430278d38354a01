"""The changelog's steps for upgrading work on a store that the last release wrote."""

import shutil

from tests.manual.pages import ROOT, blocks
from tests.manual.reader import Reader, commands


def test_the_command_for_upgrading_migrates_a_store_of_format_1(shims, tmp_path):
    shutil.copy(ROOT / "tests/durability/stores/format-1/runs.sqlite", tmp_path / "runs.db")
    (block,) = blocks(ROOT / "CHANGELOG.md", "sh")
    ((command, _),) = commands(block)

    with Reader(tmp_path, shims) as reader:
        reader.type(command, "...from format 1 to format 2...", "CHANGELOG.md")
