"""What a listener hears of a reply: its reasoning apart from its text, and no text that doesn't count."""

import pytest

from folkmoot import Agent, events
from folkmoot.models import Reply
from folkmoot.testing import ScriptedModel
from tests.providers.strict import chat, responses
from tests.providers.strict.server import Raw, Says


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("folkmoot.gates.model.FIRST_BACKOFF_SECONDS", 0.001)


async def heard_from(agent):
    """What a listener is left showing as reasoning and as text, what was taken back, and the run's output."""
    reasoning, text, retracted = "", "", []
    async for event in agent.stream("Go."):
        match event:
            case events.Reasoning():
                reasoning += event.text
            case events.Token():
                text += event.text
            case events.Retracted():
                assert event.text == text
                reasoning, text, retracted = "", "", [*retracted, event.text]
    return reasoning, text, retracted, event.result.output


async def test_reasoning_is_heard_apart_from_the_answer_on_every_provider(start, provider):
    server = start(provider, [Says("Good day", signature="c2ln")])

    reasoning, text, retracted, output = await heard_from(Agent("a", server.model()))

    assert (text, retracted, output) == ("Good day", [], "Good day")
    assert reasoning.startswith("Let me think.") == provider.carries_reasoning


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content", "reasoning_text", "content"])
async def test_an_unknown_server_may_put_reasoning_in_any_field(start, field):
    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}] if field == "content" else "Hm."
    deltas = [{"delta": {field: thought}}, {"delta": {"content": "Yes."}, "finish_reason": "stop"}]
    server = start(chat.Compatible, [Raw([{"choices": [delta]} for delta in deltas])])

    assert await heard_from(Agent("a", server.model())) == ("Hm.", "Yes.", [], "Yes.")


@pytest.mark.parametrize(
    ("written", "reasoning", "answer"),
    [
        ("<think>The night train is cheaper.</think>\n\nTake it.", "The night train is cheaper.", "Take it."),
        ("The template opened the tag.\n</think>\nTake it.", "The template opened the tag.\n", "Take it."),
        ("Write <think> to open it.", "", "Write <think> to open it."),
        ("<th", "", "<th"),
    ],
)
async def test_reasoning_between_tags_is_no_part_of_the_answer(written, reasoning, answer):
    heard, text, _, output = await heard_from(Agent("a", ScriptedModel([written])))

    assert (heard, text, output) == (reasoning, answer, answer)


async def test_a_stream_that_broke_off_is_taken_back_before_the_next_begins(start, api):
    whole = "Take the night train."
    server = start(api, [Says(whole, fault="dropped"), whole])

    assert await heard_from(Agent("a", server.model(retries=1))) == ("", whole, ["Take the n"], whole)


async def test_a_reply_that_is_no_answer_is_taken_back_before_the_fallbacks_begins():
    model = ScriptedModel([Reply("I won't.", finish="refused")], fallback=ScriptedModel(["Gladly."]))

    assert await heard_from(Agent("a", model)) == ("", "Gladly.", ["I won't."], "Gladly.")


async def test_text_that_comes_only_with_the_last_event_is_still_heard(start):
    message = {"type": "message", "content": [{"type": "output_text", "text": "All at once."}]}
    server = start(responses.Responses, [Raw([{"type": "response.completed", "response": {"output": [message]}}])])

    assert await heard_from(Agent("a", server.model())) == ("", "All at once.", [], "All at once.")
