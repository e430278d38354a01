"""The package works once installed, with no extras and away from the checkout.

uv installs offline, from the cache that `make test` filled, so these tests reach no package index.
"""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.programs import find_program

ROOT = Path(__file__).parents[2]
TEAM = """
model: openai:gpt-6-luna
task: Write a motto.
agents:
  - name: writer
  - name: critic
max_turns: 2
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd):
    return run(sys.executable, "-m", "uv", "--offline", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of its own with what a build reads, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    git = [find_program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=no"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, cwd=source)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    files = {path.relative_to(source / "src").as_posix() for path in (source / "src").rglob("*") if path.is_file()}
    assert "folkmoot/py.typed" in files
    assert files <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_folkmoot_runs_a_team(origin, source, wheel, tmp_path, scripted_server):
    uv("venv", "--python", sys.executable, cwd=tmp_path)
    uv("pip", "install", "--python", ".venv", wheel if origin == "wheel" else f"git+{source.as_uri()}", cwd=tmp_path)
    (tmp_path / "team.yaml").write_text(TEAM)
    scripted_server(["Onward.", "Too short."])
    command = [tmp_path / ".venv/bin/folkmoot", "run", "team.yaml"]

    result = json.loads(run(*command, "--json", cwd=tmp_path))
    assert [message["text"] for message in result["messages"]] == ["Write a motto.", "Onward.", "Too short."]

    without_extra = subprocess.run([*command, "--model", "local"], cwd=tmp_path, capture_output=True, text=True)
    assert without_extra.returncode == 2
    assert ".[local]" in without_extra.stderr
