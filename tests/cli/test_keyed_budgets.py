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
