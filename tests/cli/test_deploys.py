"""Carrying a run on from the command line after its team has been edited or moved, and being refused."""

import json
import re
import shlex
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from folkmoot.teamfile import is_same_team, load_team
from tests.support.server import Call

TEAM = """\
model: openai:gpt-6-luna
task: Pay Ann.
max_turns: 1
agents:
  - {name: clerk, instructions: Be exact., tools: [tools.py:look_up, tools.py:pay]}
"""
TOOLS = """\
from folkmoot import Agent, tool

def did(effect):
    with open("effects", "a") as file:
        file.write(effect + ";")
    return "Done."

def look_up(name: str) -> str:
    return did(f"look up {name}")

@tool(needs_approval=True)
def pay(to: str) -> str:
    return did(f"pay {to}")

clerk = Agent("clerk", "openai:gpt-6-luna", tools=[look_up, pay])
"""


@pytest.fixture
def pause(cli, write, scripted_server):
    """Runs a team up to its approval, as the run "r", and returns the model's server."""

    def pause(team="team.yaml", folder="."):
        server = scripted_server([Call("look_up", {"name": "Ann"}), Call("pay", {"to": "Ann"}), "Paid."])
        write(f"{folder}/tools.py", TOOLS)
        write(f"{folder}/team.yaml", TEAM)
        cli("run", f"{folder}/{team}", "Pay Ann.", "--run-id", "r", code=3)
        return server

    return pause


@pytest.fixture
def edit(write, monkeypatch):
    def edit(name, old, new):
        assert old in Path(name).read_text()
        write(name, Path(name).read_text().replace(old, new))
        for module in [module for module in sys.modules if re.fullmatch(r"tools(_\d+)?", module)]:
            del sys.modules[module]  # as in a new process

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return edit


def offered(output, label):
    return shlex.split(re.search(rf"{label}: folkmoot (.*)", output)[1])


def journal():
    with closing(sqlite3.connect(".folkmoot/runs.db")) as db:
        return db.execute("SELECT * FROM entries").fetchall(), db.execute("SELECT id, status FROM runs").fetchall()


def assert_finishes_with_nothing_repeated(result, server):
    assert (result["output"], len(server.requests)) == ("Paid.", 3)
    assert Path("effects").read_text() == "look up Ann;pay Ann;"


def test_resume_goes_on_with_an_edited_team_and_another_model(pause, edit, result_of):
    server = pause()
    edit("team.yaml", "Be exact.", "Be kind.")

    result = result_of("resume", "r", "--answer", "yes", "--team", "team.yaml", "--model", "openai:gpt-6.2-sol")

    assert_finishes_with_nothing_repeated(result, server)
    assert server.requests[-1]["model"] == "gpt-6.2-sol" and "Be kind." in json.dumps(server.requests[-1])


@pytest.mark.parametrize(
    "command",
    [
        ["run", "team.yaml", "--run-id", "r"],
        ["resume", "r", "--answer", "yes", "--team", "team.yaml", "--on-change", "STOP"],
    ],
)
def test_a_change_that_stops_a_run_comes_with_the_command_that_goes_on(command, pause, edit, cli, result_of):
    server = pause()
    before = journal()
    edit("team.yaml", "Be exact.", "Be kind.")

    refused = cli(*command, code=2).stderr

    assert "instructions" in refused and 'still waits for "pay"' in refused and journal() == before
    assert_finishes_with_nothing_repeated(result_of(*offered(refused, "To go on with the change")), server)
    assert "Be kind." in json.dumps(server.requests[-1])


def test_run_goes_on_with_a_change_when_told_to(pause, edit, cli):
    server = pause()
    edit("team.yaml", "Be exact.", "Be kind.")
    assert "Waiting for pay" in cli("run", "team.yaml", "--run-id", "r", "--on-change", "continue", code=3).stdout
    assert len(server.requests) == 2


def test_a_fork_keeps_turns_of_another_model_when_told_to(cli, result_of, pair, scripted_server):
    server = scripted_server()
    cli("run", pair("max_turns: 2"), "--run-id", "r")

    forked = result_of("fork", "r", "--at", 1, "--model", "openai:gpt-6.2-sol", "--on-change", "continue")

    assert [message["text"] for message in forked["messages"][1:]] == ["Reply 1.", "Reply 3."]
    assert server.requests[-1]["model"] == "gpt-6.2-sol"


def test_a_fork_says_which_effects_it_may_repeat(pause, cli):
    pause()
    assert "may run these again: look_up" in cli("fork", "r", "--at", 0, "--max-requests", 0, code=3).stderr


@pytest.mark.parametrize(
    ("change", "command", "cause"),
    [
        (None, ["run", "team.yaml", "Pay Ben.", "--run-id", "r"], "Give the same task"),
        (("team.yaml", ", tools.py:pay", ""), ["resume", "r", "--team", "team.yaml", "--answer", "yes"], '"pay"'),
        (("tools.py", "pay(to: str)", "pay(to: int)"), ["resume", "r", "--answer", "yes"], "to: "),
        (None, ["resume", "r", "--answer", "yes, but less"], 'Say only "yes"'),
        (None, ["resume", "r", "--answer", "9.9.approval=yes"], "It is waiting for"),
        (None, ["resume", "r", "--answer", "yes", "--on-change", "go"], "'stop', 'continue'"),
    ],
    ids=["task", "tool gone", "arguments", "unclear answer", "no such question", "flag"],
)
def test_a_refused_resume_names_the_cause_and_leaves_the_question_open(
    change, command, cause, pause, edit, write, cli, result_of
):
    server = pause()
    before = journal()
    if change:
        edit(*change)

    assert cause in cli(*command, code=2).stderr

    assert journal() == before
    write("team.yaml", TEAM)
    write("tools.py", TOOLS)
    edit("tools.py", "pay", "pay")
    assert_finishes_with_nothing_repeated(result_of("resume", "r", "--answer", "yes"), server)


def test_once_a_vanished_tool_is_back_the_offered_command_finishes_the_run(pause, edit, cli, result_of):
    server = pause("tools.py:clerk")
    edit("tools.py", "[look_up, pay]", "[look_up]")
    refused = cli("resume", "r", "--answer", "yes", code=2).stderr
    edit("tools.py", "[look_up]", "[look_up, pay]")

    assert_finishes_with_nothing_repeated(result_of(*offered(refused, "Once that is mended")), server)


def test_a_store_from_a_newer_release_is_refused_and_left_as_it_is(pause, cli):
    pause()
    store = Path(".folkmoot/runs.db")
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 99")
    before = store.read_bytes()

    for command in (["resume", "r", "--answer", "yes"], ["run", "team.yaml"], ["show", "r"], ["runs"], ["migrate"]):
        refused = cli(*command, code=2).stderr
        assert "format 99" in refused and "Upgrade folkmoot" in refused

    assert store.read_bytes() == before


@pytest.mark.parametrize("team", ["team.yaml", "tools.py:clerk"])
@pytest.mark.parametrize("from_outside", [False, True])
def test_a_run_resumes_after_its_project_has_moved(team, from_outside, pause, cli, tmp_path, monkeypatch):
    (tmp_path / "old").mkdir()
    monkeypatch.chdir(tmp_path / "old")
    server = pause(team, "teams")
    shutil.move(tmp_path / "old", tmp_path / "new")
    monkeypatch.chdir(tmp_path if from_outside else tmp_path / "new")
    store = ["--store", "new/.folkmoot/runs.db"] if from_outside else []

    done = cli("resume", "r", "--answer", "yes", "--json", *store)

    assert (json.loads(done.stdout)["output"], len(server.requests)) == ("Paid.", 3)
    assert f"now uses {tmp_path / 'new' / 'teams'}" in done.stderr
    assert "now uses" not in cli("resume", "r", *store).stderr


def test_a_moved_team_that_is_not_found_can_be_named(pause, cli, result_of):
    server = pause(folder="teams")
    shutil.move("teams", "elsewhere")

    assert "--team" in cli("resume", "r", "--answer", "yes", code=2).stderr

    result = result_of("resume", "r", "--answer", "yes", "--team", "elsewhere/team.yaml")
    assert_finishes_with_nothing_repeated(result, server)


def test_a_team_counts_as_moved_only_if_its_folder_is_gone_and_its_members_are_there(write):
    team = "model: openai:gpt-6-luna\nagents: [{name: %s}]"
    stored = load_team(write("old/team.yaml", team % "clerk")).source
    moved = load_team(write("new/team.yaml", team % "clerk")).source
    assert is_same_team(stored, stored) and not is_same_team(stored, moved)

    shutil.rmtree("old")

    assert is_same_team(stored, moved)
    assert not is_same_team(stored, load_team(write("other/team.yaml", team % "poet")).source)
    assert not is_same_team(stored, load_team(write("new/desk.yaml", team % "clerk")).source)


def test_every_command_that_runs_a_team_takes_labels(cli, result_of, pair, scripted_server):
    scripted_server()
    cli("run", pair(), "--run-id", "r", "--label", "by=run", "--max-requests", 1, code=3)
    cli("fork", "r", "--at", 1, "--run-id", "f", "--label", "also=fork", "--max-requests", 0, code=3)
    cli("resume", "r", "--label", "then=resume", code=3)
    labels = {run["id"]: run["labels"] for run in result_of("runs")}
    assert labels == {"r": {"by": "run", "then": "resume"}, "f": {"by": "run", "also": "fork"}}
