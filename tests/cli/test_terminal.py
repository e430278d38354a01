"""The command as a real process: at a terminal, in a pipe, and under signals."""

import io
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from folkmoot import events
from folkmoot.cli.screen import Screen
from folkmoot.cli.transcript import Transcript
from tests.support.programs import running, wait_until

COMMAND = [sys.executable, "-m", "folkmoot"]
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
HOSTILE = "[bold red]x[/] [/nothing] :smile: \x1b]0;title\x07 \x1b[5;31m \x9b2J \r back"


class Terminal:
    def __init__(self, fd):
        self.fd, self.seen = fd, b""

    def shows(self, words):
        def has_come():
            with suppress(OSError):  # the process has closed its end
                while select.select([self.fd], [], [], 0)[0] and (data := os.read(self.fd, 65536)):
                    self.seen += data
            return words.encode() in self.seen

        wait_until(has_come, f"{words!r} on the terminal")

    def type(self, keys):
        os.write(self.fd, keys.encode())


@contextmanager
def at_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "40"} | variables
    try:
        with running([*COMMAND, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
            yield Terminal(ours), process
    finally:
        os.close(ours)
        os.close(theirs)


def test_at_a_terminal_speakers_have_colours_questions_are_asked_and_text_is_only_text(pair, scripted_server):
    scripted_server([HOSTILE, "Fine."])
    with at_terminal("run", pair("  - {name: me, human: true}\nmax_turns: 3")) as (terminal, process):
        terminal.shows("me> ")
        terminal.type("Ship it.\n")
        terminal.shows("total")
        assert process.wait() == 0
    seen = terminal.seen.decode()
    assert re.search(r"\x1b\[1;36mwriter.*\x1b\[1;35mcritic.*\x1b\[1;32mme.*Ship it\.", seen, re.DOTALL)
    assert "[bold red]x[/] [/nothing] :smile:" in seen
    assert not re.search(r"\x1b\]|\x07|\x1b\[5|\x9b|\r back", seen)


@pytest.mark.parametrize(("how", "code"), [("end of input", 3), (signal.SIGINT, 130)])
def test_leaving_a_question_unanswered_prints_how_to_answer_it_later(how, code, write):
    with at_terminal("run", write("t.yaml", "agents: [{name: me, human: true}]"), "Hello?") as (terminal, process):
        terminal.shows("me> ")
        terminal.type("\x04") if how == "end of input" else process.send_signal(how)
        terminal.shows("--answer 'YOUR MESSAGE'")
        assert process.wait() == code


def test_a_terminal_that_is_not_utf8_gets_what_it_can_show(pair, scripted_server):
    scripted_server(["Café 維也納 🙂"])
    with at_terminal("run", pair("max_turns: 1"), PYTHONIOENCODING="latin-1") as (terminal, process):
        terminal.shows("total")
        assert process.wait() == 0
    assert "Café ??? ?".encode("latin-1") in terminal.seen


def test_json_stays_whole_in_any_encoding_and_holds_no_control_character(cli, pair, scripted_server):
    scripted_server(["維也納 " + HOSTILE])
    assert "\x9b" not in cli("run", pair("max_turns: 1"), "--json", "--run-id", "r").stdout
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*COMMAND, "resume", "r", "--json"], env=env, **PIPES)
    assert json.loads(done.stdout)["output"] == "維也納 " + HOSTILE


def test_parallel_replies_stream_each_under_its_own_name(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    transcript = Transcript(Screen(io.StringIO()), live=True)
    for step, name in enumerate(["ann", "ben"]):
        transcript(events.CallStarted(str(step), name, "model", "", 1, 1))
    for step, name, piece in [(0, "ann", "One "), (1, "ben", "Red "), (0, "ann", "two"), (1, "ben", "blue")]:
        transcript(events.Token(str(step), name, piece))
    lines = ["".join(segment.text for segment in line) for line in transcript.screen.render_lines(transcript)]
    transcript.close()
    assert [line[:3] if line[0] != " " else line.strip() for line in lines] == ["ann", "One two", "ben", "Red blue"]


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), ("cancel", 3)])
def test_a_run_that_is_stopped_mid_call_loses_nothing_said(how, code, cli, result_of, pair, scripted_server):
    server = scripted_server(hang_on=2)
    with running([*COMMAND, "run", pair("max_turns: 2"), "--run-id", "r"], **PIPES) as process:
        server.wait_for_hang()
        assert "being written by" in cli("resume", "r", code=1).stderr
        cli("cancel", "r") if how == "cancel" else process.send_signal(how)
        output, errors = process.communicate(timeout=120)
    assert process.returncode == code and "Traceback" not in errors
    assert "Reply 1." in output and "Stopped: cancelled" in output and "folkmoot resume r\n" in output
    assert [message["text"] for message in result_of("resume", "r")["messages"][1:]] == ["Reply 1.", "Reply 3."]


def test_a_killed_run_shows_as_crashed_and_resumes(cli, result_of, pair, scripted_server):
    server = scripted_server(hang_on=2)
    with running([*COMMAND, "run", pair("max_turns: 2"), "--run-id", "r"], **PIPES):
        server.wait_for_hang()
    assert "Status: crashed" in cli("show", "r").stdout
    (listed,), shown = result_of("runs"), result_of("show", "r")["usage"]
    assert (listed["requests"], listed["tokens"], listed["usd"]) == (2, shown["tokens"], shown["usd"])
    assert result_of("resume", "r")["usage"]["requests"] == 3


def test_a_budget_that_a_lost_call_used_up_says_so(cli, pair, scripted_server):
    server = scripted_server(hang_on=1)
    with running([*COMMAND, "run", pair(), "--run-id", "r", "--max-tokens", "2000"], **PIPES):
        server.wait_for_hang()
    assert "max_output_tokens" in cli("resume", "r", code=3).output
    assert "max_output_tokens" not in cli("run", pair(), "--max-tokens", 10, code=3).output


def test_a_closed_pipe_stops_the_spending(result_of, pair, scripted_server):
    server = scripted_server()
    with running([*COMMAND, "run", pair("max_turns: 50")], **PIPES) as process:
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
    assert len(server.requests) <= 1
    assert result_of("runs")[0]["status"] == "cancelled"


def test_help_and_version_import_next_to_nothing():
    command = [sys.executable, "-X", "importtime", "-m", "folkmoot"]
    done = subprocess.run([*command, "--help"], **PIPES)
    assert "compare" in done.stdout
    assert not re.search(r"\| +(rich|yaml|pydantic|openai|sqlite3|folkmoot\.journal)\b", done.stderr)
    assert re.fullmatch(r"folkmoot \d+\.\d+\S*\n", subprocess.run([*command, "--version"], **PIPES).stdout)


def test_the_otel_variables_turn_tracing_on(pair, scripted_server):
    scripted_server()
    env = os.environ | {"OTEL_TRACES_EXPORTER": "console"}
    done = subprocess.run([*COMMAND, "run", pair("max_turns: 1"), "--json"], env=env, **PIPES)
    assert json.loads(done.stdout)["output"] == "Reply 1."
    assert "gen_ai.request.model" in done.stderr


def test_reasoning_shows_until_the_answer_begins_and_a_retracted_reply_goes(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    transcript, shown = Transcript(Screen(io.StringIO()), live=True), []
    transcript(events.CallStarted("0", "ann", "model", "", 1, 1))
    for kind, piece in [(events.Reasoning, "Hm."), (events.Token, "Take the"), (events.Retracted, "Take the")]:
        transcript(kind("0", "ann", piece))
        title, *lines = ["".join(part.text for part in line) for line in transcript.screen.render_lines(transcript)]
        shown.append(("thinking" in title, [line.strip() for line in lines]))
    transcript.close()
    assert shown == [(True, ["Hm."]), (False, ["Take the"]), (False, [])]
