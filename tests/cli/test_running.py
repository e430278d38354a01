import json
import os
import re
import shlex
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import folkmoot
from folkmoot import Agent
from folkmoot.cli.options import shown_store
from folkmoot.testing import ScriptedModel
from tests.support.server import Call, Failure

TOOLS = """
from folkmoot import tool

print("loading the tools")

@tool(needs_approval=True)
def pay(to: str) -> str:
    print("paying")
    with open("paid", "a") as file:
        file.write(to + ";")
    return "Paid " + to
"""
PAYER = """
model: openai:gpt-6-luna
task: Pay them.
agents:
  - {name: clerk, tools: [tools.py:pay]}
"""


def texts(result):
    return [message["text"] for message in result["messages"]]


def offered(output):
    return shlex.split(re.search(r"folkmoot ((resume|fork) .*)", output)[1])


def test_a_run_prints_its_transcript_why_it_stopped_and_its_costs(cli, pair, scripted_server):
    scripted_server(["Onward.", "APPROVED"])
    output = cli("run", pair("until: {says: APPROVED, by: critic}")).stdout
    assert output.startswith("user\n  Write a motto.\n\nwriter  turn 1\n  Onward.\n\ncritic  turn 2\n  APPROVED\n\n")
    assert "Stopped: done (by critic)" in output
    assert re.search(r"^writer +1 +\d+ +2 +\$0\.0000\d+$", output, re.MULTILINE)
    assert re.search(r"^total +2 ", output, re.MULTILINE)
    assert "\x1b" not in output and "resume" not in output


def test_json_is_alone_on_standard_output_whatever_the_teams_code_prints(cli, write, scripted_server):
    scripted_server([Call("pay", {"to": "Ann"}), "Done."])
    write("tools.py", TOOLS.replace("needs_approval=True", ""))
    done = cli("run", write("team.yaml", PAYER), "--json")
    assert set(json.loads(done.stdout)) == {"output", "messages", "stop", "usage", "run_id", "pending", "agreement"}
    assert done.stderr == "loading the tools\npaying\n"


def test_tool_calls_retries_and_nested_runs_are_shown(cli, write, scripted_server):
    team = """
    model: openai:gpt-6-luna
    agents:
      - name: boss
        tools: [{delegate: {name: scout}}]
    """
    scripted_server([Call("scout", {"task": "Look."}), Failure(429, headers={"Retry-After": "0.01"}), "A ship.", "Go."])
    output = cli("run", write("team.yaml", team), "What is out there?").stdout
    assert '> boss calls scout({"task": "Look."})' in output
    assert "| ! Asking again after" in output
    assert "| scout\n|   A ship.\n" in output
    assert "< scout: A ship." in output


@pytest.mark.parametrize(
    ("flag", "in_file", "variable", "used"),
    [("a", "b", "c", "a"), (None, "b", "c", "b"), (None, None, "c", "c")],
)
def test_the_model_is_the_flag_then_the_file_then_the_variable(
    flag, in_file, variable, used, cli, write, scripted_server
):
    server = scripted_server()
    write("team.yaml", "agents: [{name: one}]\n" + (f"model: openai:{in_file}" if in_file else ""))
    flags = ["--model", f"openai:{flag}"] if flag else []
    cli("run", "team.yaml", "Go.", *flags, env={"FOLKMOOT_MODEL": f"openai:{variable}"})
    assert server.requests[0]["model"] == used


def test_a_key_in_the_environment_does_not_choose_the_model(cli, write, scripted_server):
    scripted_server()
    assert re.search(r"one +local$", cli("check", write("t.yaml", "agents: [{name: one}]")).stdout, re.MULTILINE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_task_comes_from_a_file_or_standard_input_however_it_was_saved(
    encoding, result_of, pair, write, scripted_server
):
    scripted_server()
    saved = "Zoë's 任務\r\nin two lines\r\n".encode(encoding)
    from_file = result_of("run", pair("max_turns: 1"), "--task-file", write("my tasks/a task.txt", saved))
    from_input = result_of("run", "team.yaml", "-", input=saved)
    assert texts(from_file)[0] == texts(from_input)[0] == "Zoë's 任務\nin two lines"


def test_an_image_goes_with_the_task_and_is_not_needed_to_resume(cli, pair, write, scripted_server):
    server = scripted_server()
    cli("run", pair(), "--image", write("a.png", b"\x89PNG"), "--run-id", "r", "--max-requests", 1, code=3)
    os.remove("a.png")
    cli("resume", "r", "--max-requests", 4)
    assert ["data:image/png;base64,iVBORw==" in json.dumps(body) for body in server.requests] == [True] * 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "nowhere.yaml"], "Can't read nowhere.yaml"),
        (["run", "."], "Can't read ."),
        (["run", "team.yaml", " "], "task is empty"),
        (["run", "team.yaml", "caf\udce9"], "locale"),
        (["run", "team.yaml", "a", "--task-file", "b"], "task once"),
        (["run", "team.yaml", "--task-file", "legacy.txt"], "legacy.txt, line 2: This is not UTF-8"),
        (["run", "team.yaml", "--max-usd", "-1"], "zero or more"),
        (["run", "team.yaml", "--max-usd", "nan"], "zero or more"),
        (["run", "team.yaml", "--max-tokens", "many"], "--max-tokens"),
        (["run", "team.yaml", "--model", "opnai:x"], 'Did you mean "openai"'),
        (["run", "team.yaml", "--model", "anthropic:claude-haiku-4-5"], "ANTHROPIC_API_KEY"),
        (["run", "team.yaml", "--model", "openai:unpriced", "--max-usd", "1"], "needs a price"),
        (["run", "team.yaml", "--image", "nowhere.png"], "nowhere.png"),
        (["run", "team.yaml", "--run-id", ""], "run id"),
        (["run", "team.yaml", "--store", "legacy.txt"], "not a folkmoot store"),
        (["run", "code.py"], "file.py:name"),
        (["run", "code.py:numbr"], 'Did you mean "number"'),
        (["run", "code.py:number"], "not an Agent"),
        (["run", "code.py:number", "--model", "local"], "applies to team files"),
        (["run", "broken.py:x"], "broken.py, line 2: ZeroDivisionError"),
        (["resume", "r"], "no store"),
        (["rnu"], 'Did you mean "run"'),
    ],
)
def test_bad_input_is_named_with_exit_2_before_any_call(arguments, words, cli, pair, write, scripted_server):
    server = scripted_server()
    pair()
    write("legacy.txt", ("plain\ncafé " * 40).encode("cp1252"))
    write("code.py", "number = 3")
    write("broken.py", "a = 1\nb = a / 0")
    done = cli(*arguments, code=2)
    assert words in done.stderr
    assert not done.stdout and not server.requests


def test_a_provider_failure_keeps_the_transcript_and_the_bill(cli, result_of, pair, scripted_server):
    server = scripted_server(["Onward.", Failure(400, "No such luck."), "Fine."])
    done = cli("run", pair("max_turns: 2"), code=1)
    assert "Onward." in done.stdout and "Stopped: failed" in done.stdout
    assert re.search(r"^total +2 ", done.stdout, re.MULTILINE)
    assert '"critic" got no answer' in done.stderr and "No such luck." in done.stderr

    assert texts(result_of(*offered(done.stdout)))[1:] == ["Onward.", "Fine."]
    assert len(server.requests) == 3


@pytest.mark.parametrize("run_id", ["it's mine", "-r"])
def test_the_printed_command_resumes_under_a_larger_budget_without_the_team_file(run_id, cli, pair, scripted_server):
    server = scripted_server()
    team = pair("max_turns: 4\nbudget: {requests: 1, usd: 1}")
    done = cli("run", team, "--max-requests", 2, f"--run-id={run_id}", "--store", "my runs.db", code=3)
    assert "Stopped: budget" in done.stdout
    os.remove(team)
    assert "Stopped: max_turns" in cli(*offered(done.stdout)).stdout
    assert len(server.requests) == 4


def test_a_person_answers_from_another_command(cli, result_of, pair, scripted_server):
    scripted_server()
    done = cli("run", pair("  - {name: me, human: yes}\nmax_turns: 3"), "--run-id", "r", code=3)
    assert "Waiting for me" in done.stdout and offered(done.stdout) == ["resume", "r", "--answer", "YOUR MESSAGE"]
    assert texts(result_of("resume", "r", "--answer", "x=1, please"))[-1] == "x=1, please"
    assert "not waiting" in cli("resume", "r", "--answer", "Again.", code=2).stderr


def test_an_answer_with_a_wrong_or_used_id_goes_to_no_other_question(cli, result_of, pair, scripted_server):
    scripted_server()
    (first,) = result_of("run", pair("  - {name: me, human: yes}"), "--run-id", "r", code=3)["pending"]
    assert "no question" in cli("resume", "r", "--answer", "9.message=Hello.", code=2).stderr
    answer = ["resume", "r", "--answer", f"{first['id']}=Hello."]
    once = texts(result_of(*answer, code=3))
    assert texts(result_of(*answer, code=3)) == once


def test_a_tool_that_exits_fails_only_its_own_call(cli, write, scripted_server):
    server = scripted_server([Call("pay"), "It failed."])
    write("tools.py", "def pay() -> str:\n    raise SystemExit(0)")
    assert "It failed." in cli("run", write("team.yaml", PAYER)).stdout
    assert "sys.exit(0)" in server.requests[1]["messages"][-1]["content"]


def test_several_questions_are_answered_by_id(cli, result_of, write, scripted_server):
    scripted_server([[Call("pay", {"to": "Ann"}), Call("pay", {"to": "Ben"})], "Done."])
    write("tools.py", TOOLS)
    ann, ben = result_of("run", write("team.yaml", PAYER), "--run-id", "r", code=3)["pending"]
    assert offered(cli("show", "r").stdout)[2:] == ["--answer", f"{ann['id']}=yes", "--answer", f"{ben['id']}=yes"]
    assert "Several questions" in cli("resume", "r", "--answer", "yes", code=2).stderr

    assert result_of("resume", "r", "--answer", f"{ben['id']}=yes", "--answer", f"{ann['id']}=no")["output"] == "Done."
    assert Path("paid").read_text() == "Ben;"


def test_after_an_edit_the_offered_fork_keeps_what_came_before_it(cli, result_of, pair, write, scripted_server):
    server = scripted_server()
    cli("run", pair("max_turns: 2"), "--run-id", "r", "--store", "s.db")
    write("team.yaml", Path("team.yaml").read_text().replace("Criticise.", "Praise."))
    assert "has changed" in cli("resume", "r", "--store", "s.db").stderr

    refused = cli("run", "team.yaml", "--run-id", "r", "--store", "s.db", code=2)
    forked = result_of(*offered(refused.stderr))
    assert texts(forked)[1:] == ["Reply 1.", "Reply 3."]
    assert forked["usage"]["requests"] == 1 and "Praise." in json.dumps(server.requests[-1])
    assert texts(result_of("show", "r", "--store", "s.db"))[1:] == ["Reply 1.", "Reply 2."]


def test_after_an_edit_to_a_step_the_offered_fork_keeps_its_earlier_calls(cli, result_of, write, scripted_server):
    server = scripted_server()
    code = """
    from folkmoot import Agent, step

    @step
    def note(text: str) -> str:
        return text

    @step
    async def work() -> str:
        first = await Agent("one", "openai:gpt-6-luna").run("Begin.")
        await note("old")
        return (await Agent("two", "openai:gpt-6-luna").run(first.output)).output
    """
    cli("run", write("v1/flow.py", code) + ":work", "--run-id", "r", "--max-requests", 1, code=3)
    edited = write("v2/flow.py", code.replace("old", "new")) + ":work"
    refused = cli("resume", "r", "--team", edited, code=2)
    assert result_of(*offered(refused.stderr))["output"] == "Reply 2."
    assert len(server.requests) == 2
    assert "nowhere" in cli("fork", "r", "--before", "nowhere", code=2).stderr
    assert "one of --at" in cli("fork", "r", code=2).stderr


def test_a_run_can_be_resumed_and_forked_any_number_of_times(cli, result_of, pair, scripted_server):
    server = scripted_server()
    cli("run", pair(), "Given here.", "--run-id", "r", "--max-requests", 1, code=3)
    cli("resume", "r", "--max-requests", 2, code=3)
    cli("resume", "r", "--max-requests", 3, code=3)
    cli("fork", "r", "--at", 3, "--run-id", "f", "--max-requests", 0, code=3)
    assert texts(result_of("resume", "f", "--max-requests", 1)) == ["Given here.", *(f"Reply {n}." for n in "1234")]
    assert len(server.requests) == 4


def test_a_refused_fork_leaves_no_run_and_offers_one_of_the_original(cli, result_of, pair, scripted_server):
    scripted_server()
    cli("run", pair("max_turns: 2"), "--run-id", "r")
    fork = ["fork", "r", "--at", 1, "--run-id", "f"]
    assert "needs a price" in cli(*fork, "--model", "openai:unlisted", "--max-usd", 1, code=2).stderr
    refused = cli(*fork, "--model", "openai:gpt-6.2-sol", code=2)
    assert [run["id"] for run in result_of("runs")] == ["r"] and '"f"' not in refused.stderr
    assert list(result_of(*offered(refused.stderr))["usage"]["by_model"]) == ["openai:gpt-6.2-sol"]


@pytest.mark.parametrize(("slip", "advice"), [(["task.txt"], "--task-file"), (["--model", ""], "provider:name")])
def test_a_slip_on_the_command_line_costs_nothing(slip, advice, cli, pair, write, scripted_server):
    server = scripted_server()
    write("task.txt", "Write a motto.")
    assert advice in cli("run", pair(), *slip, code=2).stderr
    assert not server.requests


def test_a_fork_keeps_a_limit_that_a_flag_lowered(cli, result_of, pair, scripted_server):
    scripted_server()
    cli("run", pair("budget: {requests: 50}"), "--run-id", "r", "--max-requests", 2, code=3)
    assert result_of("fork", "r", "--at", 1, code=3)["usage"]["requests"] == 2
    assert "0 to 2" in cli("fork", "r", "--at", 9, code=2).stderr


def test_resume_takes_a_mended_team_file_when_asked(cli, result_of, pair, scripted_server):
    scripted_server()
    cli("run", pair("max_turns: 1"), "--run-id", "r")
    assert len(texts(result_of("resume", "r", "--team", pair("max_turns: 2")))) == 3


def test_a_run_that_a_script_started_asks_for_its_team_or_the_script(cli):
    Agent("one", ScriptedModel(["Hi."])).run_sync("Hello.", store="s.db", run_id="r")
    folkmoot.step(lambda: 1).run_sync(store="s.db", run_id="of-a-step")
    for command in (["resume"], ["fork", "--at", "0"]):
        assert "--team file.py:name. Or run the script" in cli(*command, "r", "--store", "s.db", code=2).stderr
        assert "Run the script again" in cli(*command, "of-a-step", "--store", "s.db", code=2).stderr


@pytest.mark.parametrize(
    ("name", "task", "output"),
    [
        ("agent", "Go.", "Reply 1."),
        ("chat", "Go.", "Reply 1."),
        ("shout", "Go.", "REPLY 1."),
        ("graph", '{"topic": "bees"}', {"topic": "bees", "text": "Reply 1."}),
    ],
)
def test_python_objects_run_and_resume_by_id(name, task, output, cli, result_of, write, scripted_server):
    scripted_server()
    code = """
    from dataclasses import dataclass
    from folkmoot import Agent, Chat, step
    from folkmoot.graph import Graph

    agent = Agent("one", "openai:gpt-6-luna")
    chat = Chat([agent], max_turns=1)

    @step
    async def shout(task: str) -> str:
        return (await agent.run(task)).output.upper()

    @dataclass
    class State:
        topic: str
        text: str = ""

    graph = Graph(State, {"write": Graph.ask(agent, "{topic}", into="text")}, {"write": "END"})
    """
    cli("run", f"{write('my code/team.py', code)}:{name}", task, "--run-id", "r", "--max-requests", 0, code=3)
    assert result_of("resume", "r", "--max-requests", 1)["output"] == output
    assert "Output:" in cli("show", "r").stdout or name in ("agent", "chat")


def test_no_key_reaches_the_store_not_even_from_a_comment(cli, write, scripted_server):
    server = scripted_server()
    team = f"""
    # the old one was sk-commented-secret
    model: {{name: "openai:x", base_url: "{server.url}", api_key: {{env: MY_KEY}}}}
    agents: [{{name: one}}]
    """
    cli("run", write("team.yaml", team), "Go.", "--store", "s.db", env={"MY_KEY": "sk-live-secret"})
    assert server.headers[0]["Authorization"] == "Bearer sk-live-secret"
    with closing(sqlite3.connect("s.db")) as db:
        stored = "".join(db.iterdump())
    assert "MY_KEY" in stored and "secret" not in stored


@pytest.mark.parametrize(
    ("store", "shown"),
    [
        ("postgresql://ann:p%40ss@db:5432/runs", "postgresql://ann@db:5432/runs"),
        ("postgresql://ann:p@s/s@db/runs", "postgresql://ann@db/runs"),
        ("postgresql://db/runs?password=pass&sslmode=require", "postgresql://db/runs?sslmode=require"),
        ("postgresql://db:5432/runs?user=ann&password=p@ss", "postgresql://db:5432/runs?user=ann"),
    ],
)
def test_a_stores_password_is_not_shown(store, shown):
    assert shown_store(store) == shown


def test_a_run_in_postgresql_resumes_by_a_command_with_no_password(cli, pair, postgres, postgres_url, scripted_server):
    scripted_server()
    paused = cli("run", pair("max_turns: 2"), "--store", postgres_url, "--max-requests", 1, code=3)
    assert postgres.password not in paused.output + cli("show", "nothing", "--store", postgres_url, code=2).output
    assert "Stopped: max_turns" in cli(*offered(paused.stdout), env={"PGPASSWORD": postgres.password}).stdout


def test_a_store_that_cannot_be_reached_is_named_without_its_password(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, and not listening
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        done = cli("runs", "--store", f"postgresql://ann:hunter2@{place}/runs", code=2)
    assert "127.0.0.1" in done.stderr and "hunter2" not in done.output


def test_the_store_is_the_flag_then_the_variable_then_a_local_file(cli, pair, scripted_server):
    scripted_server()
    cli("run", pair("max_turns: 1"), "--run-id", "a")
    cli("run", "team.yaml", "--run-id", "b", env={"FOLKMOOT_STORE": "b.db"})
    cli("run", "team.yaml", "--run-id", "c", "--store", "c.db", env={"FOLKMOOT_STORE": "b.db"})
    for run_id, store in (("a", ".folkmoot/runs.db"), ("b", "b.db"), ("c", "c.db")):
        assert folkmoot.load(run_id, store=store).stop.reason == "max_turns"


def test_runs_are_listed_shown_exported_and_pruned(cli, result_of, pair, scripted_server):
    scripted_server()
    assert "No runs" in cli("runs").stdout
    live = cli("run", pair("max_turns: 2"), "--run-id", "whole").stdout
    cli("run", "team.yaml", "Another task.", "--run-id", "part", "--max-requests", 1, code=3)

    assert [(run["id"], run["status"]) for run in result_of("runs")] == [("part", "budget"), ("whole", "max_turns")]
    assert re.fullmatch(r"run .*\npart +budget .* Another task\.\n", cli("runs", "another").stdout)
    assert cli("show", "whole").stdout == live
    assert "Reply 2." in cli("show", "whole", "--format", "Markdown").stdout
    cli("show", "whole", "-o", "run.html")
    assert "<html" in Path("run.html").read_text() and "Reply 2." in Path("run.html").read_text()
    assert 'Did you mean "whole"' in cli("show", "hole", code=2).stderr
    assert "not running" in cli("cancel", "part").stdout

    assert "not an age" in cli("prune", "--older-than", "30", code=2).stderr
    assert cli("prune", "--older-than", "1 day").stdout == "Deleted 0 runs.\n"
    assert cli("prune", "--older-than", "0s").stdout == "Deleted 1 run.\n"
    assert [run["id"] for run in result_of("runs")] == ["part"]


@pytest.mark.parametrize("answer", ["Yes please", "ok, but only Ann", " approve it"])
def test_an_approval_that_could_mean_either_is_asked_again(answer, cli, write, scripted_server):
    scripted_server([Call("pay", {"to": "Ann"}), "Done."])
    write("tools.py", TOOLS)
    cli("run", write("team.yaml", PAYER), "--run-id", "r", code=3)

    assert "could approve or decline" in cli("resume", "r", "--answer", answer, code=2).stderr
    assert not Path("paid").exists()
    cli("resume", "r", "--answer", "Yes!")
    assert Path("paid").read_text() == "Ann;"


def test_a_team_with_no_name_is_listed_by_its_file_s_and_resumes_under_another(cli, result_of, pair, scripted_server):
    scripted_server()
    Path(pair()).rename("mottoes.yaml")
    cli("run", "mottoes.yaml", "--run-id", "r", "--max-requests", 1, code=3)

    assert [run["name"] for run in result_of("runs", "mottoes")] == ["mottoes"]
    assert result_of("run", pair(), "--run-id", "r", "--max-requests", 4)["usage"]["requests"] == 4
