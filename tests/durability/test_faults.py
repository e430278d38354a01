"""Real processes, real signals and real files."""

import json
import os
import pty
import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import folkmoot
from folkmoot import Chat, StoreError
from folkmoot.events import Recorded
from folkmoot.journal.codec import Codec
from folkmoot.store import sqlite
from tests.core.helpers import agent
from tests.support.programs import running, wait_until
from tests.support.server import Call

PRELUDE = """
import json, sys
from folkmoot import *
model, run = "openai:gpt-6-luna", {"store": "runs.db", "run_id": "r"}
def charge() -> str:
    with open("charges", "a") as file:
        file.write("x")
    return "charged"
"""
CHAT = 'print(json.dumps(Chat([Agent("a", model), Agent("b", model)], max_turns=10).run_sync("Go.", **run).to_dict()))'


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(code, *args):
    return [sys.executable, "-c", PRELUDE + code, *args]


def finish(code, *args):
    return subprocess.run(python(code, *args), capture_output=True, text=True, stdin=subprocess.DEVNULL)


def by_length(body):
    return f"After {len(body['messages'])} messages."


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_a_process_killed_in_its_seventh_call_pays_for_that_one_again(scripted_server, signal_number):
    server = scripted_server(by_length, hang_on=7)
    with running(python(CHAT), stderr=subprocess.DEVNULL) as process:
        server.wait_for_hang()
        assert "RunLocked" in finish(CHAT).stderr
        process.send_signal(signal_number)
        process.wait(60)
    assert len(folkmoot.load("r", store="runs.db").messages) == 7

    done = finish(CHAT)

    result = json.loads(done.stdout)
    assert (len(result["messages"]), len(server.requests), result["usage"]["requests"], done.stderr) == (11, 11, 11, "")
    assert server.requests[6] == server.requests[7]


def test_a_nested_chat_that_paused_resumes_in_a_new_process_without_repeating_its_tool(scripted_server, tmp_path):
    server = scripted_server([Call("charge"), "Charged.", "Thanks."])
    code = """
inner = Chat([Agent("clerk", model, tools=[charge]), Human("me")], name="desk", max_turns=2)
try:
    print(Chat([inner, Agent("b", model)], max_turns=2).run_sync("Go.", answers=json.loads(sys.argv[1]), **run).output)
except InputNeeded as pause:
    print(pause.result.pending[0].id)
"""
    question = finish(code, "{}").stdout.strip()

    assert finish(code, json.dumps({question: "Fine."})).stdout == "Thanks.\n"
    assert ((tmp_path / "charges").read_text(), len(server.requests)) == ("x", 3)


def test_ctrl_c_does_not_wait_for_a_sync_tool(scripted_server, tmp_path):
    scripted_server([Call("slow")])
    code = """
def slow() -> None:
    charge()
    __import__("time").sleep(3600)
Agent("a", model, tools=[slow]).run_sync("Go.", **run)
"""
    with running(python(code), stderr=subprocess.DEVNULL) as process:
        wait_until((tmp_path / "charges").exists)
        process.send_signal(signal.SIGINT)
        process.wait(60)

    assert folkmoot.load("r", store="runs.db").stop.reason == "cancelled"


def test_at_a_terminal_a_person_is_simply_asked():
    ours, theirs = pty.openpty()
    code = """
chat = Chat([Human("ann"), Human("bob")], speaker="manual", max_turns=1)
print(chat.run_sync("Go \\x1b[2J.", **run).output)
"""
    with running(python(code), stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        os.write(ours, "wizard\n2\nGrüße\n".encode())
        assert process.communicate(timeout=120)[0].decode() == "Grüße\n"
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)

    assert "2. bob" in shown and "not one of the options" in shown and "\x1b" not in shown


def test_a_full_disk_makes_no_call_without_a_record_and_the_run_resumes(scripted_server):
    server = scripted_server(by_length)
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (130_000, 130_000))\n"

    assert "free space" in finish(full + CHAT).stderr
    assert 0 < len(server.requests) == folkmoot.load("r", store="runs.db").usage.requests < 10

    assert len(json.loads(finish(CHAT).stdout)["messages"]) == 11
    assert len(server.requests) <= 11


def test_a_locked_store_is_a_clear_error_and_no_call(monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.05)
    agent("a").run_sync("Go.", store="runs.db")
    blocked = agent("a")

    with closing(sqlite3.connect("runs.db")) as other, pytest.raises(StoreError, match="write lock"):
        other.execute("BEGIN IMMEDIATE")
        blocked.run_sync("Go.", store="runs.db")
    assert not blocked.model.requests


def alter(statement):
    with closing(sqlite3.connect("runs.db", isolation_level=None)) as db:
        db.execute(statement)


@pytest.mark.parametrize("what", ["text", "foreign", "newer"])
def test_a_file_that_is_not_our_store_is_refused_and_left_unharmed(tmp_path, what):
    path = tmp_path / "runs.db"
    if what == "text":
        path.write_text("My novel, chapter one. " * 50)
    elif what == "foreign":
        alter("CREATE TABLE runs (id)")
    else:
        agent("a").run_sync("Go.", store=path)
        alter("PRAGMA user_version = 99")
    before, refused = path.read_bytes(), agent("a")

    with pytest.raises(StoreError, match="Upgrade folkmoot" if what == "newer" else "left as it is"):
        refused.run_sync("Go.", store=path)

    assert (path.read_bytes(), refused.model.requests, os.listdir()) == (before, [], ["runs.db"])


def test_a_damaged_entry_is_named():
    agent("a").run_sync("Go.", store="runs.db", run_id="r")
    alter("UPDATE entries SET data = '{' WHERE kind = 'reply'")

    with pytest.raises(StoreError, match="Entry 5"):
        agent("a").run_sync("Go.", store="runs.db", run_id="r")


def test_a_message_is_stored_once(tmp_path):
    text = "A reply that is long enough to be worth sharing between entries."
    inner = Chat([agent("a", text)], name="inner", max_turns=1)

    Chat([inner], max_turns=1).run_sync("Go.", store="runs.db")

    assert (tmp_path / "runs.db").read_bytes().count(text.encode()) == 1


def test_any_value_comes_back_from_its_stored_form():
    rng = random.Random(0)
    texts = [
        "$",
        "$0",
        "$$",
        "$#" + "a" * 64,
        "$" * 48,
        "x" * 47,
        "x" * 48,
        "x" * 60,
        "\0\ud83d",
        "é" * 70_000,
        "",
        '"$#',
    ]

    def value(depth):
        if depth and rng.random() < 0.5:
            return rng.choice([[value(depth - 1), value(depth - 1)], {rng.choice(texts): value(depth - 1)}])
        return rng.choice([*texts, None, 0, False, 1.5])

    for _ in range(50):
        writer, reader = Codec(), Codec()
        events = [Recorded("0", "name", "mark", value(3)) for _ in range(10)]
        rows = [writer.encode(event) for event in events]
        reader.blobs = writer.blobs

        assert [reader.decode(row) for row in rows] == events
