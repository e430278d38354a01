"""Programs on the real AgentChat, Pydantic AI, LangGraph and OpenAI Agents keep our promises under `folkmoot exec`."""

import json
from collections import Counter

import pytest

from tests.frameworks.provider import KEY, by_request
from tests.support.server import Call

TEAMS = [("on_agentchat.py", team) for team in ("round_robin", "selector", "swarm", "magentic_one")]
OTHERS = [
    *(("on_pydantic_ai.py", f"{api}:gpt-6-luna") for api in ("openai-chat", "openai-responses")),
    ("on_pydantic_ai.py", "anthropic:claude-haiku-5-5"),
    *(("on_langgraph.py", api) for api in ("chat", "responses")),
    *(("on_openai_agents.py", api) for api in ("chat_completions", "responses")),
]


def play_every_part(asked):
    """What a model says as a team's selector or orchestrator, or as a member who can hand off."""
    last = json.dumps(asked.messages[-1])
    speaker = ("scout", "writer")[int(asked.digest, 16) % 2]
    if "is_request_satisfied" in last:
        answers = {"is_request_satisfied": False, "is_in_loop": False, "is_progress_being_made": True}
        answers |= {"next_speaker": speaker, "instruction_or_question": f"Go on with {asked.digest}."}
        return json.dumps({key: {"reason": "So.", "answer": answer} for key, answer in answers.items()})
    if "select the next role" in last:
        return speaker
    handoffs = [tool for tool in asked.tools if tool.startswith("transfer_to")]
    if handoffs and (len(asked.tools) == 1 or "Rain" in json.dumps(asked.messages[-3:])):
        return Call(handoffs[0])
    return by_request(asked)


def digests(requests):
    return Counter(asked.digest for asked in requests)


@pytest.fixture(params=TEAMS + OTHERS, ids=lambda case: f"{case[0][3:-3]}-{case[1].partition(':')[0]}")
def case(request, program, provider):
    """The program, how to run it under `exec`, and what it printed, asked and was billed without us."""
    source, argument = request.param
    provider.script = play_every_part
    made = program(source)
    alone = made.alone(argument)
    assert alone.status == 0, alone.stderr
    made.printed, made.asked, made.tokens, made.marked = alone.stdout, provider.asked, provider.tokens, made.marks
    provider.asked, provider.answered, provider.tokens = [], [], 0
    (made.folder / "marks").unlink(missing_ok=True)
    flags = [] if request.param in TEAMS else ["--rerun-tools"]
    made.run = lambda *more, **options: made.exec(*flags, *more, arguments=[argument], **options)
    return made


def test_it_stops_within_its_budget_survives_a_kill_and_prints_the_same(case, provider):
    assert any(asked.stream for asked in case.asked)
    assert any(asked.ends_on_result for asked in case.asked)

    limit = 1300 + case.tokens // 6
    stopped = case.run("--max-tokens", limit)
    assert stopped.status == 3, stopped.stderr
    assert f"The budget of {limit:,} tokens has run out" in stopped.stderr
    assert 0 < provider.tokens == case.result.usage.tokens <= limit

    provider.hang_on = len(provider.asked) + 2
    assert case.run("--max-tokens", 10**6, kill_when=provider.hanging.is_set).status == -9

    done = case.run("--answer", "retry")
    assert (done.status, done.stdout) == (0, case.printed), done.stderr
    repeated = digests(provider.asked) - digests(case.asked)
    assert set(digests(provider.asked)) == set(digests(case.asked))
    assert repeated.total() <= 4, "one that the budget cut short, and at most three in flight"
    assert set(case.marks) == set(case.marked)
    assert len(case.marks) <= len(case.marked) + 1
    assert KEY.encode() not in case.stored

    asked, marks = len(provider.asked), case.marks
    again = case.run()
    assert (again.status, again.stdout, len(provider.asked), case.marks) == (0, case.printed, asked, marks)
