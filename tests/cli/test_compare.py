import json
import re

import pytest

from folkmoot import ConfigError
from folkmoot.cli.trials import is_correct
from folkmoot.teamfile.tasks import Task, read_tasks
from tests.support.server import Failure

TASKS = "- {task: Six times seven?, expected: 42}\n- {task: Capital of Norway?, expected: Oslo}\n"
LISTS = {
    "a.yaml": "# Sums\n- Task: Zoë, 1+1?\n  Expected: 007\n- 任務\n",
    "a.json": '[{"task": "Zo\\u00eb, 1+1?", "expected": "007", "id": 4}, "任務"]',
    "a.JSONL": '{"Task": "Zoë, 1+1?", "expected": "007"}\n\n{"task": "任務", "expected": null}\n',
    "a.csv": 'id,task,expected\n1,"Zoë, 1+1?",007\n,,\n2,任務\n',
    "b.csv": 'Our tasks\n\n"Expected"; TASK \n007; Zoë, 1+1?\n;任務\n',
    "a.tsv": "task\texpected\nZoë, 1+1?\t007\n任務\t\n",
}


def test_policies_are_tabulated_beside_a_single_agent(cli, pair, write, scripted_server):
    def reply(body):
        return None if "response_format" in body else "Oslo" if "yourself" in json.dumps(body) else "It is 42."

    server = scripted_server(reply)
    done = cli("compare", pair("max_turns: 2"), write("tasks.yaml", TASKS), "--speakers", "Round-Robin,auto")
    rows = [re.split(r"  +", line) for line in done.stdout.splitlines()[:4]]
    assert rows[0] == ["policy", "tasks", "calls", "tokens", "cost", "turns", "accuracy", "stop reasons"]
    assert [(row[0], row[2], row[5], row[-1]) for row in rows[1:]] == [
        ("round_robin", "4", "4", "max_turns 2"),
        ("auto", "8", "4", "max_turns 2"),
        ("single agent", "2", "2", "done 2"),
    ]
    assert done.stdout.count("1/2  50%") == 3
    assert sum(int(row[3].replace(",", "")) for row in rows[1:]) == server.tokens


def test_one_budget_covers_every_trial_and_the_comparison_resumes(cli, result_of, pair, write, scripted_server):
    server = scripted_server()
    command = [
        "compare",
        pair("max_turns: 2"),
        write("tasks.yaml", TASKS),
        "--speakers",
        "round_robin",
        "--run-id",
        "c",
    ]
    part = result_of(*command, "--max-requests", 4, code=3)
    assert len(server.requests) == 4
    assert [(trial["stop"], trial["correct"]) for trial in part["trials"]] == [
        ("max_turns", False),
        ("done", False),
        ("budget", None),
    ]
    assert "compare command again" in cli("resume", "c", code=2).stderr

    whole = result_of(*command, "--max-requests", 9)
    assert len(server.requests) == 6 and [row["usage"]["requests"] for row in whole["rows"]] == [4, 2]


def test_a_bad_reply_fails_one_trial_but_a_bad_key_stops_them_all(result_of, pair, write, scripted_server):
    command = ["compare", pair("max_turns: 1"), write("tasks.yaml", TASKS), "--speakers", "round_robin"]
    scripted_server(["42", "", "Oslo", "Oslo"])
    assert result_of(*command)["rows"][-1]["stops"] == {"failed": 1, "done": 1}
    server = scripted_server(lambda body: Failure(401))
    assert result_of(*command, code=1)["stop"]["reason"] == "failed" and len(server.requests) == 1


def test_what_cannot_be_compared_is_refused_before_any_call(cli, pair, write, scripted_server):
    server = scripted_server()
    write("tasks.yaml", TASKS)
    assert 'Did you mean "auto"' in cli("compare", pair(), "tasks.yaml", "--speakers", "atuo", code=2).stderr
    assert "unattended" in cli("compare", pair("  - {name: me, human: true}"), "tasks.yaml", code=2).stderr
    assert not server.requests


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", LISTS)
def test_a_task_list_gives_the_same_tasks_however_it_was_saved(name, encoding, write):
    saved = LISTS[name].replace("\n", "\r\n").encode(encoding)
    assert read_tasks(write(f"my lists/{name}", saved)) == [Task("Zoë, 1+1?", "007"), Task("任務")]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.txt", "# only a comment\n", "a.txt: It holds no task"),
        ("a.txt", "one\ncafé\n".encode("cp1252"), "a.txt, line 2: This is not UTF-8"),
        ("a.yaml", "- task: a\n  expectd: b", 'line 2: "expectd" is not a key'),
        ("a.jsonl", '"a"\n{"task": ', "line 2: This is not valid JSON"),
        ("a.jsonl", '{"task": "a", "answer": "b"}', 'name it "expected"'),
        ("a.jsonl", '{"task": "a", "task": "b"}', "duplicate key"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.csv", "question\na", 'column named "task"'),
        ("a.csv", "task,expected\nAdd 1, 2,3", "line 2: This row has more cells"),
        ("a.csv", 'task,expected\n"a,b\nc,d', "quotes"),
        ("a.csv", "```\ntask\na\n```", "Markdown fence"),
        ("a.jsonl", '["a", "b"]', "End the file's name in .json"),
        ("a.xlsx", "", ".csv"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_task_list_is_refused_with_its_cause(name, text, words, write):
    with pytest.raises(ConfigError, match=re.escape(words)):
        read_tasks(write(name, text))


@pytest.mark.parametrize(
    ("output", "expected", "within", "exactly"),
    [
        ("OSLO.", "Oslo", True, True),
        ("It is **Oslo**, of course", "oslo", True, False),
        ("首都是奧斯陸。", "奧斯陸", True, False),
        ("So 4. Done", "4", True, False),
        *((wrong, "4", False, False) for wrong in ("42", "4.5", "0.4", "-4", "4,000", None)),
        ({"why": "2 + 2", "value": 4}, "4", True, True),
        ({"value": 4}, "value", False, False),
    ],
)
def test_an_answer_counts_as_a_whole_word_or_number(output, expected, within, exactly):
    assert (is_correct(output, expected, False), is_correct(output, expected, True)) == (within, exactly)
