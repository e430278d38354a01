"""A chat or graph that is resumed after a deploy keeps what was decided, and changes only from its first live call."""

import operator
import random
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import pytest

from folkmoot import (
    END,
    MCP,
    Agent,
    Budget,
    BudgetExceeded,
    Chat,
    Graph,
    Human,
    InputNeeded,
    Memory,
    ReplayMismatch,
    speakers,
    step,
    stop,
    tool,
)
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent, order


@pytest.fixture
def run(tmp_path):
    return {"store": tmp_path / "runs.db", "run_id": "r"}


def cut(team, run, requests, task="Go."):
    """Run until that many requests have been made."""
    with pytest.raises(BudgetExceeded):
        team.run_sync(task, budget=Budget(requests=requests), **run)


def pause(team, run, task="Go."):
    with pytest.raises(InputNeeded) as paused:
        team.run_sync(task, **run)
    return paused.value.result.pending[0].id


def resume(team, run, **options):
    return team.resume_sync("r", store=run["store"], budget=Budget(requests=100), **options)


def silent(name, **options):
    """An agent that fails if it is asked anything."""
    return Agent(name, ScriptedModel([]), **options)


def orders(*names, answer="", progress=True):
    assignments = [{"member": name, "instruction": f"Job for {name}."} for name in names]
    return {"plan": ["Draft"], "progress": progress, "assignments": assignments, "answer": answer}


@dataclass
class Guess:
    answer: int


@dataclass
class Reasoned:
    answer: int
    why: str


def test_votes_and_nominations_are_replayed_as_they_were_read(run, monkeypatch):
    def team(*members):
        return Chat(members, speaker="nominate", until=stop.consensus())

    cut(team(agent("a", "Train.\nNEXT: c"), agent("b"), agent("c", "Fine.\nVOTE: agree\nNEXT: b")), run, 2)
    monkeypatch.setattr("folkmoot.chat.turns.read_vote", lambda text: ("agree" if "yes" in text else "object", ""))

    result = resume(team(silent("a"), agent("b", "Good.\nVOTE: yes"), silent("c")), run)

    assert (result.stop.reason, result.agreement.agreed, result.usage.requests) == ("consensus", ("a", "b", "c"), 3)


def test_a_changed_output_type_keeps_old_turns_and_their_retries(run):
    def team(a, b):
        return Chat([a, b], until=stop.consensus(lambda message: message.data.answer), max_turns=4)

    cut(team(agent("a", "Hm.", {"answer": 1}, output=Guess), agent("b")), run, 2)
    a, b = (agent(name, {"answer": 2, "why": "So."}, output=Reasoned) for name in "ab")

    result = resume(team(a, b), run)

    assert [message.data for message in result.messages[1:]] == [{"answer": 1}, Reasoned(2, "So."), Reasoned(2, "So.")]
    assert [item.text for item in a.model.requests[0].items if item.role == "assistant"] == ["Hm.", '{"answer": 1}']


def test_a_reply_that_was_retried_stays_retried_when_it_would_now_fit(run):
    cut(agent("a", {"answer": 1}, {"answer": 2}, output=Reasoned), run, 2)

    assert resume(silent("a", output=Guess), run).output == Guess(2)


@pytest.mark.parametrize("before", ["round_robin", "auto", "nominate", "handoff", "supervisor"])
@pytest.mark.parametrize("after", ["round_robin", "auto", "nominate", "handoff", "supervisor", "function"])
def test_any_policy_takes_over_from_any_other_at_any_call(before, after):
    def reply(request):
        fields = (request.output or {}).get("properties", {})
        if "plan" in fields or "next" in fields:
            return orders("b", "a") if "plan" in fields else "b"
        return [f"Turn {len(request.items)}.\nNEXT: b", *(call(one.name) for one in request.tools)]

    def team(policy):
        model = ScriptedModel(reply)
        speaker = (lambda messages: "a") if policy == "function" else policy
        return Chat([Agent("a", model), Agent("b", model)], speaker=speaker, max_turns=5), model

    for requests in range(1, 5):
        with pytest.raises(BudgetExceeded) as first:
            team(before)[0].run_sync("Go.", budget=Budget(requests=requests))
        kept, (chat, model) = first.value.result, team(after)

        result = chat.resume_sync(kept.run_id, budget=Budget(requests=100))

        assert result.messages[: len(kept.messages)] == kept.messages
        assert result.usage.requests == kept.usage.requests + len(model.requests)
        assert len([name for name in order(result) if name != "supervisor"]) == 5


def test_recorded_turns_outlast_new_transitions_and_a_lower_limit(run):
    cut(Chat([agent("a"), agent("b"), agent("c")]), run, 3)
    edges = {"a": ["c"], "c": ["b"], "b": ["a"]}

    with pytest.raises(ReplayMismatch, match="transitions"):
        resume(Chat([*map(silent, "abc")], transitions=edges), run, on_change="stop")
    result = resume(Chat([*map(silent, "abc")], transitions=edges, max_turns=2), run)

    assert (order(result), result.stop.reason) == (["a", "b", "c"], "max_turns")


def test_a_removed_member_s_finished_turns_stay_and_its_unfinished_one_goes_for_good(run):
    looked_up = []

    def look_up() -> str:
        looked_up.append(1)
        return "found"

    cut(Chat([agent("a"), agent("b", "B1", call("look_up"), tools=[look_up]), agent("c")]), run, 5)

    result = resume(Chat([agent("a"), agent("c")], max_turns=6), run)
    put_back = resume(Chat([silent("a"), silent("b", tools=[look_up]), silent("c")], max_turns=6), run)

    assert (order(result), looked_up) == (["a", "b", "c", "a", "c", "a"], [1])
    assert put_back.messages == result.messages


def test_a_member_with_an_open_question_cannot_be_removed(run):
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", needs_approval=True)
    question = pause(Chat([agent("a", call("pay"), tools=[pay]), agent("b")], max_turns=2), run)

    with pytest.raises(ReplayMismatch, match='"a" is gone, but its question about "pay" is open'):
        resume(Chat([silent("b")]), run, answers={question: True})
    with pytest.raises(ReplayMismatch, match='its question about "pay" is open'):
        resume(Chat([Human("a"), silent("b")]), run, answers={question: True})
    resume(Chat([agent("a", "Paid.", tools=[pay]), agent("b")], max_turns=2), run, answers={question: True})

    assert paid == [1]


def test_a_member_who_joins_during_a_parallel_opening_drafts_unseen(run):
    question = pause(Chat([agent("a", "A"), Human("me")], opening="parallel"), run)
    new = agent("new", "N")

    result = resume(
        Chat([new, silent("a"), Human("me")], opening="parallel", max_turns=3), run, answers={question: "M"}
    )

    assert (order(result), [item.text for item in new.model.requests[0].items]) == (["a", "me", "new"], ["user: Go."])


def test_a_finished_chat_within_a_run_stays_as_it_ended(run):
    def program(chat):
        @step
        async def main() -> str:
            return (await agent("next", "Done.").run((await chat.run("Go.")).output)).output

        return main

    with pytest.raises(BudgetExceeded):
        program(Chat([agent("a", "A"), agent("b", "B")], max_turns=2)).run_sync(budget=Budget(requests=2), **run)
    longer = Chat([silent("a"), silent("b")], max_turns=9, answer_by="a")

    assert program(longer).run_sync(budget=Budget(requests=3), on_change="continue", **run).output == "Done."


def test_a_supervisor_keeps_its_plan_and_its_count_of_idle_checks(run):
    def team(*decisions):
        boss = ScriptedModel(decisions)
        return Chat([agent("a")], speaker=speakers.supervisor(boss)), boss

    cut(team("Hm.", orders("a"), orders("a", progress=False))[0], run, 5)
    chat, boss = team(orders("a", progress=False), orders(answer="Enough."))

    assert resume(chat, run).output == "Enough."
    assert "1. Draft" in boss.requests[0].items[-1].text
    assert "stalled" in boss.requests[1].items[-1].text


def test_what_was_remembered_stays_when_its_writer_no_longer_writes(run):
    scribe = agent("scribe", [call("remember", fact="Likes tea."), call("remember", fact="Is shy.")], "Ok.")
    cut(Chat([scribe, agent("cook")], memory=Memory(writers=["scribe"])), run, 2)
    cook = agent("cook")

    resume(Chat([silent("scribe"), cook], memory=["No beef."], max_turns=2), run)

    assert "- No beef.\n- Likes tea.\n- Is shy." in cook.model.requests[0].instructions


@pytest.mark.parametrize("had_server", [True, False])
def test_a_server_can_be_added_or_removed_in_the_middle_of_a_turn(run, had_server):
    def note() -> str:
        return "noted"

    server = MCP([sys.executable, Path(__file__).parents[1] / "providers" / "mcp_server.py"])
    cut(agent("a", call("note"), tools=[note, server] if had_server else [note]), run, 1)
    after = agent("a", "Done.", tools=[note] if had_server else [server, note])

    assert resume(after, run).usage.requests == 2
    assert (len(after.model.requests[0].tools) == 1) == had_server


@dataclass
class Trail:
    seen: Annotated[list[str], operator.add] = field(default_factory=list)
    ok: bool = False
    draft: str = ""


class Walker:
    """Builds graphs whose nodes note each time that they really run."""

    def __init__(self):
        self.ran = []

    def node(self, name):
        def visit(state):
            self.ran.append(name)
            return {"seen": [name]}

        return visit

    def graph(self, edges, **nodes):
        nodes.setdefault("check", Graph.approval("Go on?", into="ok"))
        return Graph(Trail, {name: nodes.get(name) or self.node(name) for name in edges}, edges)


@pytest.mark.parametrize(
    ("edges", "ran"),
    [
        ({"a": "new", "new": "b", "b": "check", "check": "z", "z": END}, ["z"]),
        ({"new": "a", "a": "check", "check": "z", "z": END}, ["z"]),
        ({"check": "new", "new": "z", "z": END}, ["new", "z"]),
        ({"a": ["b", "new"], "b": "check", "new": "z", "check": "z", "z": END}, ["z"]),
    ],
)
def test_a_rewired_graph_keeps_its_path_and_takes_the_new_edges_from_there(run, edges, ran):
    walker = Walker()
    question = pause(walker.graph({"a": "b", "b": "check", "check": "z", "z": END}), run, {})

    result = resume(walker.graph(edges), run, answers={question: True})
    again = resume(walker.graph({"check": "other", "other": END}), run)

    assert walker.ran == result.output.seen == ["a", "b", *ran]
    assert again.output == result.output


def test_an_unfinished_node_that_is_gone_gives_way_to_what_took_its_place(run):
    walker = Walker()
    write = Graph.ask(agent("writer", call("nothing")), "Write.", into="draft")
    cut(walker.graph({"a": ["b", "write"], "b": "check", "write": "check", "check": END}, write=write), run, 1, {})
    graph = walker.graph({"a": ["b", "new"], "b": "check", "new": "check", "check": END})

    with pytest.raises(InputNeeded) as paused:
        resume(graph, run)
    result = resume(graph, run, answers={paused.value.result.pending[0].id: True})

    assert walker.ran == result.output.seen == ["a", "b", "new"]


def test_a_node_that_has_begun_keeps_the_task_and_question_that_it_began_with(run):
    def graph(writer, task, question):
        nodes = {"write": Graph.ask(writer, task, into="draft"), "check": Graph.approval(question, into="ok")}
        return Walker().graph({"write": "check", "check": END}, **nodes)

    pause(graph(agent("writer", "A draft."), "Write.", "Is {draft} good?"), run, {})
    changed = graph(silent("writer"), "Write well.", "Shall we print it?")

    with pytest.raises(ReplayMismatch, match='the node "write"'):
        resume(changed, run, on_change="stop")
    with pytest.raises(InputNeeded) as paused:
        resume(changed, run)
    (question,) = paused.value.result.pending
    result = resume(Walker().graph({"check": END}), run, answers={question.id: True})

    assert (question.prompt, result.output) == ("Is A draft. good?", Trail([], True, "A draft."))


def random_graph(rng, walker):
    """Some of eight nodes, of any kind, with edges that only lead onwards."""
    names = sorted(rng.sample("abcdefgh", rng.randint(3, 7)))
    edges = {}
    for index, name in enumerate(names):
        following, other = [*names, END][index + 1], rng.choice([*names[index + 1 :], END])
        ways = [following, [following, other], {other: lambda state: rng.random() < 0.5, following: True}]
        edges[name] = rng.choice(ways)
    kinds = {name: rng.choice([None, Graph.ask(agent(name), f"Task {rng.random()}", into="seen")]) for name in names}
    return walker.graph(edges, **kinds)


def test_through_any_series_of_deploys_a_graph_keeps_what_it_wrote_and_repeats_nothing():
    finished = 0
    for seed in range(25):
        rng, walker, seen = random.Random(seed), Walker(), []
        start = {"run_id": f"deploys-{seed}", "on_change": "continue"}
        for requests in (1, 2, 3, 100, 100):
            try:
                result = random_graph(rng, walker).run_sync({}, budget=Budget(requests=requests), **start)
            except BudgetExceeded as stopped:
                result = stopped.result
            except ReplayMismatch as refusal:
                assert "is gone" in str(refusal), seed
                continue
            assert result.output.seen[: len(seen)] == seen, seed
            seen = result.output.seen
        if result.stop.reason == "done":
            finished += 1
            assert sorted(walker.ran) == sorted(entry for entry in seen if len(entry) == 1), seed
            assert result.usage.requests == len(seen) - len(walker.ran), seed
    assert finished > 20
