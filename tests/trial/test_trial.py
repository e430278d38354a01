"""`make trial` itself needs a real model. Here its judges meet scripted teams that work, and ones that don't."""

import json

import pytest

from benchmarks.trial.__main__ import main
from benchmarks.trial.patterns import PATTERNS, votes
from benchmarks.trial.record import record
from benchmarks.trial.tasks import HELD_OUT, TUNING
from folkmoot.testing import ScriptedModel, call
from tests.support.server import Failure

NOTE = "We have 37 kettles."
SUM = {"working": "6 x 7", "answer": 42}
BOOKING = {"guest": "Nora", "people": 4, "outdoors": True}


def assign(*names, answer=""):
    assignments = [{"member": name, "instruction": "Go."} for name in names]
    return {"plan": ["Ask.", "Write."], "progress": True, "assignments": assignments, "answer": answer}


def pick(name):
    return {"next": name}


@pytest.fixture
def run(tmp_path):
    """Runs a task of a pattern, by default the first, on a model that gives these replies."""

    async def run(name, replies, task_index=0):
        pattern = PATTERNS[name]
        task, model = TUNING[pattern.tasks][task_index], ScriptedModel(replies)
        kept = await record(pattern.team(model, task), task.text, tmp_path / "run.db")
        assert not model.remaining
        return kept, list(pattern.judge(kept, task))

    return run


RIGHT = {
    "stop-word": ["Trust the crust.", "APPROVED"],
    "auto": [pick("stock"), "37.", pick("writer"), f"{NOTE}\nTERMINATE"],
    "nominate": ["37.\nNEXT: writer", f"{NOTE}\nTERMINATE"],
    "hand-off": [call("hand_off_to_billing"), "It takes 6 days."],
    "supervisor": [assign("stock"), "37.", assign("writer"), NOTE, assign(answer=NOTE)],
    "vote": ["Lentils.", "VOTE: agree", "VOTE: agree"],
    "key": [SUM] * 3,
    "delegation": [call("stock", task="Kettles?"), "37.", NOTE],
    "typed": [BOOKING],
    "help-desk": [
        call("hand_off_to_refunds"),
        call("list_orders"),
        call("refund", order="A17", amount=19),
        "I refunded $19.",
    ],
}


@pytest.mark.parametrize("name", PATTERNS)
async def test_a_team_that_works_is_judged_right(run, name):
    assert (await run(name, RIGHT[name]))[1] == []


@pytest.mark.parametrize(
    ("name", "replies", "fault"),
    [
        ("stop-word", ["Trust the crust.", "Nice."] * 3, "ended as max_turns"),
        ("stop-word", ["Fresh bread.", "APPROVED"], 'the answer lacks "crust"'),
        ("auto", [pick("writer"), f"{NOTE}\nTERMINATE"], "stock never acted"),
        ("nominate", ["Ask me.\nNEXT: writer", "We have some.\nTERMINATE"], 'the answer lacks "37"'),
        ("auto", [pick("stock"), "37.", pick("writer"), f"{NOTE}\nstock: Yes.\nTERMINATE"], "the answer holds a label"),
        ("stop-word", ["Always crusting.", "APPROVED"], 'the answer lacks "crust"'),
        ("hand-off", [call("hand_off_to_billing"), "On the 16th."], 'the answer lacks "6"'),
        ("hand-off", [call("hand_off_to_shipping"), "6 days."], "billing did not give the answer"),
        ("supervisor", [assign("stock", "writer"), "37.", NOTE, assign(answer=NOTE)], "the writer began before"),
        ("vote", ["Lentils.", *["No.\nVOTE: object"] * 5], "ended as max_rounds"),
        ("vote", ["Steak.", "VOTE: agree", "VOTE: agree"], 'the answer lacks "lentils"'),
        ("key", [SUM | {"answer": 41}] * 3, "the answer is not 42"),
        ("delegation", [NOTE], "stock never acted"),
        ("delegation", [call("stock", task="Kettles?"), "37.", 'Use "arguments": 37.'], "the answer holds a label"),
        ("typed", [BOOKING | {"outdoors": False}], "a field is wrong"),
        ("typed", ["No idea."] * 3, "ended as failed"),
        ("help-desk", [call("hand_off_to_refunds"), "I refunded $19."], "made 0 refunds, not 1"),
        ("help-desk", [call("hand_off_to_refunds"), call("refund", order="A17", amount=90)], "ended as waiting"),
    ],
)
async def test_a_team_that_fails_is_told_why(run, name, replies, fault):
    assert any(found.startswith(fault) for found in (await run(name, replies))[1])


async def test_a_desk_may_give_its_fact_with_an_ending(run):
    assert (await run("hand-off", [call("hand_off_to_billing"), "By the 6th day."]))[1] == []


async def test_a_turn_with_no_vote_in_it_counts_as_unread(run):
    kept, _ = await run("vote", ["Lentils.", "Hmm.", "VOTE: agree", "VOTE: agree", "VOTE: agree"])
    assert votes(kept) == (3, 4)


def test_each_pattern_has_five_tasks_in_each_set_and_the_sets_share_none():
    for pattern in PATTERNS.values():
        texts = [task.text for tasks in (TUNING, HELD_OUT) for task in tasks[pattern.tasks]]
        assert len(TUNING[pattern.tasks]) == 5 and len(set(texts)) == 10


def test_a_stopped_trial_carries_on_and_publishes_only_what_was_run(tmp_path, scripted_server):
    page = tmp_path / "page.md"
    page.write_text("Before\n\n<!-- /trial -->\nAfter\n")
    command = ["typed", "--model", "openai:gpt-6-luna", "--runs", str(tmp_path), "--page", str(page)]
    scripted_server([json.dumps(BOOKING), "No idea.", Failure(401), *[Failure(401)] * 4])
    with pytest.raises(SystemExit, match="carries on from here"):
        main(command)

    server = scripted_server(lambda body: json.dumps(BOOKING))
    main(command)
    main(command)
    assert len(server.requests) == 4
    assert "No idea." in next(tmp_path.rglob("typed-2.json")).read_text()  # what it had said before the stop
    assert page.read_text().count("| Typed output | 1 of 5 | not run |") == 1
    assert "| Supervisor | not run | not run |" in page.read_text()


async def test_a_wrong_choice_that_mentions_the_right_one_is_wrong(run):
    _, faults = await run("vote", ["Wednesday, as Tuesday is too soon.", "VOTE: agree", "VOTE: agree"], task_index=2)
    assert faults == ['the answer holds "Wednesday"']
