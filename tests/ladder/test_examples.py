"""Each example runs as a user would run it, with a scripted server for its model."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import Call

EXAMPLES = Path(__file__).parents[2] / "examples/ladder"


@pytest.fixture
def example(tmp_path):
    def run(name, *arguments, exit_code=0, **env):
        done = subprocess.run(
            [sys.executable, EXAMPLES / name, *arguments],
            cwd=tmp_path,
            env={**os.environ, "FOLKMOOT_MODEL": "openai:gpt-6.2-sol", **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (exit_code, "")
        return done.stdout

    return run


def last_sent(server, request):
    return server.requests[request]["messages"][-1]["content"]


def test_the_picker_has_the_cheaper_model_write_the_jokes(example, scripted_server):
    server = scripted_server([Call("joker", {"task": "Bees."}), '{"value": ["Buzz.", "Hum."]}', "Hum."])
    printed = example("jokes.py", CHEAP_MODEL="openai:gpt-6-luna")
    assert printed.startswith("Hum.\npicker: 2 requests") and "joker: 1 requests" in printed
    assert [body["model"] for body in server.requests] == ["gpt-6.2-sol", "gpt-6-luna", "gpt-6.2-sol"]


def test_a_seat_is_chosen_only_if_a_flight_was_found(example, scripted_server):
    server = scripted_server(['{"number": "FM204"}', '{"row": 3, "letter": "A"}', '{"reason": "None goes."}'])
    assert example("flight.py") == "Flight FM204, seat 3A\n"
    assert "FM205" in last_sent(server, 0) and "by a window" in last_sent(server, 1)
    assert example("flight.py", "To the moon.") == "No flight: None goes.\n"


def test_the_lesson_is_tried_on_a_student_and_a_second_run_is_free(example, scripted_server):
    server = scripted_server(["Tilt.", '{"questions": ["Why?"]}', Call("student", {"task": "Try."}), "Lost.", "Redo."])
    assert example("lesson.py") == example("lesson.py") == "Tilt.\n\nWhy?\n\nRedo.\n"
    assert (len(server.requests), last_sent(server, 4)) == (5, "Lost.")


def test_the_notice_is_redrafted_until_it_is_approved_from_another_process(example, scripted_server):
    server = scripted_server(["No lift.", "Sorry, no lift."])
    first = example("approval.py", exit_code=3)
    second = example("approval.py", *first.split()[-3:-1], "Say sorry", exit_code=3)
    assert example("approval.py", *second.split()[-3:]) == "Approved: Sorry, no lift.\n"
    assert "Say sorry" in last_sent(server, 1)


def test_the_coder_sees_each_error_until_the_script_works(example, scripted_server):
    server = scripted_server(["```python\nprint(mean)\n```\nFIXED", "```python\nprint((3 + 4 + 8) / 3)\n```\nFIXED"])
    assert example("fix_script.py").endswith("Output:\n5.0\n\nStopped: done\n")
    assert "TypeError" in last_sent(server, 0) and "NameError" in last_sent(server, 1)


def test_the_researcher_plans_delegates_and_writes_a_report(example, scripted_server, tmp_path):
    server = scripted_server(
        [
            [Call("write_plan", {"todos": [{"task": "Find the grant"}]}), Call("reader", {"task": "Any grant?"})],
            Call("search_files", {"text": "grant"}),
            "7,500 pounds.",
            Call("write_file", {"path": "report.md", "text": "Get one."}),
            "Yes.",
        ]
    )
    assert example("research.py").startswith("Yes.\n")
    assert "sources/quotes.md, offset 28: A heat pump" in last_sent(server, 2)
    (folder,) = tmp_path.glob("research-*")
    assert [(folder / name).read_text() for name in ("plan.md", "report.md")] == ["- [ ] Find the grant\n", "Get one."]
