"""Budgets that runs share, from flags and from team files."""

import shlex

import pytest


@pytest.fixture
def server(scripted_server):
    return scripted_server()


def test_a_keys_limit_covers_every_run_and_the_printed_command_raises_it(cli, pair, server):
    flags = ["--max-requests", 6, "--budget-key", "Ann's shop", "--max-seconds", 600]
    cli("run", pair("max_turns: 4\nbudget: {requests: 4}\n"), *flags)

    stopped = cli("run", "team.yaml", *flags, "--run-id", "r", code=3).output

    assert len(server.requests) == 6
    assert '6 requests under the key "Ann\'s shop"' in " ".join(stopped.split())
    cli("resume", "r", "--max-requests", 99, code=3)
    cli("fork", "r", "--at", 1, code=3)
    cli(*shlex.split(stopped.partition("To carry on: folkmoot ")[2]))
    assert len(server.requests) == 8


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--max-usd", 1, "--per", "day"], "Name it with --budget-key"),
        (["--budget-key", "k"], "nothing to limit"),
        (["--max-usd", 1, "--budget-key", ""], "printable characters"),
        (["--max-usd", 1, "--budget-key", "k", "--per", "week"], "'week' is not one of"),
    ],
)
def test_flags_that_make_no_keyed_budget_are_refused(cli, pair, server, flags, problem):
    assert problem in cli("run", pair(), *flags, code=2).output
    assert not server.requests


def test_a_team_file_lists_budgets_and_a_flag_outlasts_a_resume(cli, pair, server):
    pair(
        "max_turns: 4\nbudget:\n  - {requests: 3}\n  - {requests: 1, key: shop}\n  - {usd: 9, key: shop, per: Month}\n"
    )
    assert '$9 per month under the key "shop"' in cli("check", "team.yaml").output

    cli("run", "team.yaml", "--run-id", "r", code=3)
    assert len(server.requests) == 1
    cli("resume", "r", "--budget-key", "shop", "--max-requests", 4, code=3)
    assert len(server.requests) == 3
    cli("resume", "r", "--max-requests", 4)
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "budget", ["{usd: 1, per: day}", "{usd: 1, key: }", "{seconds: 1, key: k}", "[{usd: 1, key: k, per: week}]"]
)
def test_a_team_files_bad_budget_is_refused_with_its_line(cli, pair, budget):
    assert "team.yaml, line 8" in cli("check", pair(f"budget: {budget}\n"), code=2).output
