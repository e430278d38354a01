"""Teams that are written in Python: naming one, and carrying on a run that a script began."""

from pathlib import Path

import pytest

import folkmoot
from folkmoot import InputNeeded
from folkmoot.teamfile import load_object

SHOP = """
from dataclasses import dataclass

import folkmoot
from folkmoot import Agent, Chat, Context, Graph, stop, tool
from folkmoot.testing import ScriptedModel, call

open("loaded", "w").close()


@tool(needs_approval=True)
def refund(amount: int, context: Context) -> str:
    "Refund."
    with open("paid", "a") as paid:
        print(amount, file=paid)
    return f"Paid {amount}."


def reply(request):
    calls = {"Paid 1.": call("refund", amount=2), "Paid 2.": "All paid."}
    return calls.get(request.items[-1].text, call("refund", amount=1))


@dataclass
class Case:
    text: str


async def settle(case: Case) -> dict:
    return {"text": (await clerk.run(case.text)).output}


clerk = Agent("clerk", ScriptedModel(reply), tools=[refund])
flow: Graph = Graph(Case, nodes={"settle": settle}, edges={"settle": folkmoot.END})
desk = folkmoot.Chat([clerk], name="desk", until=stop.replies())
"""


@pytest.fixture
def shop(write):
    return write("shop.py", SHOP)


def pause(name, task="Refund me.", **options):
    with pytest.raises(InputNeeded):
        load_object(f"shop.py:{name}").run_sync(task, store=".folkmoot/runs.db", run_id="r", **options)


@pytest.mark.parametrize("command", ["run", "chat", "check", "serve"])
def test_a_file_with_no_name_offers_its_teams_without_being_run(command, cli, shop):
    assert "Did you mean shop.py:desk? It also has shop.py:flow, shop.py:clerk." in cli(command, shop, code=2).stderr
    assert not Path("loaded").exists()


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("@folkmoot.step\nasync def plan(): ...", "Did you mean 'my team.py:plan'?"),
        ("class Counter(Actor): ...", "Did you mean 'my team.py:Counter'?"),
        (b"\xef\xbb\xbfa = Agent[int]()\r\na = Agent()\r\n", "Did you mean 'my team.py:a'?\n"),
        ("team = build()", "Write it as file.py:name"),
        ("team = Agent(", "Write it as file.py:name"),
        (b"\xff\0", "Write it as file.py:name"),
    ],
)
def test_the_offer_can_be_pasted_and_any_file_gets_some_advice(code, advice, cli, write):
    assert advice in cli("run", write("my team.py", code), code=2).stderr


def test_a_module_s_name_or_the_wrong_object_is_put_right(cli, shop, write):
    write("apps/web.py", "from fastapi import FastAPI\napp = FastAPI()")

    assert "as shop.py:desk." in cli("run", "shop:desk", code=2).stderr
    assert "as apps/web.py:app." in cli("run", "apps.web:app", code=2).stderr
    assert "Did you mean shop.py:desk?" in cli("run", "shop.py:reply", code=2).stderr
    assert "uvicorn web:app" in cli("serve", "apps/web.py:app", code=2).stderr


@pytest.mark.parametrize(
    ("name", "task", "options", "output"),
    [
        ("clerk", "Refund me.", {}, "All paid."),
        ("desk", "Refund me.", {"conversation_id": "ann"}, "All paid."),
        ("flow", {"text": "Refund me."}, {}, {"text": "All paid."}),
    ],
)
def test_a_script_s_run_goes_on_once_its_team_is_named(name, task, options, output, cli, result_of, shop):
    pause(name, task, **options)

    cli("resume", "r", "--team", f"shop.py:{name}", "--answer", "yes", code=3)
    result = result_of("resume", "r", "--answer", "yes")

    assert (result["output"], result["usage"]["requests"]) == (output, 3)
    assert Path("paid").read_text() == "1\n2\n"


def test_a_script_s_run_can_be_forked_with_its_team(cli, shop):
    pause("desk")
    cli("fork", "r", "--at", "0", "--team", "shop.py:desk", "--run-id", "copy", code=3)
    assert folkmoot.load("copy", store=".folkmoot/runs.db").pending[0].arguments == {"amount": 1}


@pytest.mark.parametrize(("team", "options", "words"), [("clerk", {}, '"desk"'), ("desk", {"deps": "ann"}, "deps")])
def test_a_script_s_run_still_waits_if_the_team_is_another_or_needs_its_deps(team, options, words, cli, shop):
    pause("desk", **options)

    assert words in cli("resume", "r", "--team", f"shop.py:{team}", "--answer", "yes", code=2).stderr

    assert folkmoot.load("r", store=".folkmoot/runs.db").pending
    assert not Path("paid").exists()


def test_a_conversation_s_id_in_place_of_a_run_s_leads_to_its_latest_run(cli, shop):
    pause("desk", conversation_id="ann")
    assert 'is a conversation, not a run. Its latest run is "r".' in cli("show", "ann", code=2).stderr
