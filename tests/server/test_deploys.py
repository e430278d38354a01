"""A run that waits while its team is changed, answered through the server."""

import asyncio
import threading

import pytest

from folkmoot import Agent, Context, InputNeeded, step, tool
from folkmoot.server import create_app
from folkmoot.testing import ScriptedModel, call
from tests.server.serving import Paced, command, hosted

TEAM = """
from folkmoot import Agent, Chat, Human
from folkmoot.testing import ScriptedModel

chat = Chat([Human("me"), Agent("ann", ScriptedModel(["Hello."]))], max_turns=2)
"""


def desk(paid, instructions="Be brief.", *, can_refund=True):
    @tool(needs_approval=True)
    def refund(amount: int, context: Context) -> str:
        paid.append((context.deps, amount))
        return "Paid."

    model = ScriptedModel(lambda request: "Done." if request.items[-1].role == "tool" else call("refund", amount=80))
    return Agent("desk", model, instructions=instructions, tools=[refund] if can_refund else [])


def approve(client, run_id="r"):
    (question,) = client.wait_for(run_id, "waiting")["pending"]
    return client.post(f"api/runs/{run_id}/answer", json={"answers": {question["id"]: "yes"}})


def test_an_answer_goes_on_under_a_changed_team_with_nothing_repeated(serve):
    paid = []
    monday = serve(desk(paid))
    monday.wait_for(monday.start(run_id="r"), "waiting")
    tuesday = serve(desk(paid, "Be kind."))

    assert approve(tuesday).status_code == 202
    assert (tuesday.wait_for("r", "done")["requests"], paid) == (2, [(None, 80)])


@pytest.mark.parametrize(
    ("change", "options", "status", "cause"),
    [
        ({"instructions": "Be kind."}, {"deps": "shop", "on_change": "stop"}, 409, "instructions"),
        ({"can_refund": False}, {"deps": "shop"}, 409, "refund"),
        ({}, {}, 422, "deps"),
    ],
    ids=["changed", "the tool is gone", "no deps"],
)
def test_an_answer_that_cannot_be_used_is_refused_and_the_run_still_waits(serve, store, change, options, status, cause):
    paid = []
    with pytest.raises(InputNeeded):
        desk(paid).run_sync("Go.", store=store, run_id="r", deps="shop")
    changed = serve(desk(paid, **change), **options)
    before = list(changed.events("r"))[:-1]

    refused = approve(changed)

    assert (refused.status_code, cause in refused.json()["detail"]) == (status, True)
    assert (changed.run("r")["status"], list(changed.events("r"))[:-1], paid) == ("waiting", before, [])
    restored = serve(desk(paid), deps="shop")
    assert approve(restored).status_code == 202
    restored.wait_for("r", "done")
    assert paid == [("shop", 80)]


def test_a_run_that_cannot_be_picked_up_fails_saying_why(store):
    model = Paced(allowed=1)

    def team(instructions):
        @step
        async def twice(task: str) -> None:
            for _ in range(2):
                await Agent("ann", model, instructions=instructions).run(instructions)

        return twice

    with hosted(create_app([team("Old.")], store=store)) as client:
        client.start(run_id="r")
        next(event for event in client.events("r") if event["kind"] == "reply")

    with hosted(create_app([team("New.")], store=store)) as client:
        client.wait_for("r", "failed")
        assert "can't resume" in list(client.events("r"))[-2]["error"]


def test_resuming_a_step_that_stores_nothing_for_a_long_time_does_not_hold_up_the_response(serve):
    finish = threading.Event()

    @step
    async def slow(task: str) -> None:
        while not finish.is_set():
            await asyncio.sleep(0.01)

    client = serve(slow)
    client.post(f"api/runs/{client.start(run_id='r')}/cancel")

    assert client.post("api/runs/r/resume").json()["status"] == "running"
    finish.set()
    client.wait_for("r", "done")


def test_a_run_is_answered_after_its_project_has_moved(store, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/team.py").write_text(TEAM)
    with command(f"{tmp_path}/old/team.py:chat", "--store", store) as client:
        client.wait_for(client.start(run_id="r"), "waiting")
    (tmp_path / "old").rename(tmp_path / "new")

    with command(f"{tmp_path}/new/team.py:chat", "--store", store, "--on-change", "stop") as client:
        assert approve(client).status_code == 202
        assert client.wait_for("r", "max_turns")["output"] == "Hello."
