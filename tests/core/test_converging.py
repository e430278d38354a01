import asyncio
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, Field

from folkmoot import Agent, Chat, Human, InputNeeded, Memory, speakers, stop
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent, notices, order, watch


@dataclass
class Guess:
    answer: int
    why: str = ""


def orders(*names, progress=True, answer="", plan=("Draft",)):
    assignments = [{"member": name, "instruction": f"Job for {name}."} for name in names]
    return {"plan": plan, "progress": progress, "assignments": assignments, "answer": answer}


def meeting(size, reply):
    """A reply that comes only once `size` calls are in flight together."""
    barrier = asyncio.Barrier(size)

    async def answer(request):
        await asyncio.wait_for(barrier.wait(), 30)
        return reply

    return answer


async def test_drafts_that_agree_cost_one_call_each_made_at_once_and_unseen():
    answer = meeting(4, {"answer": 42})
    members = [agent(name, answer, output=Guess) for name in "abcd"]

    result = await Chat(members, opening="parallel", until=stop.consensus(key=lambda m: m.data.answer)).run("Go.")

    assert (result.stop.reason, order(result), result.usage.requests) == ("consensus", list("abcd"), 4)
    assert (result.output, result.agreement.answer, result.agreement.reached) == (Guess(42), 42, True)
    assert {member.model.requests[0].items[0].text for member in members} == {"user: Go."}


def test_a_discussion_ends_as_soon_as_a_quorum_s_latest_answers_match():
    members = [agent("a", "Lyon", "paris."), agent("b", "Paris"), agent("c", "Nice")]

    result = Chat(members, opening="parallel", until=stop.consensus("text", quorum=2 / 3)).run_sync("Go.")

    assert (order(result), result.agreement.agreed) == (["a", "b", "c", "a"], ("a", "b"))
    assert result.agreement.objections == {"c": "Nice"}
    assert members[0].model.requests[1].items[-1].text == "b: Paris\n\nc: Nice"


def test_a_revised_proposal_voids_earlier_agreement():
    a = agent("a", "Go by train.", "Fine.\nVOTE: agree")
    b = agent("b", "Yes.\n**Vote:** Agree.", "Also fine. VOTE: agree")
    c = agent("c", "Go by boat.\nVOTE: propose")

    result = Chat([a, b, c], until=stop.consensus()).run_sync("Go.")

    assert (result.stop.reason, result.usage.requests, result.output) == ("consensus", 5, "Go by boat.")
    assert (result.agreement.agreed, result.messages[2].text) == (("a", "b", "c"), "Yes.")


def test_a_limit_is_never_reported_as_agreement():
    members = [agent("a", "Train."), agent("b", "Ok.\nVOTE: agree"), agent("c", "Too slow.\nVOTE: object")]

    result = Chat(members, until=stop.consensus(), max_turns=3).run_sync("Go.")

    assert (result.stop.reason, result.agreement.reached) == ("max_turns", False)
    assert (result.agreement.answer, result.agreement.objections) == ("Train.", {"c": "Too slow."})


@pytest.mark.parametrize("vote", ["", "VOTE: perhaps", "VOTE: do not agree", "VOTE: agree, but only on Mondays"])
async def test_an_unreadable_vote_is_an_abstention(vote):
    chat = Chat([agent("a", "Train."), agent("b", f"I agree in part.\n{vote}")], until=stop.consensus(), max_turns=2)

    result, events = await watch(chat)

    assert (result.agreement.agreed, notices(events)) == (("a",), ["abstention"])


def test_a_typed_member_votes_and_nominates_in_fields_beside_its_value():
    a = agent("a", {"value": {"answer": 1}, "vote": "propose", "next": "c"}, output=Guess)
    c = agent("c", {"value": {"answer": 1}, "vote": "agree", "next": "b"}, output=Guess)

    result = Chat([a, agent("b"), c], speaker="nominate", until=stop.consensus(quorum=2)).run_sync("Go.")

    assert (order(result), result.output, result.messages[1].text) == (["a", "c"], Guess(1), '{"answer": 1}')
    assert a.model.requests[0].output["required"] == ["value", "vote", "next"]


def test_nomination_costs_no_call_and_leaves_no_trace():
    members = [agent("a", "One.\nNEXT: c"), agent("b", "Three.\nNEXT: a"), agent("c", "Two.\n\n**Next**: B")]

    result = Chat(members, speaker="nominate", max_turns=3).run_sync("Go.")

    assert [(m.speaker, m.text) for m in result.messages[1:]] == [("a", "One."), ("c", "Two."), ("b", "Three.")]
    assert result.usage.requests == 3


@pytest.mark.parametrize("ending", ["", "\nNEXT: wizard", "\nNEXT: a"])
async def test_a_missing_or_disallowed_nomination_falls_back_to_the_selector(ending):
    members = [agent("a", f"One.{ending}", "c"), agent("b"), agent("c")]

    result, events = await watch(Chat(members, speaker="nominate", allow_repeat=False, max_turns=2))

    assert (order(result), notices(events)) == (["a", "c"], ["no-nomination"])


def test_a_nested_chat_sees_the_memory_and_votes():
    inner = agent("inner", "Fine.\nVOTE: agree")
    members = [agent("a", "Train."), Chat([inner], name="panel", max_turns=1)]

    result = Chat(members, until=stop.consensus(), memory="No beef.").run_sync("Go.")

    assert result.agreement.agreed == ("a", "panel")
    assert all(part in inner.model.requests[0].instructions for part in ("No beef.", "VOTE"))


@pytest.mark.parametrize(
    ("key", "reason"), [(lambda m: object(), "max_turns"), (lambda m: dict.fromkeys(m.text), "consensus")]
)
def test_answers_are_compared_by_equality(key, reason):
    chat = Chat([agent("a", "xy"), agent("b", "yx")], until=stop.consensus(key), max_turns=2)

    assert chat.run_sync("Go.").stop.reason == reason


def test_a_key_can_be_a_field_s_alias():
    class Ruling(BaseModel):
        final_answer: int = Field(alias="finalAnswer")

    members = [Agent(name, ScriptedModel([{"finalAnswer": 7}]), output=Ruling) for name in "ab"]
    result = Chat(members, until=stop.consensus("finalAnswer"), max_turns=2).run_sync("Go.")

    assert (result.stop.reason, result.agreement.answer) == ("consensus", 7)


def test_a_hand_off_passes_the_floor_and_the_first_one_wins():
    looked_up = []

    def lookup() -> str:
        looked_up.append(1)
        return "found"

    calls = [
        "Passing you on.",
        call("lookup"),
        call("hand_off_to_翻译", message="Translate it."),
        call("hand_off_to_校对"),
    ]
    a = agent("a", calls, "Thanks.", tools=[lookup])
    chat = Chat([a, agent("翻译", call("hand_off_to_a")), agent("校对")], speaker="handoff", max_turns=3)

    result = chat.run_sync("Go.")

    assert (order(result), looked_up) == (["a", "翻译", "a"], [1])
    assert result.messages[1].text == "Passing you on.\n\nOver to 翻译. Translate it."
    assert [item.is_error for item in a.model.requests[1].items if item.role == "tool"] == [False, False, True]


def test_members_who_never_or_always_hand_off_meet_the_default_limit():
    keeps = Chat([agent("a"), agent("b")], speaker="handoff").run_sync("Go.")
    pair = [Agent(one, ScriptedModel(lambda _, to=other: call(f"hand_off_to_{to}"))) for one, other in ("ab", "ba")]
    passes = Chat(pair, speaker="handoff").run_sync("Go.")

    assert (order(keeps), order(passes)) == (["a"] * 20, ["a", "b"] * 10)
    assert keeps.stop.reason == passes.stop.reason == "max_turns"


def test_a_person_who_is_handed_the_floor_gives_it_back():
    chat = Chat([agent("a", call("hand_off_to_me"), "Noted."), Human("me"), agent("b")], speaker="handoff", max_turns=3)
    with pytest.raises(InputNeeded) as pause:
        chat.run_sync("Go.")
    paused = pause.value.result

    result = chat.run_sync("Go.", run_id=paused.run_id, answers={paused.pending[0].id: "Order 7."})

    assert order(result) == ["a", "me", "a"]


async def test_a_supervisor_assigns_work_in_parallel_and_writes_the_answer():
    boss = ScriptedModel([orders("a", "b"), orders("c"), orders(answer="The answer.")])
    together = meeting(2, "Part done.")
    members = [agent("a", together), agent("b", together), agent("c", "Joined.")]

    result, events = await watch(Chat(members, speaker=speakers.supervisor(boss)))

    assert order(result) == ["supervisor", "a", "b", "supervisor", "c", "supervisor"]
    assert (result.output, result.stop.by, notices(events)) == ("The answer.", "supervisor", ["plan"])
    assert "@b: Job for b." in members[1].model.requests[0].items[0].text
    assert "Your plan so far: 1. Draft" in boss.requests[1].items[-1].text


async def test_a_supervisor_replans_on_a_stall_and_gives_up_in_the_end():
    boss = ScriptedModel(lambda request: orders("a", progress=False) if request.output else "Best effort.")

    result, events = await watch(Chat([agent("a")], speaker=speakers.supervisor(boss)))

    assert (result.stop.reason, result.output, notices(events).count("replan")) == ("stalled", "Best effort.", 2)
    assert order(result).count("a") == 6


async def test_a_supervisor_that_names_nobody_gets_bounded_retries():
    boss = ScriptedModel([orders("wizard"), "Hm.", orders(), "Closing words."])

    result, events = await watch(Chat([agent("a"), agent("b")], speaker=speakers.supervisor(boss), max_turns=1))

    assert (order(result), notices(events)) == (["a", "supervisor"], ["selector-fallback"])
    assert (result.stop.reason, result.output) == ("max_turns", "Closing words.")


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Thank you so much!",
            "You're very welcome! It was a pleasure working with you.",
            "Likewise, have a great day!",
        ],
        ["非常感謝你的幫忙！", "不客氣，很高興能幫上忙。", "謝謝，再見！"],
        ["Спасибо большое!", "Пожалуйста, всего доброго.", "Взаимно, спасибо."],
        ["ありがとうございました。", "どういたしまして。", "こちらこそ、ありがとう！"],
        ["Use a cache.", "No, use a queue.", "use a cache", "Thanks! No, use a queue.", "Use a cache!"],
        ["ቡና እንጠጣ", "ሻይ ይሻላል", "ቡና እንጠጣ", "ሻይ ይሻላል", "ቡና እንጠጣ"],
        ["👍", "👍", "👍", "👍"],
    ],
)
def test_repeats_ping_pong_and_mutual_thanks_are_a_stall(lines):
    result = Chat([agent("a", *lines[::2]), agent("b", *lines[1::2])], until=stop.stalled()).run_sync("Go.")

    assert (result.stop.reason, result.usage.requests) == ("stalled", len(lines))


@pytest.mark.parametrize(
    "lines",
    [
        [f"{'A long draft that barely changes. ' * 30}It ends {word}." for word in ("well", "badly", "soon", "late")],
        ["50?", "Higher.", "75?", "Higher.", "87?", "Higher."],
        [
            "Thanks! How about: Fresh daily",
            "Thanks, but it is too bland.",
            "Thanks. Then: Baked at dawn",
            "Thanks, shorter?",
        ],
        ["謝謝，第一天先去美泉宮。", "謝謝，但午餐時間衝突。", "謝謝，午餐改到下午一點。", "謝謝，還要加上交通時間。"],
    ],
)
def test_real_revision_is_no_stall(lines):
    chat = Chat([agent("a", *lines[::2]), agent("b", *lines[1::2])], until=stop.stalled(), max_turns=len(lines))

    assert chat.run_sync("Go.").stop.reason == "max_turns"


def test_every_member_sees_the_memory_even_after_trimming():
    model = ScriptedModel(lambda request: "word " * 80, context_window=1500)

    Chat([Agent("a", model), Agent("b", model)], memory=["No beef."], max_turns=40).run_sync("Go.")

    assert all("No beef." in request.instructions for request in model.requests)
    assert "left out" in model.requests[-1].items[0].text


def test_a_named_memory_lasts_across_runs(tmp_path):
    def run(*replies, name="diet"):
        scribe, cook = agent("scribe", *replies, "Ok."), agent("cook")
        memory = Memory("No beef.", name=name, writers=["scribe"])
        Chat([scribe, cook], memory=memory, max_turns=2).run_sync("Go.", store=tmp_path / "runs.db")
        assert not cook.model.requests[0].tools
        return cook.model.requests[0].instructions

    assert "- No beef.\n- Likes schnitzel." in run(call("remember", fact="Likes schnitzel."))
    assert "schnitzel" in run()
    assert "schnitzel" not in run(name="other")
    assert "schnitzel" not in run(call("forget", fact="likes schnitzel."))
    assert "schnitzel" not in run()
