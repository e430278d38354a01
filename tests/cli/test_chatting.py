"""Conversations, hooks and edited approvals, from team files and the command line."""

import subprocess
from pathlib import Path

import pytest

import folkmoot
from tests.cli.test_terminal import COMMAND, at_terminal
from tests.support.server import Call

STORE = ".folkmoot/runs.db"
DESK = """\
model: openai:gpt-6-luna
hooks: desk.py:Guard
agents:
  - name: clerk
    instructions: {python: desk.py:greeting}
    hooks: [desk.py:Guard]
    tools:
      - {python: desk.py:refund, needs_approval: desk.py:is_large, timeout: 30}
"""
CODE = """\
from pathlib import Path
from folkmoot import Blocked, Hooks

class Guard(Hooks):
    def on_input(self, text, context):
        if "password" in text:
            raise Blocked("No passwords.")
        return text.replace("4111", "[card]") + "!"

class Needy(Hooks):
    def __init__(self, words): ...

def greeting(context):
    return "Serve well."

def is_large(arguments):
    return arguments["amount"] > 50

def refund(amount: int) -> str:
    with Path("paid").open("a") as paid:
        paid.write(f"{amount} ")
    return "Refunded."

LIMIT = 50
"""


@pytest.fixture
def desk(write):
    write("desk.py", CODE)
    return write("desk.yaml", DESK)


def said():
    return [message.text for message in folkmoot.conversation("c7", store=STORE)]


def piped(desk, data):
    done = subprocess.run([*COMMAND, "chat", desk, "--conversation", "c7"], input=data, capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_run_takes_a_conversation_and_a_block_exits_with_4(cli, result_of, desk, scripted_server):
    server = scripted_server(["One.", "Two."])
    cli("run", desk, "Card 4111", "--conversation", "c7")
    blocked = result_of("run", desk, "My password", "--conversation", "c7", "--run-id", "b", code=4)
    cli("run", desk, "Again", "--conversation", "c7")

    assert blocked["stop"] == {"reason": "blocked", "by": "Guard.on_input", "detail": "No passwords."}
    assert "No passwords." in cli("show", "b").stdout
    assert said() == ["Card [card]!", "One.", "Again!", "Two."]
    assert server.requests[1]["messages"][0]["content"] == "Serve well."


def test_an_approval_can_be_edited_from_the_command_line(cli, desk, scripted_server):
    scripted_server([Call("refund", {"amount": 5}), Call("refund", {"amount": 80}), "Done."])
    cli("run", desk, "Refund me", "--run-id", "r", code=3)

    assert "amount" in cli("resume", "r", "--answer", '{"approve": {"amount": "some"}}', code=2).stderr
    cli("resume", "r", "--answer", '{"approve": {"amount": 50}}')
    assert Path("paid").read_text() == "5 50 "


def test_cancel_withdraws_a_waiting_run_s_question(cli, desk, scripted_server):
    scripted_server([Call("refund", {"amount": 80})])
    cli("run", desk, "Refund me", "--run-id", "r", code=3)

    assert "withdrawn" in cli("cancel", "r").output
    cli("resume", "r", "--answer", "yes", code=2)
    assert not Path("paid").exists()


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("hooks: desk.py:Guard", "hooks: desk.py:refund", "subclass of Hooks"),
        ("hooks: desk.py:Guard", "hooks: desk.py:Needy", "Name an instance"),
        ("desk.py:greeting", "desk.py:LIMIT", "is not a function"),
        ("desk.py:is_large", "desk.py:is_larg", 'Did you mean "is_large"'),
        ("timeout: 30", "timeout: 0", "more than 0 seconds"),
    ],
)
def test_check_names_the_line_of_a_part_that_could_not_work(cli, write, desk, scripted_server, old, new, problem):
    scripted_server()
    cli("check", desk)
    line = next(number for number, text in enumerate(DESK.splitlines(), 1) if old in text)

    error = cli("check", write(desk, DESK.replace(old, new)), code=2).stderr
    assert (problem in error, f"desk.yaml, line {line}:" in error) == (True, True)


def test_piped_lines_are_messages_and_answers(desk, scripted_server):
    scripted_server(["Hello.", Call("refund", {"amount": 80}), "Done."])

    code, out, err = piped(desk, "\ufeffПривет\r\n\r\nMy password\r\nRefund me\r\nYes".encode())

    assert (code, said(), Path("paid").read_text()) == (0, ["Привет!", "Hello.", "Refund me!", "Done."], "80 ")
    assert all(part in out for part in ("Blocked: No passwords.", "Approve?", "In all:"))
    assert "folkmoot chat desk.yaml --conversation c7" in err


def test_a_piped_line_that_is_no_answer_leaves_the_question_for_next_time(desk, scripted_server):
    scripted_server([Call("refund", {"amount": 80}), "Done.", "Bye."])

    code, _, err = piped(desk, b"Refund me\nThanks\nok\n")
    assert (code, "neither approves nor declines" in err, Path("paid").exists()) == (3, True, False)

    assert piped(desk, b'{"approve": {"amount": 60}}\nThanks\n')[0] == 0
    assert (said(), Path("paid").read_text()) == (["Refund me!", "Done.", "Thanks!", "Bye."], "60 ")


def test_at_a_terminal_lines_can_be_recalled_an_approval_edited_and_a_reply_stopped(desk, scripted_server):
    server = scripted_server([Call("refund", {"amount": 80}), "All done.", "Still here."], hang_on=3)
    with at_terminal("chat", desk, "--conversation", "c7", PROMPT_TOOLKIT_NO_CPR="1") as (terminal, process):

        def after(prompt, keys):
            terminal.shows(prompt)
            terminal.seen = b""
            terminal.type(keys)

        after(">", "Refund me\r")
        after("0m?", "edit\r")
        after('"amount":', "\x7f\x7f\x7f45}\r")
        terminal.shows("In all:")
        after(">", "\x10 too\r")  # the line before, and more
        server.wait_for_hang()
        process.send_signal(2)
        terminal.shows("Stopped: cancelled")
        after(">", "Hello?\r")
        terminal.shows("In all:")
        after(">", "\x04")
        terminal.shows("To carry on")
        assert process.wait() == 0

    assert Path("paid").read_text() == "45 "
    assert said() == ["Refund me!", "All done.", "Refund me too!", "Hello?!", "Still here."]
