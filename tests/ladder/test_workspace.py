import os
from contextlib import suppress

import pytest

from folkmoot.code.workspace import MAX_FILE_BYTES, Workspace
from folkmoot.errors import ConfigError


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work-other").mkdir()
    (tmp_path / "secret.txt").write_text("secret")
    (tmp_path / "work/up").symlink_to(tmp_path)
    (tmp_path / "work/link.txt").symlink_to("../secret.txt")
    (tmp_path / "work/dangling.txt").symlink_to("../new.txt")
    return Workspace(tmp_path / "work")


@pytest.mark.parametrize(
    "name",
    [
        "../secret.txt",
        "a/../../secret.txt",
        "..\\secret.txt",
        "../work-other/a",
        "up/secret.txt",
        "link.txt",
        "dangling.txt",
        "{outside}/secret.txt",
        "C:secret.txt",
        "a\0b",
    ],
)
def test_a_name_that_leaves_the_folder_is_refused(workspace, tmp_path, name):
    name = name.format(outside=tmp_path)
    for use in (workspace.read, lambda name: workspace.write(name, "x"), lambda name: list(workspace.files(name))):
        with pytest.raises(ConfigError, match="outside the work folder"):
            use(name)
    assert sorted(os.listdir(tmp_path)) == ["secret.txt", "work", "work-other"]
    assert (tmp_path / "secret.txt").read_text() == "secret"


@pytest.mark.parametrize("name", ["up/secret.txt", "link.txt"])
def test_a_link_made_after_the_check_is_not_followed(workspace, tmp_path, monkeypatch, name):
    monkeypatch.setattr(workspace, "locate", lambda name: workspace.root / name)  # the check saw no link
    with pytest.raises(ConfigError, match="Can't read"):
        workspace.read(name)
    with suppress(ConfigError):
        workspace.write(name, "x")
    assert (tmp_path / "secret.txt").read_text() == "secret"


def test_files_are_written_read_and_listed_without_links(workspace):
    workspace.write("notes/审校.md", "one\r\ntwo")
    workspace.write("./b/../a.txt", "\ufeffa")
    assert workspace.read("notes/审校.md") == "one\r\ntwo"
    assert workspace.read("a.txt") == "a"
    assert list(workspace.files()) == ["a.txt", "notes/审校.md"]


def test_what_is_not_a_text_file_is_refused_with_the_reason(workspace):
    os.mkfifo(workspace.root / "pipe")
    (workspace.root / "binary").write_bytes(b"\xff\xfe")
    (workspace.root / "large").write_bytes(b"x" * (MAX_FILE_BYTES + 1))
    reasons = {"pipe": "Not a file", ".": "Not a file", "binary": "UTF-8", "large": "10 MB", "gone": "No such file"}
    for name, reason in reasons.items():
        with pytest.raises(ConfigError, match=reason):
            workspace.read(name)
