import asyncio
import random
from dataclasses import dataclass
from itertools import pairwise

import pytest

from folkmoot import Agent, Chat, ConfigError, Human, ModelError, RunFailed, speakers, stop
from folkmoot.models import Reply, Tokens
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent, notices, order, watch


@dataclass
class Review:
    score: int


def selector(*replies):
    return speakers.auto(ScriptedModel(replies))


def test_members_speak_in_order_and_see_each_other_by_name():
    a, b, c = agent("a", "A1", "A2"), agent("b", "B1"), agent("c", "C1")

    result = Chat([a, b, c], max_turns=4).run_sync("Go.")

    assert (order(result), result.stop.reason, result.output) == (["a", "b", "c", "a"], "max_turns", "A2")
    view = [(item.role, item.text) for item in a.model.requests[1].items]
    assert view == [("user", "user: Go."), ("assistant", "A1"), ("user", "b: B1\n\nc: C1")]


def test_each_request_of_a_member_starts_with_its_last_one():
    a = agent("a")
    Chat([a, agent("b"), agent("c")], speaker="random", max_turns=60).run_sync("Go.")

    for before, after in pairwise(a.model.requests):
        assert (after.instructions, after.items[: len(before.items)]) == (before.instructions, before.items)


@pytest.mark.parametrize(
    ("limits", "turns", "reason"),
    [
        ({}, 20, "max_turns"),
        ({"max_rounds": 11}, 22, "max_rounds"),
        ({"max_rounds": 2, "max_turns": 3}, 3, "max_turns"),
    ],
)
def test_a_chat_always_has_a_limit_and_names_it(limits, turns, reason):
    result = Chat([agent("a"), agent("b")], **limits).run_sync("Go.")

    assert (len(order(result)), result.stop.reason) == (turns, reason)


@pytest.mark.parametrize("blank", ["", "\n", " "])
def test_a_blank_reply_never_reaches_a_request(blank):
    a, b = agent("a", blank, "Now.", "Again."), agent("b", "B.")

    Chat([a, b], speaker=lambda messages: "b" if len(messages) == 2 else "a", max_turns=4).run_sync("Go.")

    for request in a.model.requests + b.model.requests:
        assert all(item.text.strip() for item in request.items)
        assert [item.role for item in request.items] == ["user", "assistant"] * (len(request.items) // 2) + ["user"]


def test_others_see_only_a_member_s_final_message():
    def secret() -> str:
        return "tool output"

    b = agent("b", "Fine.")
    Chat([agent("a", call("secret"), "<think>hm</think>a: Found it.", tools=[secret]), b], max_turns=2).run_sync("Go.")

    assert [item.text for item in b.model.requests[0].items] == ["user: Go.\n\na: Found it."]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<think>coder? critic?</think>tester", "tester"),
        ("<thinking>coder?</thinking>\ntester", "tester"),
        ("coder? critic?</think>tester", "tester"),
        ("fact\\_finder", "fact_finder"),
        ("**Fact Finder**", "fact_finder"),
        (" FACT_FINDER.", "fact_finder"),
        ("chief editor", "chief editor"),
        ("The editor.", "editor"),
        ("下一位是审校吧", "审校"),
        ("юрист", "Юрист"),
        ('{"next": "\\u5ba1\\u6821"}', "审校"),
    ],
)
def test_the_selector_s_reply_is_read_as_a_person_would(reply, expected):
    names = ["coder", "critic", "tester", "fact_finder", "editor", "chief editor", "审校", "Юрист"]

    result = Chat([*map(agent, names)], speaker=selector(reply), max_turns=1).run_sync("Go.")

    assert (order(result), result.usage.by_agent["selector"].requests) == ([expected], 1)


@pytest.mark.parametrize("first_reply", ["either coder or critic", "<think>coder"])
def test_an_unclear_selector_is_asked_again_with_the_candidates(first_reply):
    model = ScriptedModel([first_reply, "critic"])

    result = Chat([agent("coder"), agent("critic")], speaker=speakers.auto(model), max_turns=1).run_sync("Go.")

    assert order(result) == ["critic"]
    assert "coder, critic" in model.requests[1].items[-1].text
    assert model.requests[0].output["properties"]["next"]["enum"] == ["coder", "critic"]


@pytest.mark.parametrize("reply", ["wizard", "", "a"])
async def test_a_useless_selector_falls_back_within_the_rules(reply):
    members = [agent("a"), agent("b"), agent("c")]
    chat = Chat(members, speaker=selector(reply, reply), first="a", allow_repeat=False, max_turns=2)

    result, events = await watch(chat)

    assert (order(result), notices(events)) == (["a", "b"], ["selector-fallback"])


def test_the_selector_s_prompt_does_not_grow_with_the_chat():
    model = ScriptedModel(lambda request: "a")
    talker = Agent("a", ScriptedModel(lambda request: "word " * 2000))

    Chat([talker, agent("b")], speaker=speakers.auto(model), max_turns=40).run_sync("Go.")

    assert len({len(request.items[0].text) for request in model.requests[5:]}) == 1


def test_one_candidate_needs_no_selector_call():
    chat = Chat([agent("a"), agent("b")], speaker=selector(), first="a", transitions={"a": ["b"], "b": ["a"]})

    assert chat.run_sync("Go.").usage.requests == 20


def test_any_text_can_be_a_name():
    names = ["Head Chef", "Zoë", "x" * 80]

    assert order(Chat([*map(agent, names)], max_turns=3).run_sync("Go.")) == names


def test_forbidden_edges_are_never_taken():
    chat = Chat([agent("a"), agent("b"), agent("c")], forbid={"a": ["b"], "c": ["a"]}, max_turns=4)

    assert order(chat.run_sync("Go.")) == ["a", "c", "b", "c"]


def test_a_back_edge_never_blocks_a_conditional_one():
    def says(word):
        return lambda message: message.text == word

    members = [agent("hub", "x", "y", "end"), agent("x"), agent("y"), agent("end")]
    edges = {"hub": {name: says(name) for name in ("x", "y", "end")}, "x": ["hub"], "y": ["hub"]}

    result = Chat(members, transitions=edges).run_sync("Go.")

    assert order(result) == ["hub", "x", "hub", "y", "hub", "end"]
    assert (result.stop.reason, result.stop.by) == ("dead_end", "end")


def test_an_unmet_condition_is_a_dead_end_that_names_the_speaker():
    chat = Chat([agent("a", "no"), agent("b")], transitions={"a": {"b": lambda message: message.text == "yes"}})

    stopped = chat.run_sync("Go.").stop

    assert (stopped.reason, stopped.by) == ("dead_end", "a")


def test_a_function_chooses_speakers_ends_the_chat_and_is_bound_by_transitions():
    def choose(messages, candidates):
        return candidates[-1] if len(messages) < 3 else None

    result = Chat([agent("a"), agent("b")], speaker=choose).run_sync("Go.")
    assert (order(result), result.stop.reason) == (["b", "b"], "done")

    with pytest.raises(RunFailed, match='allow only "b", "c"'):
        Chat([*map(agent, "abc")], speaker=lambda messages: "a", allow_repeat=False).run_sync("Go.")


def test_functions_and_chats_are_members():
    def count(messages) -> int:
        return len(messages)

    inner = Chat([agent("x", "X."), agent("y", "Y.")], name="panel", max_turns=2)

    result = Chat([count, inner], max_turns=2).run_sync("Go.")

    assert [(m.speaker, m.text, m.data) for m in result.messages[1:]] == [("count", "1", 1), ("panel", "Y.", None)]
    assert inner.members["x"].model.requests[0].items[0].text == "user: Go.\n\ncount: 1"


def test_the_task_cannot_say_the_stop_word():
    chat = Chat([agent("a", "Sandwiches.", "FINISHED")], until=stop.says("FINISHED"))

    result = chat.run_sync("Plan a picnic, then say FINISHED")

    assert (order(result), result.stop.by, result.output) == (["a", "a"], "a", "Sandwiches.")


def test_a_stop_word_in_a_tool_result_or_reasoning_does_not_count():
    def read() -> str:
        return "DONE"

    reader = agent("a", call("read"), "<think>DONE?</think>Read it.", tools=[read])

    assert Chat([reader], until=stop.says("DONE"), max_turns=1).run_sync("Go.").stop.reason == "max_turns"


@pytest.mark.parametrize(
    ("reply", "word", "output"),
    [
        ("All set. **TERMINATE**.", "TERMINATE", "All set."),
        ("_TERMINATE_\nAll set.", "TERMINATE", "All set."),
        ("行程如上。完成。", "完成", "行程如上。"),
        ('if x == "TERMINATE": halt()\nTERMINATE\nBye.', "TERMINATE", 'if x == "TERMINATE": halt()\nBye.'),
        ("The job was TERMINATED", "TERMINATE", None),
        ("Call TERMINATE_ALL, then terminate.", "TERMINATE", None),
    ],
)
def test_a_stop_word_counts_only_whole_and_is_taken_off_the_output(reply, word, output):
    result = Chat([agent("a", reply)], until=stop.says(word), max_turns=1).run_sync("Go.")

    assert (result.stop.reason, result.output) == (("done", output) if output else ("max_turns", reply))


def test_only_the_named_member_ends_the_chat_and_is_told_how():
    writer, critic = agent("writer", "Draft. APPROVED", "Better."), agent("critic", "Weak.", "Good. APPROVED")

    result = Chat([writer, critic], until=stop.says("APPROVED", by="critic"), answer_by="writer").run_sync("Go.")

    assert (len(order(result)), result.output) == (4, "Better.")
    assert ["APPROVED" in one.model.requests[0].instructions for one in (writer, critic)] == [False, True]


def test_the_stop_word_stays_in_the_words_of_a_member_who_cannot_end_the_chat():
    members = [agent("writer", "Your loan is APPROVED."), agent("critic", "APPROVED")]

    assert Chat(members, until=stop.says("APPROVED", by="critic")).run_sync("Go.").output == "Your loan is APPROVED."


@pytest.mark.parametrize("last", ['{"score": 9}\nAPPROVED', {"value": {"score": 9}, "status": "APPROVED"}])
def test_a_member_with_an_output_type_can_say_the_stop_word(last):
    critic = agent("critic", {"value": {"score": 2}, "status": "continue"}, last, output=Review)

    result = Chat([critic], until=stop.says("APPROVED", by="critic")).run_sync("Go.")

    assert (result.stop.reason, result.output) == ("done", Review(9))
    assert critic.model.requests[0].output["properties"]["status"]["enum"] == ["continue", "APPROVED"]


def test_conditions_combine():
    def members():
        return [agent("a", "OK", "Wait.", "OK"), agent("b", "No.", "OK")]

    both = stop.says("OK", by="a") & stop.says("OK", by="b")
    either = stop.says("NEVER") | stop.when(lambda messages: len(messages) == 3)

    assert len(order(Chat(members(), until=both).run_sync("Go."))) == 5
    assert len(order(Chat(members(), until=either).run_sync("Go."))) == 2
    with pytest.raises(TypeError, match="Combine"):
        _ = both or either


def test_usage_counts_selectors_retries_and_nested_calls():
    def scripted(*replies, name):
        calls = [Reply(tool_calls=(one,)) if not isinstance(one, str) else Reply(one) for one in replies]
        return ScriptedModel([Reply(one.text, one.tool_calls, Tokens(10, 5)) for one in calls], name=name, price=(1, 2))

    def c(messages):
        return Agent("nested", scripted("Deep.", name="small")).run_sync("Go.").output

    members = [Agent("a", scripted("A.", name="big")), Agent("b", scripted("B.", name="big")), c]
    picker = speakers.auto(scripted("wizard", "b", "c", name="small"))

    usage = Chat(members, speaker=picker, first="a", max_turns=3).run_sync("Go.").usage

    assert (usage.requests, usage.input_tokens, usage.output_tokens, usage.usd) == (6, 60, 30, 0.00012)
    assert {name: part.requests for name, part in usage.by_agent.items()} == {
        "a": 1,
        "b": 1,
        "selector": 3,
        "nested": 1,
    }
    assert {name: part.tokens for name, part in usage.by_model.items()} == {"big": 30, "small": 60}


def test_a_provider_failure_keeps_the_transcript_and_the_bill():
    chat = Chat([agent("a", "Draft."), agent("b", ModelError("No such model.", "unknown-model"))])

    with pytest.raises(ModelError) as caught:
        chat.run_sync("Go.")

    result = caught.value.result
    assert (order(result), result.output, result.usage.requests) == (["a"], "Draft.", 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": []}, "at least one"),
        ({"members": [Human("ann"), Human("ann")]}, 'named "ann"'),
        ({"members": [Human("ann"), Human("Ann")]}, '"ann" and "Ann"'),
        ({"members": [Human(f"n{n}") for n in range(1001)]}, "1,000 members"),
        ({"members": ["writer"]}, "A member is"),
        ({"members": [Human("ann")], "speaker": "auto"}, "no agent"),
        ({"first": "writter"}, 'Did you mean "writer"'),
        ({"answer_by": "x"}, "not a member"),
        ({"until": stop.says("OK", by="critik")}, 'Did you mean "critic"'),
        ({"until": "DONE"}, "stop.says"),
        ({"transitions": {"writer": ["editor"]}}, '"editor", who is not a member'),
        ({"transitions": {"writer": ["writer"]}, "first": "writer"}, '"critic" can never speak'),
        ({"transitions": {"writer": ["writer"], "critic": ["writer"]}}, '"critic" can never speak'),
        ({"transitions": {"writer": {"critic": asyncio.sleep}}}, "sync function"),
        ({"members": [agent(n, output=Review) for n in "ab"], "until": stop.consensus("scor")}, 'mean "score"'),
        ({"transitions": {}, "forbid": {}}, "not both"),
        ({"speaker": "round robbin"}, 'Did you mean "round_robin"'),
        ({"max_turns": 0}, "max_turns"),
        ({"opening": "parallel", "max_turns": 1}, "takes 2 turns"),
        ({"until": stop.consensus(quorum=3)}, "never be met"),
        ({"until": stop.consensus(quorum=0)}, "quorum"),
        ({"until": stop.consensus(quorum=1.5)}, "quorum"),
        ({"until": stop.consensus(), "max_turns": 1}, "never be met"),
        ({"until": stop.consensus("answer")}, "output type"),
    ],
)
def test_a_chat_that_cannot_work_is_refused_when_it_is_built(settings, message):
    with pytest.raises(ConfigError, match=message):
        Chat(**{"members": [agent("writer"), agent("critic")], **settings})


def test_a_member_with_no_key_is_found_before_anyone_speaks():
    first = agent("a")

    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        Chat([first, Agent("b", "openai:gpt-6-luna")]).run_sync("Go.")
    assert not first.model.requests


@pytest.mark.parametrize("policy", ["round_robin", "auto", "random", "nominate", "handoff", "supervisor", "function"])
async def test_every_policy_obeys_transitions_and_ends_whatever_the_models_say(policy):
    for seed in range(40):
        rng = random.Random(seed)
        names = ["ann", "bob", "审校", "Head Chef"][: rng.randint(2, 4)]

        def babble(request, rng=rng, names=names):
            name = rng.choice([*names, "wizard", ""])
            orders = [{"member": rng.choice([name, *names]), "instruction": "Go."} for _ in range(rng.randrange(4))]
            replies = [name, f"Hm.\nNEXT: {name}", f"VOTE: {name}", "{[", ""]
            replies += [{"plan": [], "progress": rng.random() < 0.7, "assignments": orders, "answer": ""}] * 4
            return rng.choice([*replies, call(f"hand_off_to_{name}")] if request.tools else replies)

        edges = {name: rng.sample(names, rng.randint(0, len(names))) for name in names}
        for name, follower in pairwise(names):  # so that everyone can speak
            edges[name].append(follower)
        repeat = rng.random() < 0.5
        speaker = (lambda messages, candidates: candidates[-1]) if policy == "function" else policy
        members = [Agent(name, ScriptedModel(babble)) for name in names]
        chat = Chat(members, speaker=speaker, transitions=edges, allow_repeat=repeat, max_turns=9)

        result = await chat.run("Go.")

        spoke = [name for name in order(result) if name != "supervisor"]
        assert 0 < len(spoke) <= 9, seed
        assert result.stop.reason in ("max_turns", "dead_end", "stalled"), seed
        for before, after in pairwise(spoke):
            assert after in edges[before] and (repeat or after != before), seed
