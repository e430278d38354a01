"""The kinds of reply that a small model really gives, and what must come of each."""

import json
from dataclasses import dataclass

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, Chat, ConfigError, speakers, stop
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent, notices, order, watch

JOKE = {"name": "joker", "arguments": {"task": "bees"}}


def voted(reply):
    chat = Chat([agent("a", "Train."), agent("b", reply)], until=stop.consensus(), max_turns=2)
    return chat.run_sync("Go.")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("VOTE: agree.", ""),
        ("VOTE: agree.\n\nThe train is quickest.", "The train is quickest."),
        ("It is quick.\n**Vote:** Agree\nAnd it is cheap.", "It is quick.\nAnd it is cheap."),
        ("b: VOTE: agree\r\nFine.", "Fine."),
        ("It is quick. (VOTE: agree)", "It is quick."),
        ("VOTE: agree, lentils would be a perfect choice.", "lentils would be a perfect choice."),
        ("VOTE: agree. Lentils sound like a great vegan option.", "Lentils sound like a great vegan option."),
        ("I agree with ada. VOTE: agree.", "I agree with ada."),
        ("VOTE: agree\nFine.\nVOTE: agree", "Fine."),
        ("VOTE: agree. It is good, as it's not already booked.", "It is good, as it's not already booked."),
        (
            "VOTE: agree, because it is the only one that provides iron.",
            "because it is the only one that provides iron.",
        ),
        ("VOTE: agree. That day is free, not clashing with any.", "That day is free, not clashing with any."),
        ("VOTE: agree. Lentils are best, providing iron.", "Lentils are best, providing iron."),
        ("VOTE: agree. It suits wet conditions.", "It suits wet conditions."),
        ("VOTE: agree. It is dry, unlike a fan, which is not.", "It is dry, unlike a fan, which is not."),
        ("VOTE: agree. It is the only vegan dish.", "It is the only vegan dish."),
        ("VOTE: agree. Tuesday is a suitable choice.", "Tuesday is a suitable choice."),
        ("VOTE: agree. It is vegan, as a and c suggest.", "It is vegan, as a and c suggest."),
        ("VOTE: agree, no objections.", "no objections."),
        ("VOTE: agree. The prices provided by a are right.", "The prices provided by a are right."),
        ("Brill is the cheapest, so VOTE: agree.", "Brill is the cheapest."),
    ],
)
def test_a_vote_is_read_wherever_it_has_a_line_of_its_own(reply, message):
    result = voted(reply)

    assert (result.stop.reason, result.messages[2].text) == ("consensus", message)


@pytest.mark.parametrize(
    "reply",
    [
        "> VOTE: agree\nThat was not me.",
        "Ann wrote:\n> VOTE: agree",
        '"VOTE: agree"',
        'Ann said "Fine. VOTE: agree"',
        "I won't write VOTE: agree",
        "Write it like this:\n```\nVOTE: agree\n```",
        "VOTE: not agree\nSorry.",
        "VOTE: agree?",
        "VOTE: agree, as long as the train is cheap",
        "VOTE: agree. It isn't the best, though.",
        "VOTE: agree (with the caveat that it is slow)",
        "VOTE: agree if it is cheap",
        "If it is cheap, VOTE: agree",
        "VOTE: agree, because it is quick, but the price must fall.",
        "VOTE: agree, since it is quick. It should be cheaper.",
        "VOTE: agree, providing it is cheap",
        "VOTE: agree, providing Ann books the room.",
        "VOTE: agree. It is good, providing we leave early.",
        "VOTE: agree. It is good providing costs stay low.",
        "VOTE: agree, on the condition that it is cheap.",
        "VOTE: agree. It is good, with two conditions.",
        "VOTE: agree. My condition is that we leave early.",
        "VOTE: agree. I'd suggest the bus.",
        "VOTE: agree, not without reservations.",
        "VOTE: agree. No objections if it is cheap.",
        "VOTE: agree, as lentils suit the guest.\n\nVOTE: propose, as we could also have steak.",
        "VOTE: agree. It is good provided costs stay low.",
        "I don't want to quarrel, so I won't VOTE: agree",
        "VOTE: agree, but only on Mondays\nOtherwise not.",
        "VOTE: agree. Mais seulement lundi.",
        "VOTE: agree\nOn second thoughts:\nVOTE: object",
        "VOTE: agree, VOTE: object or VOTE: propose.",
    ],
)
def test_a_vote_that_is_quoted_negated_or_hedged_is_no_agreement(reply):
    assert voted(reply).agreement.agreed == ("a",)


def test_an_objection_keeps_the_reason_on_its_vote_s_line():
    assert voted("VOTE: object - it is too slow.").agreement.objections == {"b": "it is too slow."}


def test_a_nomination_may_come_first_and_prose_is_no_nomination():
    a = agent("a", "NEXT: c\nNext: preheat the oven.\nThen bake.")

    result = Chat([a, agent("b"), agent("c")], speaker="nominate", max_turns=2).run_sync("Go.")

    assert (order(result), result.messages[1].text) == (["a", "c"], "Next: preheat the oven.\nThen bake.")


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ("It is $19. (Task completed. TERMINATE)", "It is $19. (Task completed.)"),
        ("“It is $19. TERMINATE”", "“It is $19.”"),
        ("It is $19 (with tax). (TERMINATE)", "It is $19 (with tax)."),
    ],
)
def test_taking_off_a_stop_word_leaves_brackets_paired(reply, output):
    assert Chat([agent("a", reply), agent("b")], until=stop.says("TERMINATE")).run_sync("Go.").output == output


def test_under_nominate_the_stop_word_is_one_choice_for_the_closing_line():
    writer = agent("writer", "We have 37 kettles.\n\nNEXT: TERMINATE")
    chat = Chat([writer, agent("stock")], speaker="nominate", until=stop.says("TERMINATE", by="writer"))

    result = chat.run_sync("Go.")

    assert (result.stop.by, result.output) == ("writer", "We have 37 kettles.")
    assert len([line for line in writer.model.requests[0].instructions.splitlines() if "TERMINATE" in line]) == 1


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps([JOKE]),
        json.dumps(JOKE, indent=2),
        f"<tool_call>{json.dumps([JOKE])}",
        f"<think>Ask.</think>\n<tool_call>\n{json.dumps(JOKE)}\n</tool_call>",
        json.dumps({"type": "function", "function": {"name": "joker", "arguments": '{"task": "bees"}'}}),
    ],
)
async def test_a_reply_that_is_only_a_call_is_run_and_recorded_as_one(reply):
    joker = agent("joker", "Buzz.")

    result, events = await watch(agent("host", reply, "Here: Buzz.", tools=[joker]))

    assert (result.output, notices(events)) == ("Here: Buzz.", ["written-call"])
    assert joker.model.requests[0].items[0].text == "bees"
    assert next(event.tool_calls[0][1] for event in events if event.kind == "reply") == "joker"


@pytest.mark.parametrize(
    "reply",
    [
        f"You could call {json.dumps(JOKE)} for that.",
        f"{json.dumps(JOKE)} is how a call looks.",
        f"```json\n{json.dumps(JOKE)}\n```",
        f"Like this: <tool_call>{json.dumps(JOKE)}</tool_call>",
        json.dumps([JOKE, {"name": "unknown", "arguments": {}}]),
        json.dumps({"name": "joker"}),
        json.dumps(JOKE | {"description": "An example."}),
        "[]",
    ],
)
def test_text_that_only_mentions_a_call_runs_nothing(reply):
    result = agent("host", reply, tools=[agent("joker")]).run_sync("Go.")

    assert (result.output, result.usage.tool_calls) == (reply, 0)


def test_a_call_that_fits_the_output_type_is_the_answer():
    @dataclass
    class Example:
        name: str
        arguments: dict

    result = agent("host", JOKE, tools=[agent("joker")], output=Example).run_sync("Go.")

    assert (result.output, result.usage.tool_calls) == (Example(**JOKE), 0)


def test_a_written_hand_off_passes_the_floor_and_a_reply_ends_the_chat():
    triage = agent("triage", json.dumps([{"name": "hand_off_to_refunds", "arguments": {}}]))
    desk = Chat([triage, agent("repairs"), agent("refunds", "Refunded.")], speaker="handoff", until=stop.replies())

    result = desk.run_sync("My money back, please.")

    assert (order(result), result.stop.by, result.output) == (["triage", "refunds"], "refunds", "Refunded.")


@pytest.mark.parametrize(
    "label", ["analyst:", "@writer:", "**Writer:**", "**writer**:", "[Analyst]:", "supervisor:", "assistant:"]
)
def test_a_copied_label_is_taken_off(label):
    result = Chat([agent("writer", f"{label} Note: sales rose."), agent("analyst")], max_turns=1).run_sync("Go.")

    assert result.output == "Note: sales rose."


def test_an_agent_that_was_shown_no_labels_may_open_with_one():
    assert agent("playwright", "Assistant: Hello.").run_sync("Write a line.").output == "Assistant: Hello."


def decision(*names, **fields):
    assignments = [{"member": name, "instruction": "Go."} for name in names]
    return {"done": False, "answer": "", "assignments": assignments, "parallel": False} | fields


def test_a_supervisor_s_dependent_work_goes_in_order_and_it_finishes():
    boss = ScriptedModel(
        [decision("facts", "writer"), decision("writer"), decision("facts", done=True, answer="Brief.")]
    )
    writer = agent("writer")

    result = Chat([agent("facts", "Sales rose."), writer], speaker=speakers.supervisor(boss)).run_sync("Go.")

    assert (order(result)[1::2], result.stop.reason, result.output) == (["facts", "writer"], "done", "Brief.")
    assert "facts: Sales rose." in writer.model.requests[0].items[0].text


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_supervisor_is_not_offered_the_end_while_a_member_that_it_listed_is_unheard(is_resumed, tmp_path):
    boss = ScriptedModel(
        [decision("stock", "pricing"), decision("pricing", "stock"), decision(done=True, answer="$24")]
    )
    chat = Chat([agent("stock", "12, at $20 each."), agent("pricing", "$24.")], speaker=speakers.supervisor(boss))
    run = {"store": tmp_path / "runs.db", "run_id": "lamps"}
    if is_resumed:
        with pytest.raises(BudgetExceeded):
            chat.run_sync("Go.", budget=Budget(requests=2), **run)

    result = chat.run_sync("Go.", budget=Budget(requests=9), **run)

    assert result.output == "$24"
    assert ["done" in request.output["properties"] for request in boss.requests] == [False, False, True]
    assert "still to do: pricing." in boss.requests[1].items[-1].text


def test_the_selector_is_told_who_has_not_spoken():
    selector = ScriptedModel([{"next": "pricing"}, {"next": "writer"}])
    members = [agent("stock"), agent("pricing"), agent("writer")]

    Chat(members, speaker=speakers.auto(selector), max_turns=2).run_sync("Go.")

    first, second = (request.items[0].text for request in selector.requests)
    assert "not spoken" not in first
    assert "These have not spoken yet: stock, writer." in second


def told_to_leave_gaps(members):
    return [one.name for one in members for request in one.model.requests if "[unknown]" in request.items[-1].text]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({}, ["stock"]),
        ({"max_turns": 1}, []),
        ({"answer_by": "stock"}, []),
        ({"transitions": {"pricing": ["stock"]}}, []),
        ({"until": stop.says("DONE", by="stock")}, []),
        ({"opening": "parallel"}, []),
    ],
)
def test_only_a_first_speaker_whose_work_others_finish_may_leave_gaps(options, told):
    members = [agent("stock", "12."), agent("pricing", "$24.")]
    selector = ScriptedModel([{"next": "stock"}, {"next": "pricing"}])

    Chat(members, speaker=speakers.auto(selector), **{"max_turns": 2} | options).run_sync("Go.")

    assert told_to_leave_gaps(members) == told


def test_a_supervisor_s_first_member_may_leave_gaps():
    members = [agent("stock", "12."), agent("pricing", "$24.")]
    boss = ScriptedModel([decision("stock"), decision("pricing"), decision(done=True, answer="12, at $24.")])

    Chat(members, speaker=speakers.supervisor(boss)).run_sync("Go.")

    assert told_to_leave_gaps(members) == ["stock"]


def test_only_a_member_that_was_just_handed_the_user_is_told_to_take_over():
    triage = agent("triage", call("hand_off_to_billing"))
    billing = agent("billing", "Six days.", "Anything else?")

    Chat([triage, billing], speaker="handoff", max_turns=3).run_sync("How long does a refund take?")

    prompts = [request.items[-1].text for request in [*triage.model.requests, *billing.model.requests]]
    assert ["(You are billing." in prompt for prompt in prompts] == [False, True, False]


@pytest.mark.parametrize(
    ("answers", "spoke", "reason"),
    [
        (["7", "7", "7", "1", "1"], "abc", "consensus"),
        (["7", "1", "7", "7", "1"], "abcd", "consensus"),
        (["7", "1", "7", "1", "1"], "abcde", "consensus"),
        (["7", "1", "7", "1", "2"], "abcdea", "max_turns"),
    ],
)
def test_drafts_are_written_as_needed_and_unseen(answers, spoke, reason):
    members = [agent(name, answer, answer) for name, answer in zip("abcde", answers, strict=True)]

    result = Chat(members, opening="as_needed", until=stop.consensus("text", 3), max_turns=6).run_sync("Go.")

    assert ("".join(order(result)), result.stop.reason, result.usage.requests) == (spoke, reason, len(spoke))
    assert {one.model.requests[0].items[0].text for one in members if one.model.requests} == {"user: Go."}
    assert all("e: 2" in request.items[-1].text for request in members[0].model.requests[1:])


def test_drafts_as_needed_need_a_key():
    with pytest.raises(ConfigError, match=r"stop.consensus\(key="):
        Chat([agent("a"), agent("b")], opening="as_needed", until=stop.consensus())


LOOPS = [
    [
        "Could you please provide the quarterly sales figures so that I can begin the analysis?",
        "I don't have access to the quarterly sales figures. Please check with the finance team.",
        "To begin the analysis I need the sales figures for the quarter. Can you provide them?",
        "Unfortunately I have no access to those figures. The finance team should have them.",
        "I still need the quarterly figures for sales before the analysis can begin. Please provide them.",
        "Those sales figures are with the finance team, and I can't access them.",
    ],
    [
        "The plan is complete: launch the campaign in spring, target students, and measure sign-ups.",
        "Agreed. A spring launch that targets students and measures sign-ups is a solid plan.",
        "To summarise the plan, we target students with a spring campaign and measure the sign-ups.",
        "Yes, the campaign plan is solid: students, a launch in spring, and sign-ups as our measure.",
        "So our complete plan is the student campaign, launched in spring and measured by sign-ups.",
    ],
    [
        "请提供第三季度的销售数据，我才能开始分析。",
        "我没有第三季度的销售数据，请联系财务部门。",
        "我需要销售数据才能开始分析，请提供。",
        "销售数据在财务部门，我没有。",
        "请提供销售数据，第三季度的，我才能分析。",
    ],
]
DRAFT = "Our bakery opens at dawn with warm loaves, fresh rolls and strong coffee for all who walk to the {} each {}."
PROGRESS = [
    [DRAFT.format(place, "day") for place in ("station", "harbour", "market", "office", "school", "beach")],
    [
        DRAFT.format("station", "day"),
        "Mention the harbour instead.",
        DRAFT.format("harbour", "day"),
        "Say morning, which sounds warmer.",
        DRAFT.format("harbour", "morning"),
        "Drop the coffee, since they serve only tea.",
        DRAFT.format("harbour", "morning").replace("coffee", "tea"),
    ],
    [
        "I offer 100 for the bike.",
        "I want 180 for the bike.",
        "I offer 120.",
        "I want 160.",
        "I offer 135.",
        "I want 150.",
    ],
    [
        "The import fails with a missing module.",
        "Install the package, then run the import again.",
        "The import works, but the parser rejects the header.",
        "Skip the header row before you call the parser.",
        "Now the parser runs, though dates come out as text.",
    ],
]


def ending_of(lines, until):
    members = [Agent("a", ScriptedModel(lines[::2])), Agent("b", ScriptedModel(lines[1::2]))]
    return Chat(members, until=until, max_turns=len(lines)).run_sync("Go.").stop.reason


@pytest.mark.parametrize("lines", LOOPS)
def test_a_loop_in_other_words_is_a_stall_only_if_asked(lines):
    assert [ending_of(lines, stop.stalled(reworded=reworded)) for reworded in (False, True)] == ["max_turns", "stalled"]


@pytest.mark.parametrize("lines", PROGRESS)
def test_revision_and_new_figures_are_progress(lines):
    assert ending_of(lines, stop.stalled(reworded=True)) == "max_turns"
