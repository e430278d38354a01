"""What the API does with runs, on both stores."""

import signal
import sys
from itertools import takewhile

import pytest

from folkmoot import Agent, Chat, Human, InputNeeded
from tests.server.serving import Paced, command, pair, team_file, texts
from tests.support.programs import running, wait_until


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    return str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


def test_a_run_is_started_followed_and_read(serve):
    client = serve(pair(turns=2))

    run_id = client.start("Discuss.")
    *events, last = (event for event in client.events(run_id) if event["kind"] != "token")

    assert [event["event_id"] for event in events] == list(range(1, 14))
    assert [event["text"] for event in events if event["kind"] == "said"] == ["Discuss.", "Reply 1.", "Reply 2."]
    assert (last["kind"], last["status"], last["requests"]) == ("status", "max_turns", 2)
    run = client.run(run_id)
    assert (run["output"], run["stop"]["reason"], run["usage"]["requests"]) == ("Reply 2.", "max_turns", 2)


def test_a_listener_that_comes_back_gets_exactly_what_it_missed(serve):
    model = Paced(allowed=1)
    client = serve(pair(model))
    run_id = client.start()
    first = list(takewhile(lambda event: event.get("speaker") != "bob", client.events(run_id)))
    first = [event for event in first if "event_id" in event]
    model.allowed = 4

    rest = client.events(run_id, headers={"Last-Event-ID": str(first[-1]["event_id"])}, params={"after": 1})

    assert first + [event for event in rest if "event_id" in event] == list(client.events(run_id))[:-1]


def test_a_pause_is_answered_and_a_bad_answer_changes_nothing(serve):
    client = serve(Chat([Agent("ann", Paced()), Human("me")], max_turns=3))
    run_id = client.start()
    question = next(event["question"] for event in client.events(run_id) if event["kind"] == "asked")
    client.wait_for(run_id, "waiting")

    wrong = client.post(f"api/runs/{run_id}/answer", json={"answers": {"nope": "Hi."}})
    assert wrong.status_code == 422
    assert question["id"] in wrong.json()["detail"]
    assert client.run(run_id)["pending"] == [question]
    assert client.post(f"api/runs/{run_id}/answer", json={"answers": {question["id"]: "Hi."}}).status_code == 202

    assert texts(client.wait_for(run_id, "max_turns")) == ["Go.", "Reply 1.", "Hi.", "Reply 2."]


def test_a_cancelled_run_resumes_without_repeating_finished_calls(serve):
    model = Paced(allowed=1)
    client = serve(pair(model, turns=2))
    run_id = client.start()
    wait_until(lambda: len(model.requests) == 2)
    assert client.run(run_id)["stop"] is None
    assert client.post(f"api/runs/{run_id}/resume").status_code == 409

    client.post(f"api/runs/{run_id}/cancel")
    client.wait_for(run_id, "cancelled")
    assert client.post(f"api/runs/{run_id}/cancel").status_code == 409
    model.allowed = 3
    assert client.post(f"api/runs/{run_id}/resume").status_code == 202

    assert texts(client.wait_for(run_id, "max_turns")) == ["Go.", "Reply 1.", "Reply 3."]
    assert client.post(f"api/runs/{run_id}/resume").status_code == 409


def test_a_fork_costs_nothing_until_it_is_resumed_and_then_only_what_is_new(serve):
    client = serve(pair(turns=3))
    client.wait_for(client.start(run_id="first"), "max_turns")

    copy = client.post("api/runs/first/fork", json={"at": 2, "run_id": "second"})
    assert (copy.status_code, copy.json()["status"], copy.json()["requests"]) == (201, "ready", 0)
    client.post("api/runs/second/resume")

    run = client.wait_for("second", "max_turns")
    assert (texts(run), run["usage"]["requests"]) == (["Go.", "Reply 1.", "Reply 2.", "Reply 4."], 1)
    assert client.post("api/runs/first/fork", json={"at": 9}).status_code == 422
    assert client.post("api/runs/first/fork", json={"at": 1, "run_id": "second"}).status_code == 409


def test_runs_are_paged_newest_first_and_searched_as_plain_text(serve):
    client = serve(pair(turns=1))
    tasks = ["one", "100% two", "three", "Four'--", "five"]
    for task in tasks:
        client.start(task)

    pages, query = [], {"limit": 2}
    while query:
        page = client.get("api/runs", params=query).json()
        pages.append([run["task"] for run in page["runs"]])
        query = page["next"] and {"limit": 2, "before": page["next"]}

    assert pages == [["five", "Four'--"], ["three", "100% two"], ["one"]]
    for search, found in {"%": ["100% two"], " FOUR' ": ["Four'--"], "x\0y": []}.items():
        assert [run["task"] for run in client.get("api/runs", params={"search": search}).json()["runs"]] == found


def test_a_run_in_another_process_is_followed_live_and_cancelled(serve, store, scripted_server, tmp_path):
    models, client = scripted_server(hang_on=3), serve()
    line = [sys.executable, "-m", "folkmoot", "run", team_file(tmp_path), "Go.", "--store", store, "--run-id", "a/b c"]
    with running([*line, "--json"]):
        models.wait_for_hang()
        said = []
        for event in client.events("a%2Fb%20c"):
            said += [event["text"]] if event["kind"] == "said" else []
            if event["kind"] == "call" and len(said) == 3:
                assert client.post("api/runs/a%2Fb%20c/cancel").status_code == 202

    assert said == ["Go.", "Reply 1.", "Reply 2."]
    assert event["status"] == "cancelled"
    refused = client.post("api/runs/a%2Fb%20c/resume")
    assert refused.status_code == 409, "the server must not load the team that the store names"


def test_a_script_s_paused_run_is_answered_by_a_server_that_has_its_team(serve, store):
    chat = Chat([Human("me"), Agent("ann", Paced())], max_turns=2)
    with pytest.raises(InputNeeded) as paused:
        chat.run_sync("Go.", store=store, run_id="r")
    client = serve(chat)

    client.post("api/runs/r/answer", json={"answers": {paused.value.result.pending[0].id: "Hi."}})

    assert texts(client.wait_for("r", "max_turns")) == ["Go.", "Hi.", "Reply 1."]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_restarted_server_picks_up_its_runs(store, scripted_server, tmp_path, ending):
    models, arguments = scripted_server(hang_on=3), [team_file(tmp_path), "--store", store]
    with command(*arguments) as client:
        run_id = client.start()
        models.wait_for_hang()
        next(listener := client.events(run_id))
        client.process.send_signal(ending)
        _, errors = client.process.communicate(timeout=60)
        listener.close()
    assert (errors, client.process.returncode) == ("", 0 if ending == signal.SIGTERM else -ending)

    with command(*arguments) as client:
        run = client.wait_for(run_id, "max_turns")

    assert [message["speaker"] for message in run["messages"]] == ["user", "ann", "bob", "ann", "bob"]
    assert len(models.requests) == run["usage"]["requests"] == 5
