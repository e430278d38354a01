"""Teams, budgets, limits, streams and mounting."""

import base64
import json
import socket
import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta

import pytest
from fastapi import FastAPI

from folkmoot import Agent, Budget, Chat, ConfigError, Context, Model, prune, step
from folkmoot.errors import StoreError
from folkmoot.server import create_app
from folkmoot.service import service
from folkmoot.testing import ScriptedModel
from tests.server.serving import Paced, hosted, pair, team_file, texts
from tests.support.pdfs import pdf
from tests.support.programs import running, wait_until


def test_a_request_can_lower_the_budget_but_never_raise_it(serve):
    model = Paced()
    client = serve(pair(model, turns=9), budget=Budget(requests=3))

    too_much = client.post("api/runs", json={"task": "Go.", "budget": {"requests": 4}})
    assert (too_much.status_code, model.requests) == (422, [])
    assert "requests=3" in too_much.json()["detail"]
    assert client.wait_for(client.start(budget={"requests": None, "usd": 5}), "budget")["requests"] == 3

    run_id = client.start(budget={"requests": 1})
    assert client.wait_for(run_id, "budget")["requests"] == 1
    client.post(f"api/runs/{run_id}/resume")
    assert client.wait_for(run_id, "budget")["requests"] == 1
    assert client.post(f"api/runs/{run_id}/resume", json={"budget": {"requests": 4}}).status_code == 422
    client.post(f"api/runs/{run_id}/resume", json={"budget": {"requests": 3}})
    assert client.wait_for(run_id, "budget")["requests"] == 3


def test_a_stored_budget_above_the_server_s_is_brought_down_to_it(serve):
    generous = serve(pair(turns=9), budget=Budget(requests=50))
    generous.wait_for(generous.start(run_id="r"), "max_turns")
    client = serve(pair(turns=9), budget=Budget(requests=2))

    client.post("api/runs/r/fork", json={"at": 0, "run_id": "copy"})
    client.post("api/runs/copy/resume")

    assert client.wait_for("copy", "budget")["requests"] == 2


def test_a_team_file_brings_its_name_task_and_budget(serve, tmp_path, scripted_server):
    scripted_server()
    path = team_file(tmp_path)
    path.write_text(path.read_text() + "task: From the file.\nbudget: {requests: 2, usd: 1}\n")
    client = serve(path, pair(name="other"), budget=Budget(usd=0.5))

    team, _ = client.get("api/teams").json()
    assert (team["name"], team["task"], team["budget"]) == ("pair", "From the file.", {"requests": 2, "usd": 0.5})
    assert client.post("api/runs", json={"task": "Go."}).status_code == 422
    run = client.wait_for(client.start(None, team="pair"), "budget")
    assert texts(run)[0] == "From the file."
    assert str(tmp_path) not in json.dumps(list(client.events(run["id"])))


def test_a_step_gets_the_task_and_the_server_s_deps(serve):
    @step
    def greet(name: str, context: Context[str]) -> str:
        return f"{context.deps}, {name}"

    client = serve(greet, deps="Hello")

    assert client.wait_for(client.start("Zoë"), "done")["output"] == "Hello, Zoë"


def test_an_image_reaches_the_model(serve):
    model = Paced()
    client = serve(Agent("ann", model))
    image = {"media_type": "image/png", "base64": base64.b64encode(b"pixels").decode()}

    client.wait_for(client.start(images=[image]), "done")

    assert model.requests[0].items[0].images[0].base64 == image["base64"]


def test_a_pdf_reaches_the_model_and_a_broken_one_is_refused_by_name(serve):
    model = Paced()
    client = serve(Agent("ann", model))
    whole, broken = ({"name": "lease.pdf", "base64": base64.b64encode(data).decode()} for data in (pdf(2), pdf()[:99]))

    refused = client.post("api/runs", json={"task": "Go.", "documents": [broken]})
    client.wait_for(client.start(documents=[whole]), "done")

    assert (refused.status_code, '"lease.pdf": it is damaged' in refused.json()["detail"]) == (422, True)
    assert [(one.name, one.pages) for one in model.requests[0].items[0].documents] == [("lease.pdf", 2)]


def test_a_run_that_cannot_start_is_an_error_and_leaves_nothing(serve):
    client = serve(Agent("ann", Model("openai:no-such-price", api_key="key")))

    refused = client.post("api/runs", json={"task": "Go.", "budget": {"usd": 1}})

    assert (refused.status_code, "price" in refused.json()["detail"]) == (422, True)
    assert client.get("api/runs").json()["runs"] == []


def test_runs_past_the_limit_get_429_until_one_ends(serve):
    client = serve(pair(Paced(allowed=0)), max_runs=2)
    first, _ = client.start(), client.start()

    refused = client.post("api/runs", json={"task": "Go."})
    assert (refused.status_code, "Retry-After" in refused.headers) == (429, True)
    client.post(f"api/runs/{first}/cancel")
    client.wait_for(first, "cancelled")

    client.start()
    assert client.post("api/runs", json={"task": "Go.", "run_id": first}).status_code == 409


def test_a_reply_is_previewed_while_it_arrives_even_to_a_late_listener(serve):
    model = Paced(allowed=0)
    client = serve(pair(model))
    run_id = client.start()
    wait_until(lambda: model.requests)

    token = next(event for event in client.events(run_id) if event["kind"] == "token")

    assert token == {"kind": "token", "step": "1.0", "speaker": "ann", "text": "Reply", "offset": 0}


def test_a_client_that_never_reads_does_not_stall_the_run(serve):
    model = Paced(allowed=0)
    flood = Agent("flood", ScriptedModel(lambda _: "x" * 900_000))
    client = serve(Chat([Agent("ann", model), flood], max_turns=20))
    run_id = client.start()
    with socket.socket() as stuck:
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect(("127.0.0.1", client.base_url.port))
        stuck.sendall(f"GET /api/runs/{run_id}/events HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert stuck.recv(12) == b"HTTP/1.1 200"
        model.allowed = 99

        assert list(client.events(run_id))[-1]["status"] == "max_turns"


@dataclass
class Odd:
    ratio: float


def test_odd_values_are_still_strict_json(serve):
    def odd(messages) -> Odd:
        return Odd(float("nan"))

    client = serve(Chat([odd, Agent("ann", ScriptedModel(["a\u2028b\x85c\r\ndata: forged\n\n"]))], max_turns=2))
    run_id = client.start()

    said = [event for event in client.events(run_id) if event["kind"] == "said"]

    assert (said[1]["data"], said[2]["text"]) == ({"ratio": None}, "a\u2028b\x85c\r\ndata: forged")
    assert client.run(run_id)["messages"][1]["data"] == {"ratio": None}


def test_an_id_that_is_pruned_and_used_again_shows_the_new_run(serve, store):
    client = serve(pair(turns=1))
    client.wait_for(client.start("Old.", run_id="r"), "max_turns")
    prune(timedelta(0), store=store)
    assert client.get("api/runs/r").status_code == 404

    assert texts(client.wait_for(client.start("New.", run_id="r"), "max_turns")) == ["New.", "Reply 2."]


def test_only_the_server_s_own_crashed_runs_are_picked_up(store, scripted_server, tmp_path):
    team = team_file(tmp_path)
    models = scripted_server(hang_on=1)
    with running([sys.executable, "-m", "folkmoot", "run", team, "Go.", "--store", store, "--run-id", "foreign"]):
        models.wait_for_hang()
    model = Paced(allowed=0)
    with hosted(create_app([team, pair(model)], store=store)) as client:
        cancelled, own = client.start(team="chat"), client.start(team="chat")
        client.post(f"api/runs/{cancelled}/cancel")
    model.allowed = 99

    with hosted(create_app([team, pair(model)], store=store)) as client:
        client.wait_for(own, "max_turns")
        assert (client.run("foreign")["status"], client.run(cancelled)["status"]) == ("crashed", "cancelled")
        assert [run["requests"] for run in client.get("api/runs?search=foreign").json()["runs"]] == [1]
        assert client.run("foreign")["requests"] == 1
        client.post("api/runs/foreign/resume")
        client.wait_for("foreign", "max_turns")


def test_a_run_is_still_picked_up_if_the_store_fails_at_the_first_try(store, monkeypatch):
    model = Paced(allowed=0)
    with hosted(create_app([pair(model)], store=store)) as client:
        run_id = client.start()
    model.allowed = 99
    read_run = service.read_run

    async def fail_once(*_):
        monkeypatch.setattr(service, "read_run", read_run)
        raise StoreError("The store is restarting.")

    monkeypatch.setattr(service, "read_run", fail_once)
    monkeypatch.setattr(service, "SEARCH_SECONDS", 0.05)

    with hosted(create_app([pair(model)], store=store)) as client:
        client.wait_for(run_id, "max_turns")


def test_the_app_works_mounted_in_another_and_picks_up_there_too(store):
    model = Paced(allowed=0)

    def site():
        outer = FastAPI()
        outer.mount("/teams", create_app([pair(model)], store=store))
        return hosted(outer, "/teams")

    with site() as client:
        run_id = client.start()
        assert "<title>folkmoot</title>" in client.get("").text
    model.allowed = 99

    with site() as client:
        assert len(client.wait_for(run_id, "max_turns")["messages"]) == 5


def test_the_schema_has_every_route_of_the_api_and_none_of_the_viewer_s(serve):
    paths = serve().get("openapi.json").json()["paths"]

    actions = ("", "/events", "/answer", "/resume", "/cancel", "/fork", "/export")
    assert set(paths) == {
        "/health",
        "/api/teams",
        "/api/spend",
        "/api/conversations/{conversation_id}",
        "/api/runs",
        *(f"/api/runs/{{run_id}}{action}" for action in actions),
    }


def test_a_run_downloads_under_a_safe_name(serve, store):
    pair(turns=1).run_sync("Go.", store=store, run_id='a"b 审')

    response = serve().get('api/runs/a"b 审/export', params={"format": "markdown"})

    names = """filename="a-b--.md"; filename*=UTF-8''a-b-%E5%AE%A1.md"""
    assert response.headers["content-disposition"] == f"attachment; {names}"
    assert "> Reply 1." in response.text


@pytest.mark.parametrize(
    ("teams", "options", "message"),
    [
        ([pair(), pair()], {}, 'Two teams are named "chat"'),
        (pair(), {}, "teams is a list"),
        ([42], {}, "A team is"),
        ([], {"token": "short"}, "at least 16"),
        ([], {"token": ""}, "at least 16"),
        ([], {"max_runs": 0}, "max_runs"),
        ([], {"budget": 5}, "Budget"),
    ],
)
def test_bad_settings_are_refused_when_the_app_is_made(store, teams, options, message):
    with pytest.raises(ConfigError, match=message):
        create_app(teams, store=store, **options)


def test_a_port_in_use_is_a_plain_error(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = [sys.executable, "-m", "folkmoot", "serve", "--store", store, "--port", str(taken.getsockname()[1])]
        done = subprocess.run(line, capture_output=True, text=True, timeout=120)

    assert done.returncode == 2
    assert "Choose another --port" in done.stderr
