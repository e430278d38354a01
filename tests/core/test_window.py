import json

import pytest

from folkmoot import Agent, Budget, Chat, Image, ModelError, speakers, tool
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import watch


def size(request):
    """Its tokens as the scripted model counts them, with its tools and its output cap."""
    texts = [
        request.instructions,
        *(item.text for item in request.items),
        *(json.dumps(t.parameters) for t in request.tools),
    ]
    return len("".join(texts)) // 4 + (request.max_output_tokens or 0)


def dump() -> str:
    return "data " * 10_000


async def test_a_long_chat_keeps_its_task_and_cuts_seldom():
    model = ScriptedModel(lambda request: "word " * 40, context_window=4000)

    result, events = await watch(Chat([Agent("a", model), Agent("b", model)], max_turns=300), "The task.")

    assert len(result.messages) == 301
    assert all(size(one) <= 4000 and one.items[0].text.startswith("user: The task.") for one in model.requests)
    assert 2 <= sum(event.kind == "trimmed" for event in events) <= 15


@pytest.mark.parametrize("window", range(1700, 3000, 130))
def test_calls_stay_with_their_results_at_any_window_size(window):
    def look(n: int) -> str:
        return "found " * 60

    def answer(request):
        return "An answer." if request.items[-1].role == "tool" else [call("look", n=1), call("look", n=2)]

    model = ScriptedModel(answer, context_window=window)
    Chat([Agent("a", model, tools=[look])], max_turns=25).run_sync("Go.")

    assert "left out" in model.requests[-1].items[0].text
    for request in model.requests:
        asked = [one for item in request.items for one in item.tool_calls]
        assert asked == [item.call for item in request.items if item.role == "tool"]


def test_one_huge_result_or_message_is_clipped_to_fit_for_the_selector_too():
    model = ScriptedModel([call("dump"), dump()[:1900], "b", "Seen."], context_window=2000)
    members = [Agent("a", model, tools=[dump]), Agent("b", model)]

    Chat(members, speaker=speakers.auto(), first="a", max_turns=2).run_sync("Go. " * 3000)

    assert max(map(size, model.requests)) <= 2000


def test_a_long_document_that_fits_is_not_cut():
    model = ScriptedModel(["Read."], context_window=128_000)

    Agent("a", model).run_sync([task := "word " * 80_000, *[Image.from_bytes(b"x", "image/png")] * 8])

    assert model.requests[0].items[0].text == task


def test_with_trimming_off_an_overflow_is_a_typed_error_and_no_retry():
    model = ScriptedModel([call("dump"), ModelError("Too long.", "overflow")], context_window=2000)

    with pytest.raises(ModelError) as caught:
        Agent("a", model, tools=[dump], overflow="error").run_sync("Go.")

    assert (caught.value.code, len(model.requests)) == ("overflow", 2)


def test_an_unknown_window_is_found_from_the_provider_s_rejection():
    model = ScriptedModel(lambda request: ModelError("Too long.", "overflow") if size(request) > 900 else "word " * 40)

    result = Chat([Agent("a", model), Agent("b", model)], max_turns=60).run_sync("Go.")

    assert result.stop.reason == "max_turns"
    assert 60 < result.usage.requests < 75


def test_instructions_that_cannot_fit_are_an_error_before_any_call():
    model = ScriptedModel([], context_window=500)

    with pytest.raises(ModelError, match="Shorten its instructions"):
        Agent("a", model, instructions="Rule. " * 1000).run_sync("Go.")
    assert not model.requests


async def test_summaries_are_budgeted_and_replace_the_middle():
    model = ScriptedModel(lambda r: "They agreed on blue." if "Condense" in r.instructions else "word " * 60)
    model.context_window = 2000
    chat = Chat([Agent(name, model, overflow="summarize") for name in "ab"], max_turns=40)

    result, events = await watch(chat, budget=Budget(requests=100))

    cuts = sum(event.kind == "trimmed" for event in events)
    summaries = [one.items[0].text for one in model.requests if "Condense" in one.instructions]
    assert 0 < cuts <= len(summaries) == result.usage.requests - 40
    assert not any("cut from" in text for text in summaries)
    assert "They agreed on blue." in model.requests[-1].items[0].text
    assert max(map(size, model.requests)) <= 2000


@pytest.mark.parametrize("task_size", [300, 35_000])
def test_among_many_tools_the_task_stays_whole_and_a_huge_result_gets_the_room_left(task_size):
    tools = [tool(lambda: "x " * 300_000, name=f"tool_{n}", description="Does a thing. " * 72) for n in range(120)]
    model, task = ScriptedModel([call("tool_0"), "Done."], context_window=128_000), "Go. " * (task_size // 4)

    Agent("a", model, tools=tools).run_sync(task)

    asked, _, result = model.requests[1].items
    assert asked.text == task
    assert 40_000 < len(task) + len(result.text) < 128_000
