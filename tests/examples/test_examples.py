"""The examples, run as their comments say, on a scripted server. The demo also runs on real models."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from folkmoot.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = "openai:gpt-6-luna"


@pytest.fixture
def run(tmp_path):
    def run(command, *files, model=MODEL):
        arguments = [command, *(str(EXAMPLES / file) for file in files), "--model", model, "--json"]
        done = CliRunner().invoke(main, [*arguments, "--store", str(tmp_path / "runs.db")], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run


def speakers(result):
    return [message["speaker"] for message in result["messages"][1:]]


@pytest.mark.parametrize("where", ["in process", "llama-server"])
def test_the_demo_holds_a_chat_on_a_real_model(where, run, request, monkeypatch):
    if where == "llama-server":
        monkeypatch.setenv("OPENAI_BASE_URL", request.getfixturevalue("llama_server"))
    model = "openai:smollm" if where == "llama-server" else f"local:{request.getfixturevalue('local_gguf')}"
    result = run("run", "demo.yaml", model=model)
    assert len(set(speakers(result))) == result["usage"]["requests"] == 3
    assert all(message["text"] for message in result["messages"]) and not result["usage"]["estimated"]


def test_only_the_writer_ends_the_market_brief(run, scripted_server):
    scripted_server(["Facts.", "Go on and PUBLISH", "The brief. PUBLISH"])
    result = run("run", "market_brief.yaml")
    assert (result["output"], result["stop"]) == ("The brief.", {"reason": "done", "by": "writer"})


def test_the_critics_objection_sends_the_floor_back_to_the_writer(run, scripted_server):
    scripted_server(["Facts.", "Risks.", "A draft.", "No source for that.", "The brief.", "APPROVED"])
    result = run("run", "reviewed_brief.yaml")
    assert speakers(result) == ["researcher", "analyst", "writer", "critic", "writer", "critic"]
    assert (result["output"], result["usage"]["requests"]) == ("The brief.", 6)


def test_auto_pays_twice_the_calls_of_round_robin(scripted_server):
    scripted_server()
    command = [sys.executable, EXAMPLES / "round_robin_or_auto.py", MODEL]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.fullmatch(r"round_robin: 6 turns, 6 calls, .*\$0\.\d+.*\nauto: 6 turns, 12 calls, .*\n", output)


def test_the_solvers_are_compared_on_the_puzzles(run, scripted_server):
    def reply(body):
        if "You supervise" in body["messages"][0]["content"]:
            return json.dumps({"plan": [], "progress": True, "assignments": [], "answer": "51"})
        return None if "response_format" in body else "51. CHECKED"

    scripted_server(reply)
    rows = run("compare", "solvers.yaml", "puzzles.yaml")["rows"]
    assert [row["policy"] for row in rows] == [
        "round_robin",
        "auto",
        "nominate",
        "supervisor",
        "single agent",
        "majority vote",
    ]
    assert {(row["correct"], row["graded"]) for row in rows} == {(1, 3)}


@pytest.mark.parametrize("speaker", ["round_robin", "supervisor"])
@pytest.mark.parametrize(
    ("file", "names", "fact"),
    [
        ("trip.yaml", ["planner", "food adviser", "transport adviser", "reviewer"], "no beef"),
        ("trip.zh-TW.yaml", ["行程規劃師", "美食顧問", "交通顧問", "審查員"], "不吃牛肉"),
    ],
)
def test_the_vienna_trip_ends_when_no_conflict_is_left(file, names, fact, speaker, run, tmp_path, scripted_server):
    def entries(what):
        return [{"day": 1, "start": "12:00", "end": "13:00", "what": what}]

    def orders(*members):
        assignments = [{"member": member, "instruction": "Do your part."} for member in members]
        return [{"plan": ["Draft.", "Review."], "progress": True, "assignments": assignments, "answer": ""}]

    final = {"conflicts": [], "itinerary": entries("Pork schnitzel")}
    script = {
        "sights": [{"sights": entries("Belvedere")}] * 2,
        "meals": [{"meals": entries("Tafelspitz")}, {"meals": entries("Pork schnitzel")}],
        "journeys": [{"journeys": entries("Tram D")}] * 2,
        "conflicts": [{"conflicts": ["Tafelspitz is beef."], "itinerary": []}, final],
        "plan": (orders(*names[:3]) + orders(names[3])) * 2,
    }

    def reply(body):
        wanted = body["response_format"]["json_schema"]["schema"]["properties"]
        return json.dumps(next(script[key] for key in script if key in wanted).pop(0))

    server = scripted_server(reply)
    team = (EXAMPLES / "vienna" / file).read_text("utf-8").replace("\nspeaker: round_robin", f"\nspeaker: {speaker}")
    (tmp_path / file).write_text(team, "utf-8")
    result = run("run", tmp_path / file)

    assert [name for name in speakers(result) if name != "supervisor"] == names * 2
    assert ("supervisor" in speakers(result)) == (speaker == "supervisor")
    assert (result["output"], result["stop"]) == (final, {"reason": "done", "by": names[3]})
    assert all(fact in body["messages"][0]["content"] for body in server.requests)
