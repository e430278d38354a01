import asyncio
import csv
import json
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import aclosing
from pathlib import Path

import pytest
from click.testing import CliRunner

import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, Chat, ConfigError, Hooks, Human, ModelError, ReplayMismatch
from folkmoot.cli import main
from folkmoot.testing import ScriptedModel
from tests.store.conftest import place  # noqa: F401
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.server import Call, Failure


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(**settings):
    async def reply(request):
        await asyncio.sleep(0.001)
        task = request.items[0].text
        return ModelError("It broke.") if task == "bad" else task.upper()

    return Agent("echo", ScriptedModel(reply), **settings)


async def mapped(runnable, tasks, into=None, **options):
    into = {} if into is None else into
    async for key, result in runnable.map(tasks, **{"batch_id": "b", "store": "runs.db", **options}):
        into[key] = result
    return into


async def test_each_item_is_a_run_and_a_bad_one_stops_no_other():
    tasks = {"a": "one", 2: "bad", "c: #\n" * 40: "three", "empty": " "}
    results = await mapped(echo(), tasks, labels={"customer": "7"})

    assert [results[key].output for key in tasks] == ["ONE", None, "THREE", None]
    assert ("It broke" in results[2].stop.detail, "empty" in results["empty"].stop.detail) == (True, True)
    assert folkmoot.load("b:a", store="runs.db").output == "ONE"
    assert len(folkmoot.list_runs(store="runs.db", labels={"customer": "7"})) == 3


async def test_no_more_than_concurrency_run_at_once_and_closing_it_cancels_them():
    running, most = set(), 0

    async def reply(request):
        nonlocal most
        running.add(task := request.items[0].text)
        most = max(most, len(running))
        try:
            await (asyncio.sleep(0.01) if int(task) < 4 else asyncio.Event().wait())
        finally:
            running.remove(task)
        return task

    batch = Agent("a", ScriptedModel(reply)).map({n: str(n) for n in range(50)}, batch_id="closed", concurrency=3)
    async with aclosing(batch):
        assert {(await anext(batch))[0] for _ in range(4)} == {0, 1, 2, 3}

    assert (most, running) == (3, set())


async def test_the_budget_covers_every_attempt_and_a_larger_one_carries_on(place):  # noqa: F811
    tasks, agent = {n: f"task {n}" for n in range(20)}, echo()
    for budget in (Budget(requests=7), None):
        results = {}
        with pytest.raises(BudgetExceeded, match='batch "b" has used its budget of 7 requests'):
            await mapped(agent, tasks, results, store=place, concurrency=4, budget=budget)
        reasons = Counter(result.stop.reason for result in results.values())
        assert (reasons["done"], 1 <= reasons["budget"] <= 4, len(agent.model.requests)) == (7, True, 7)

    results = await mapped(agent, tasks, store=place, budget=Budget(requests=20))
    assert ([results[n].output for n in tasks], len(agent.model.requests)) == ([f"TASK {n}" for n in tasks], 20)


async def test_a_known_key_with_another_task_is_refused_before_anything_runs():
    await mapped(echo(), {"a": "one"})

    with pytest.raises(ReplayMismatch, match='another task under the key "a"'):
        await mapped(agent := echo(), {"new": "two", "a": "other"})
    assert not agent.model.requests


async def test_an_item_that_waits_can_be_answered_and_hooks_cover_each_item():
    class Guard(Hooks):
        def on_input(self, text, context):
            return text.replace("4111", "[card]")

    chat, tasks = Chat([Human("me")], max_turns=1, hooks=[Guard()]), {"a": "Card 4111?"}
    waiting = (await mapped(chat, tasks))["a"]
    await chat.resume(waiting.run_id, store="runs.db", answers={waiting.pending[0].id: "Yes."})

    assert [message.text for message in (await mapped(chat, tasks))["a"].messages] == ["Card [card]?", "Yes."]


@pytest.mark.parametrize(
    ("tasks", "options", "problem"),
    [
        (["one"], {}, "tasks is a dict"),
        ({1: "a", "1": "b"}, {}, "Two tasks have the key"),
        ({(1, 2): "a"}, {}, "text or a whole number"),
        ({}, {"batch_id": ""}, "A batch id"),
        ({}, {"concurrency": 0}, "concurrency"),
        ({}, {"budget": Budget(usd=1, key="k")}, "counted in a store"),
    ],
)
def test_a_batch_that_could_not_work_is_refused_when_it_is_made(tasks, options, problem):
    with pytest.raises(ConfigError, match=problem):
        echo().map(tasks, **{"batch_id": "b", **options})


TEAM = "model: openai:gpt-6-luna\nagents:\n  - name: sorter\n    instructions: {}\n"
TYPED = TEAM + "    output: {{type: object, properties: {{topic: {{type: string}}, status: {{type: integer}}}}}}\n"


def batch(*arguments, code=0):
    done = CliRunner().invoke(main, ["batch", "team.yaml", *arguments], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file) if path.endswith(".csv") else map(json.loads, file))


def test_the_output_has_a_column_for_each_field_and_formulas_stay_text(scripted_server):
    def reply(body):
        task = body["messages"][-1]["content"]
        return Failure(400) if task == "bad" else json.dumps({"topic": f"={task}", "status": -1})

    scripted_server(reply)
    Path("team.yaml").write_text(TYPED.format("Sort."))
    Path("tasks.csv").write_text("ID;Task\r\nz;чайник\r\n@a;bad\r\n", encoding="utf-8-sig")

    assert "1 done" in batch("tasks.csv", "--out", "out.csv", code=1).stderr
    batch("tasks.csv", "--out", "out.jsonl", code=1)

    good, bad = rows("out.csv")
    assert list(good)[:5] == ["key", "task", "topic", "output.status", "status"]
    assert list(good.values())[:5] == ["z", "чайник", "'=чайник", "-1", "done"]
    assert (bad["key"], bad["status"], "The script says no" in bad["error"]) == ("'@a", "failed", True)
    assert rows("out.jsonl")[0]["output"] == {"topic": "=чайник", "status": -1}


def test_a_spent_budget_exits_with_3_and_leaves_what_was_done_in_the_file(scripted_server):
    server = scripted_server()
    Path("team.yaml").write_text(TEAM.format("Sort."))
    Path("tasks.txt").write_text("same\nsame\nthird\n")

    stopped = batch("tasks.txt", "--out", "out.csv", "--max-requests", "2", "--concurrency", "1", code=3)
    assert ("larger one" in stopped.stderr, [row["status"] for row in rows("out.csv")]) == (
        True,
        ["done", "done", "budget"],
    )
    batch("tasks.txt", "--out", "out.csv", "--max-requests", "3")
    assert ([row["output"] for row in rows("out.csv")], len(server.requests)) == (
        ["Reply 1.", "Reply 2.", "Reply 3."],
        3,
    )


@pytest.mark.parametrize(
    ("tasks", "out", "problem"),
    [
        ("key,task\na,one\na,two\n", "out.csv", 'line 3: An earlier task has the key "a"'),
        ("task\none\n", "nowhere/out.csv", "Can't write nowhere/out.csv"),
        ("task\none\n", "out.xlsx", ".csv or .jsonl"),
        ("task\none\n", "tasks.csv", "would replace the tasks"),
    ],
)
def test_bad_files_are_refused_before_any_call(scripted_server, tasks, out, problem):
    server = scripted_server()
    Path("team.yaml").write_text(TEAM.format("Sort."))
    Path("tasks.csv").write_text(tasks)

    assert (problem in batch("tasks.csv", "--out", out, code=2).stderr, server.requests) == (True, [])


def test_500_items_killed_then_given_a_better_prompt_and_50_more_are_each_paid_for_once(scripted_server):
    server = scripted_server(lambda body: body["messages"][-1]["content"].upper(), hang_on=260)
    tasks = [f"task {number}" for number in range(550)]
    Path("team.yaml").write_text(TEAM.format("Sort."))
    Path("tasks.txt").write_text("\n".join(tasks[50:]))
    with subprocess.Popen(
        [sys.executable, "-m", "folkmoot", "batch", "team.yaml", "tasks.txt", "--out", "out.csv"]
    ) as first:
        server.wait_for_hang()
        first.kill()

    Path("team.yaml").write_text(TEAM.format("Sort with care."))
    Path("tasks.txt").write_text("\n".join(tasks))
    batch("tasks.txt", "--out", "out.csv")

    paid = Counter(body["messages"][-1]["content"] for body in server.requests)
    assert [row["output"] for row in rows("out.csv")] == [task.upper() for task in tasks]
    assert (max(paid.values()), 1 <= paid.total() - 550 <= 8) == (2, True)
    assert server.requests[-1]["messages"][0]["content"] == "Sort with care."


def test_under_an_input_hook_no_key_is_a_digest_of_its_task(scripted_server):
    scripted_server()
    Path("guard.py").write_text(
        "import folkmoot\nclass Guard(folkmoot.Hooks):\n  on_input = lambda self, text, _: text[:4]\n"
    )
    Path("team.yaml").write_text(TEAM.format("Sort.") + "hooks: guard.py:Guard\n")
    Path("tasks.txt").write_text("Card 4111\nCard 5500\n")

    for _ in range(2):
        batch("tasks.txt", "--out", "out.csv")

    assert [(row["key"], row["requests"]) for row in rows("out.csv")] == [("1", "1"), ("2", "1")]


def test_an_item_that_waits_shows_its_question_and_the_command_that_answers_it(scripted_server):
    scripted_server([Call("refund"), "Refunded."])
    Path("tools.py").write_text("def refund() -> str:\n    return 'Paid.'\n")
    Path("team.yaml").write_text(TEAM.format("Sort.") + "    tools: [{python: tools.py:refund, needs_approval: true}]")
    Path("tasks.csv").write_text("key,task\nAnn Lee,Refund me.\n")
    arguments = ["tasks.csv", "--out", "out.csv", "--store", "my runs.db"]

    command = batch(*arguments, code=3).stderr.partition("To answer it: folkmoot ")[2]
    assert rows("out.csv")[0]["error"] == '"sorter" wants to call refund({}). Approve? (yes or no)'
    assert CliRunner().invoke(main, shlex.split(command)).exit_code == 0

    batch(*arguments)
    assert rows("out.csv")[0]["output"] == "Refunded."
