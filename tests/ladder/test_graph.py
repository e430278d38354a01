import asyncio
import functools
import itertools
import operator
import random
import re
import uuid
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, model_validator

from folkmoot import (
    END,
    Agent,
    Budget,
    BudgetExceeded,
    Chat,
    ConfigError,
    Context,
    Graph,
    InputNeeded,
    ReplayMismatch,
    RunFailed,
    events,
    step,
)
from folkmoot.testing import ScriptedModel


@dataclass
class State:
    topic: str = "tea"
    text: str = ""
    count: int = 0
    approved: bool = False
    trail: Annotated[list[str], operator.add] = field(default_factory=list)


def mark(name, **changes):
    async def node(state):
        return {"trail": [name], **changes}

    return node


def traced(edges, **settings):
    return Graph(State, {name: mark(name) for name in edges}, edges, **settings)


def after(name, times):
    return lambda state: state.trail.count(name) >= times


@pytest.fixture
def stored(tmp_path):
    return {"store": tmp_path / "runs.db", "run_id": "run"}


def test_functions_agents_chats_and_graphs_are_nodes():
    writer = ScriptedModel(["A draft."])
    panel = Chat([Agent("a", ScriptedModel(["Long."])), Agent("b", ScriptedModel(["Fine."]))], max_turns=2)

    @dataclass
    class Outer(State):
        inner: State | None = None

    @step
    def measure(state: Outer) -> dict[str, int]:
        return {"count": len(state.text)}

    graph = Graph(
        Outer,
        {
            "write": Graph.ask(Agent("writer", writer), "Write about {topic}.", into="text"),
            "review": Graph.ask(panel, lambda state: f"Review: {state.text}", into="trail"),
            "measure": measure,
            "nest": Graph.ask(traced({"x": END}), lambda state: {"topic": state.text}, into="inner"),
        },
        {"write": "review", "review": "measure", "measure": "nest", "nest": END},
    )

    result = graph.run_sync(Outer("{bees}"))

    assert result.output == Outer("{bees}", "A draft.", 8, trail=["Fine."], inner=State("A draft.", trail=["x"]))
    assert writer.requests[0].items[0].text == "Write about {bees}."
    assert (result.stop.reason, set(result.usage.by_agent)) == ("done", {"writer", "a", "b"})
    assert [message.speaker for message in result.messages] == ["user", "writer", "user", "a", "b"]


@pytest.mark.parametrize(
    ("edges", "trail"),
    [
        ({"hub": {END: after("y", 1), "y": after("x", 1), "x": True}, "x": "hub", "y": "hub"}, "hub x hub y hub"),
        ({"s": ["a", "b"], "a": "j", "b": "b2", "b2": "b3", "b3": "j", "j": END}, "s a b b2 b3 j"),
        ({"s": ["a", "j"], "a": "j", "j": END}, "s a j"),
        ({"s": ["a", "b"], "a": "j", "b": {"j": after("b", 9), END: True}, "j": END}, "s a b j"),
        (
            {"s": ["a", "while"], "a": "j", "while": {"j": after("do", 2), "do": True}, "do": "while", "j": END},
            "s a while do while do while j",
        ),
        (
            {"s": ["a", "b"], "a": "j", "b": "c", "c": "j", "j": {END: after("j", 2), "s": True}},
            "s a b c j s a b c j",
        ),
        ({"s": {("a", "b"): after("s", 1), END: True}, "a": END, "b": END}, "s a b"),
    ],
    ids=["cycle", "uneven", "empty branch", "branch ends", "loop in branch", "loop round fork", "conditional fork"],
)
def test_nodes_run_in_the_order_of_the_edges_and_a_join_runs_once(edges, trail):
    assert traced(edges).run_sync({}).output.trail == trail.split()


@pytest.mark.parametrize("seed", range(20))
async def test_in_any_acyclic_graph_each_node_runs_once_after_all_that_lead_to_it(seed):
    pick = random.Random(seed)
    names = [f"n{number}" for number in range(pick.randrange(2, 14))]
    edges = {name: [] for name in pick.sample(names, len(names))}
    for number, name in enumerate(names[1:], 1):
        for earlier in pick.sample(names[:number], pick.randint(1, min(number, 3))):
            edges[earlier].append(name)

    trail = (await traced({name: to or END for name, to in edges.items()}, first="n0").run({})).output.trail

    assert sorted(trail) == sorted(names)
    assert all(trail.index(name) < trail.index(target) for name in edges for target in edges[name])


async def test_branches_run_at_once_and_merge_in_declared_order_whichever_ends_first():
    b_ended = asyncio.Event()

    async def a(state):
        await asyncio.wait_for(b_ended.wait(), 60)
        return {"trail": ["a"]}

    async def b(state):
        b_ended.set()
        return {"trail": ["b"]}

    graph = Graph(State, {"a": a, "b": b}, {"a": END, "b": END}, first=["b", "a"])
    assert (await graph.run({})).output.trail == ["a", "b"]


@pytest.mark.parametrize("rival", ["b", "b2"])
def test_parallel_writes_to_one_field_are_an_error_that_names_both(rival):
    nodes = {"a": mark("a", text="A"), "b": mark("b"), "b2": mark("b2")} | {rival: mark(rival, text="B")}
    graph = Graph(State, nodes, {"a": END, "b": "b2", "b2": END}, first=["a", "b"])
    with pytest.raises(RunFailed, match=f'"a" and "{rival}" both set "text"'):
        graph.run_sync({})


def test_a_branch_may_replace_what_came_before_it_and_a_join_what_its_branches_wrote():
    nodes = {"s": mark("s", text="S"), "a": mark("a", text="A"), "b": mark("b"), "j": mark("j", text="J")}
    assert Graph(State, nodes, {"s": ["a", "b"], "a": "j", "b": "j", "j": END}).run_sync({}).output.text == "J"


def test_a_loop_stops_at_the_step_limit_and_goes_on_under_a_higher_one(stored):
    visits = []

    def count(state):
        visits.append(state.count)
        return {"count": state.count + 1}

    def graph(max_steps):
        edges = {"count": {END: lambda state: state.count == 5, "count": True}}
        return Graph(State, {"count": count}, edges, max_steps=max_steps)

    cut = graph(3).run_sync({}, **stored)
    assert (cut.stop.reason, cut.stop.by, cut.output.count) == ("max_turns", "max_steps", 3)
    assert graph(5).run_sync({}, **stored).stop.reason == "done"
    assert visits == [0, 1, 2, 3, 4]


def test_when_no_condition_holds_the_run_ends_at_a_dead_end_that_names_the_node():
    result = traced({"a": {"b": lambda state: state.approved}, "b": END}).run_sync({})
    assert (result.stop.reason, result.stop.by, result.output.trail) == ("dead_end", "a", ["a"])


def test_an_approval_pauses_and_a_refusal_goes_round_again_with_the_feedback(stored):
    model = ScriptedModel(["Long.", "Short."])
    graph = Graph(
        State,
        {
            "write": Graph.ask(Agent("writer", model), "Write. {trail}", into="text"),
            "review": Graph.approval("Publish {text!r}?", into="approved", feedback="trail"),
        },
        {"write": "review", "review": {END: lambda state: state.approved, "write": True}},
    )
    answers = {}
    for shown, answer in [("Publish 'Long.'?", "Shorter"), ("Publish 'Short.'?", " YES ")]:
        with pytest.raises(InputNeeded) as paused:
            graph.run_sync({}, answers=answers, **stored)
        (question,) = paused.value.result.pending
        assert (question.about, question.prompt) == ("review", shown)
        answers = {question.id: answer}

    assert graph.run_sync({}, answers=answers, **stored).output == State("tea", "Short.", 0, True, ["Shorter"])
    assert model.requests[1].items[0].text == "Write. ['Shorter']"


def test_parallel_stages_that_stop_on_budget_finish_under_a_larger_one_with_no_call_repeated(stored):
    model = ScriptedModel(lambda request: request.items[0].text.upper())
    stages = [["a", "b", "c"], ["d", "e", "f"]]
    nodes = {name: Graph.ask(Agent(name, model), name, into="trail") for name in itertools.chain(*stages)}
    graph = Graph(State, nodes, dict.fromkeys(stages[0], stages[1]) | dict.fromkeys(stages[1], END), first=stages[0])

    with pytest.raises(BudgetExceeded) as stopped:
        graph.run_sync({}, budget=Budget(requests=4), **stored)
    assert (len(model.requests), stopped.value.result.output.trail) == (4, list("ABC"))
    result = graph.run_sync({}, budget=Budget(requests=6), **stored)

    assert result.output.trail == list("ABCDEF")
    assert sorted(request.items[0].text for request in model.requests) == list("abcdef")


def test_a_replay_has_the_same_defaults_choices_and_typed_values(stored):
    @dataclass
    class Dated:
        id: uuid.UUID = field(default_factory=uuid.uuid4)
        due: tuple[date, bytes] | None = None

    coin = iter([True, False])
    graph = Graph(
        Dated,
        {"toss": lambda state: None, "set": lambda state: {"due": (date(2030, 1, 2), b"\xff")}},
        {"toss": {"set": lambda state: next(coin), END: True}, "set": END},
    )
    first = graph.run_sync({}, **stored).output
    assert first.due == (date(2030, 1, 2), b"\xff")
    assert graph.run_sync({}, **stored).output == first


def test_a_graph_that_was_rewired_does_not_resume(stored):
    traced({"a": "b", "b": "c", "c": END}).run_sync({}, **stored)
    with pytest.raises(ReplayMismatch, match=r'the way on from "a".*its edges'):
        traced({"a": "c", "c": "b", "b": END}).run_sync({}, **stored)


def test_an_update_that_the_state_refuses_is_not_recorded_so_the_mended_node_runs(stored):
    class Range(BaseModel):
        low: int = Field(0, ge=0, alias="from")
        high: int = 5

        @model_validator(mode="after")
        def in_order(self):
            assert self.low <= self.high, "out of order"
            return self

    def run(low):
        return Graph(Range, {"set": lambda state: {"low": low}}, {"set": END}).run_sync(Range(), **stored)

    for low, complaint in [(-1, "greater than or equal to 0"), (9, "out of order")]:
        with pytest.raises(RunFailed, match=complaint):
            run(low)
    assert run(3).output.low == 3


@pytest.mark.parametrize(
    ("node", "complaint"),
    [
        (lambda state: {"txet": "a"}, 'sets "txet", which is no field. Did you mean "text"'),
        (lambda state: {"count": "many"}, 'sets "count" to a value that does not fit it: Input should be'),
        (lambda state: state.trail.append("a"), "changed the state in place"),
        (lambda state: state, "returned a State"),
    ],
)
def test_a_bad_update_names_its_node(node, complaint):
    with pytest.raises(RunFailed, match=f'The node "a" {complaint}'):
        Graph(State, {"a": node}, {"a": END}).run_sync({})


async def test_a_node_gets_deps_and_each_visit_is_an_event():
    def greet(state: State, context: Context[str]):
        return {"text": context.deps}

    graph = Graph(State, {"greet": greet, "b": mark("b")}, {"greet": "b", "b": END})
    seen = [event async for event in graph.stream({}, deps="hello")]
    assert [event.speaker for event in seen if isinstance(event, events.TurnStarted)] == ["greet", "b"]
    assert seen[-1].result.output.text == "hello"


@pytest.mark.parametrize(
    ("edges", "complaint"),
    [
        ({"write": "reveiw", "review": END}, 'leads to "reveiw", which is not a node. Did you mean "review"'),
        ({"write": "review", "review": END, "print": END}, 'An edge leaves "print"'),
        ({"write": "review"}, 'No edge leaves "review"'),
        ({"write": END, "review": END}, 'from the start to "review"'),
        ({"write": "review", "review": "write"}, 'never finish from "write", "review": it has a loop with no exit'),
        ({"write": "review", "review": ["write", END]}, "loop with no exit"),
        ({"write": {"review": True, END: bool}, "review": END}, "True for the last choice"),
        ({"write": lambda state: "review", "review": END}, r"\{name: condition\}"),
    ],
)
def test_bad_edges_are_refused_when_the_graph_is_built(edges, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Graph(State, {"write": mark("write"), "review": mark("review")}, edges)


WRITER = Agent("writer", ScriptedModel([]))


@pytest.mark.parametrize(
    ("node", "complaint"),
    [
        (WRITER, r"Graph.ask\(writer"),
        (Graph.ask(WRITER, "On {topik}", into="text"), 'Did you mean "topic"'),
        (Graph.ask(WRITER, "On {", into="text"), "Write a brace as two"),
        (Graph.ask(WRITER, "Go", into="texts"), 'Did you mean "text"'),
        (Graph.approval("Go?", into="approved", feedback="notes"), '"notes", which is no field'),
        (lambda: None, "must take the state"),
        ("write", "must be a function"),
    ],
)
def test_bad_nodes_are_refused_when_the_graph_is_built(node, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Graph(State, {"a": node}, {"a": END})


def test_a_state_that_cannot_be_stored_or_a_bad_first_state_is_refused():
    @dataclass
    class Live:
        lock: asyncio.Lock

    for state, complaint in [(dict, "dataclass or a pydantic model"), (Live, "can't be stored")]:
        with pytest.raises(ConfigError, match=complaint):
            Graph(state, {"a": mark("a")}, {"a": END})
    for first in ("tea", {"count": "many"}, {"colour": 1}, State(count=None)):
        with pytest.raises(ConfigError, match="State"):
            traced({"a": END}).run_sync(first)


def test_a_late_node_whose_model_has_no_price_stops_the_run_before_any_call():
    priced = ScriptedModel(["Hi."], price=(1, 1))
    nodes = {"a": Graph.ask(Agent("a", priced), "Go", into="text"), "b": Graph.ask(WRITER, "Go", into="text")}
    with pytest.raises(ConfigError, match="price"):
        Graph(State, nodes, {"a": "b", "b": END}).run_sync({}, budget=Budget(usd=1))
    assert not priced.requests


def test_the_drawing_shows_each_edge():
    def is_good(state):
        return True

    assert traced({"write": "end", "end": {END: is_good, "write": True}}).mermaid().split("\n    ") == [
        "flowchart TD",
        'start(["START"])',
        'n0["write"]',
        'n1["end"]',
        'finish(["END"])',
        "start --> n0",
        "n0 --> n1",
        'n1 -.->|"is#95;good"| finish',
        'n1 -.->|"otherwise"| n0',
    ]


def test_a_name_stays_text_in_the_drawing():
    name = '审校"] --> x\nclick n0 <b>`%%{#35;'
    (label,) = re.findall(r'n0\["((?:[\w ]|#\d+;)*)"\]\n', traced({name: END}).mermaid())
    assert re.sub(r"#(\d+);", lambda entity: chr(int(entity[1])), label) == name


def test_a_combining_function_that_works_in_place_or_is_a_partial_is_applied_once():
    def file_under(key, old, new):
        old[key].extend(new[key])
        return old

    @dataclass
    class Filed:
        by_key: Annotated[dict[str, list[int]], functools.partial(file_under, "k")]

    graph = Graph(Filed, {"a": lambda state: {"by_key": {"k": [2]}}}, {"a": END})
    assert graph.run_sync(Filed({"k": [1]})).output == Filed({"k": [1, 2]})


def test_a_condition_that_changes_the_state_is_refused_since_a_replay_would_skip_it():
    with pytest.raises(RunFailed, match='condition after "a" changed the state'):
        traced({"a": {END: lambda state: state.trail.pop()}}).run_sync({})


@dataclass
class Outer:
    inner: State | None = None


def test_a_nested_graph_that_does_not_finish_fails_the_outer_one_until_its_limit_is_raised(stored):
    def outer(max_steps):
        inner = traced({"a": {END: after("a", 3), "a": True}}, max_steps=max_steps)
        return Graph(Outer, {"nest": Graph.ask(inner, lambda _: State(), into="inner")}, {"nest": END})

    with pytest.raises(RunFailed, match='"nest" did not finish: max_turns'):
        outer(2).run_sync({}, **stored)
    assert outer(3).run_sync({}, **stored).output.inner.trail == ["a"] * 3


def test_what_could_only_fail_after_earlier_nodes_are_paid_for_is_refused_when_built():
    @dataclass
    class Half:
        notes: Annotated[list[str], operator.add] | None = None

    with pytest.raises(ConfigError, match="must combine its whole type"):
        Graph(Half, {"a": mark("a")}, {"a": END})
    with pytest.raises(ConfigError, match="make it a bool"):
        Graph(State, {"a": Graph.approval("Go?", into="text")}, {"a": END})
    with pytest.raises(ConfigError, match="its task is a function"):
        Graph(Outer, {"a": Graph.ask(traced({"a": END}), "{inner}", into="inner")}, {"a": END})
