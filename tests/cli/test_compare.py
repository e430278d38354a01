import json
import re

import pytest

from folkmoot import ConfigError
from folkmoot.cli.baselines import answer_in
from folkmoot.cli.chance import differences, interval
from folkmoot.cli.grading import is_correct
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
    rows = [re.split(r"  +", line) for line in done.stdout.splitlines()[:5]]
    assert rows[0] == [
        "policy",
        "tasks",
        "calls",
        "tokens",
        "cost",
        "turns",
        "accuracy",
        "95% interval",
        "stop reasons",
    ]
    assert [(row[0], row[2], row[5], row[-1]) for row in rows[1:]] == [
        ("round_robin", "4", "4", "max_turns 2"),
        ("auto", "8", "4", "max_turns 2"),
        ("single agent", "2", "2", "done 2"),
        ("majority vote", "6", "6", "done 2"),
    ]
    assert done.stdout.count("1/2  50%") == done.stdout.count("9%-91%") == 4
    assert "auto against majority vote: won 1 and lost 1 of 2 tasks; no difference." in done.stdout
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

    whole = result_of(*command, "--max-requests", 19)
    assert len(server.requests) == 12 and [row["usage"]["requests"] for row in whole["rows"]] == [4, 2, 6]


def test_a_comparison_that_began_without_the_vote_carries_on_with_it(result_of, pair, write, scripted_server):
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
    result_of(*command, "--votes", 0, "--max-requests", 4, code=3)
    whole = result_of(*command, "--max-requests", 19)
    assert len(server.requests) == 12 and [row["tasks"] for row in whole["rows"]] == [2, 2, 2]


@pytest.mark.parametrize(
    ("replies", "flags", "output"),
    [
        (["ANSWER: 41", "6 x 7.\nANSWER: 42", "So...\n**Answer:** 42."], [], "6 x 7.\nANSWER: 42"),
        (["ANSWER: 41", "6 x 7.\nANSWER: 42", "ANSWER: 42"], ["--exact"], "42"),
        (["ANSWER: 40", "ANSWER: 41", "ANSWER: 42"], [], "ANSWER: 40"),
        (["", "ANSWER: 42", ""], [], "ANSWER: 42"),
        (["", "", ""], [], None),
    ],
)
def test_the_commonest_usable_answer_wins_the_vote(result_of, pair, write, scripted_server, replies, flags, output):
    server = scripted_server(["Team.", "Alone.", *replies])
    tasks = write("tasks.yaml", "- {task: Six times seven?, expected: 42}")
    vote = result_of("compare", pair("max_turns: 1"), tasks, "--speakers", "round_robin", *flags)["trials"][-1]
    assert (vote["policy"], vote["output"], vote["correct"]) == ("majority vote", output, "42" in str(output))
    assert server.requests[-1] == server.requests[-3]  # no voter saw another


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("The answer: maybe 3.\r\nFinal answer:\r\n**4**\r\n", "4"),
        ("ANSWER：奧斯陸", "奧斯陸"),
        ("Oslo", "Oslo"),
        ({"working": "2 + 2", "answer": 4}, 4),
        ({"city": "Oslo"}, {"city": "Oslo"}),
    ],
)
def test_a_vote_is_for_the_answer_and_not_its_working(output, answer):
    assert answer_in(output) == answer


def test_two_versions_of_a_team_are_compared_task_by_task(cli, result_of, write, scripted_server):
    scripted_server(lambda body: "42" if "Be careful" in json.dumps(body) else "41")
    team = "model: openai:gpt-6-luna\nagents:\n  - {{name: solver, instructions: {}}}\n"
    write("new.yaml", team.format("Be careful."))
    write("old.yaml", team.format("Be quick.") + "  - {name: checker}\nmax_turns: 2\n")

    def compared(tasks, run=cli):
        write("tasks.yaml", "- {task: Six times seven?, expected: 42}\n" * tasks)
        return run("compare", "new.yaml", "tasks.yaml", "--against", "old.yaml", "--votes", 0)

    few = "new.yaml against old.yaml: won 2 and lost 0 of 2 tasks; ahead, but that could be chance (p = 0.500)."
    assert few in compared(2).stdout
    enough = compared(6, result_of)
    assert [(row["policy"], row["correct"], row["turns"]) for row in enough["rows"]] == [
        ("new.yaml", 6, 6),
        ("old.yaml", 0, 12),
    ]
    assert [(one["p"], one["could_be_chance"]) for one in enough["differences"]] == [(2 / 64, False)]


@pytest.mark.parametrize(("right", "graded"), [(0, 20), (1, 29), (15, 148), (81, 263), (40, 40)])
def test_an_interval_ends_where_the_score_is_1_96_standard_errors_away(right, graded):
    low, high = interval(right, graded)
    assert 0 <= low <= right / graded <= high <= 1 and low < high
    for end in (low, high):
        assert abs(right / graded - end) == pytest.approx(1.96 * (end * (1 - end) / graded) ** 0.5, abs=1e-4)


def test_only_tasks_on_which_two_rows_differ_count_and_more_tests_need_more_evidence():
    marks = {
        "a": dict(enumerate([True] * 9 + [False] + [True] * 30)),
        "b": dict(enumerate([False] * 9 + [True] + [True] * 20)),
        "ungraded": {},
    }
    marks["c"] = marks["d"] = marks["a"]
    (alone,) = differences(marks, [("a", "b"), ("a", "ungraded")])
    assert (alone.tasks, alone.won, alone.lost, alone.p, alone.could_be_chance) == (30, 9, 1, 22 / 1024, False)
    among_three = differences(marks, [("a", "c"), ("b", "a"), ("a", "d")])
    assert [(one.p, one.could_be_chance) for one in among_three] == [(1, True), (66 / 1024, True), (1, True)]


def test_a_bad_reply_fails_one_trial_but_a_bad_key_stops_them_all(result_of, pair, write, scripted_server):
    command = ["compare", pair("max_turns: 1"), write("tasks.yaml", TASKS), "--speakers", "round_robin", "--votes", 0]
    scripted_server(["42", "", "Oslo", "Oslo"])
    assert result_of(*command)["rows"][-1]["stops"] == {"failed": 1, "done": 1}
    server = scripted_server(lambda body: Failure(401))
    assert result_of(*command, code=1)["stop"]["reason"] == "failed" and len(server.requests) == 1


def test_what_cannot_be_compared_is_refused_before_any_call(cli, pair, write, scripted_server):
    server = scripted_server()
    write("tasks.yaml", TASKS)
    assert 'Did you mean "auto"' in cli("compare", pair(), "tasks.yaml", "--speakers", "atuo", code=2).stderr
    assert "unattended" in cli("compare", pair("  - {name: me, human: true}"), "tasks.yaml", code=2).stderr
    both = ["--against", "other.yaml", "--speakers", "auto"]
    assert "Leave out --speakers" in cli("compare", pair(), "tasks.yaml", *both, code=2).stderr
    assert "other.yaml" in cli("compare", pair(), "tasks.yaml", *both[:2], code=2).stderr
    assert "Name another version" in cli("compare", pair(), "tasks.yaml", "--against", pair(), code=2).stderr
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
        ("a.json", '["a", {"task": ""}]', "a.json, entry 2: "),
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
        *((wrong, "4", False, False) for wrong in ("42", "4.5", "0.4", "-4", "4,000", "4.000", "4.05", "4.0.1", None)),
        *((same, "2400", True, True) for same in ("2,400", "2\xa0400", "2\u202f400.", "2400.0", "2,400.00")),
        ("It costs $1200000.", "1,200,000.0", True, False),
        *((wrong, "2400", False, False) for wrong in ("2.400", "2,4000", "0.2,400", "2, 400", "2,400,1")),
        ({"why": "2 + 2", "value": 4}, "4", True, True),
        ({"value": 4}, "value", False, False),
    ],
)
def test_an_answer_counts_as_a_whole_word_or_number(output, expected, within, exactly):
    assert (is_correct(output, expected, False), is_correct(output, expected, True)) == (within, exactly)
