"""Stores that releases have written must keep opening, and their runs must keep resuming.

This one has a long run with an image and trimmed views. `deploys/` tests those of every other kind.
"""

import shutil
from pathlib import Path

import folkmoot
from folkmoot import Agent, Chat, Human, Image, Memory, speakers, step, stop, tool
from folkmoot.testing import ScriptedModel, call

FIXTURES = Path(__file__).parent / "stores"
TASK = ["Plan a trip to Vienna. 維也納 $5", Image.from_bytes(b"\x89PNG" * 13_000, "image/png")]
ORDERS = {"plan": ["Ask"], "progress": True, "assignments": [{"member": "cook", "instruction": "Cook."}], "answer": ""}


@tool(needs_approval=True)
def book(hotel: str) -> str:
    """Book a room."""
    return f"Booked {hotel}."


def trip(*, live):
    """With `live` false, any call but the very last is an error."""

    def model(*replies, **settings):
        return ScriptedModel(replies if live else [], price=(1, 2), **settings)

    calls = [call("remember", fact="No beef."), call("book", hotel="Sacher")]
    planner = Agent("planner", model(calls, "Go by train.\nNEXT: judge"), tools=[book])

    @step
    async def flaky() -> str:
        raise KeyError("sku" if live else "ran again")

    @step
    async def flow() -> list:
        try:
            await flaky()
        except KeyError as error:
            caught = error.args[0]
        judge = Agent("judge", model({"value": 9, "vote": "agree", "next": "planner"}), output=int)
        memory = Memory(name="diet", writers=["planner"])
        agreed = await Chat([planner, judge], speaker="nominate", until=stop.consensus(), memory=memory).run(TASK)
        boss = speakers.supervisor(model(ORDERS, ORDERS | {"assignments": [], "answer": "Schnitzel."}))
        dinner = await Chat([Agent("cook", model("Cooked."))], speaker=boss).run("Dinner?")
        talkers = [Agent(name, model(*["word " * 150] * 4, context_window=1200)) for name in "ab"]
        await Chat(talkers, speaker=speakers.auto(model(*"abababab")), until=stop.says("END", by="a"), max_turns=8).run(
            "Talk."
        )
        last = await Chat([Human("me"), Agent("closer", ScriptedModel(["Bye."], price=(1, 2)))], max_turns=2).run(
            "All well?"
        )
        return [caught, agreed.output, dinner.output, last.output]

    return flow


def test_a_released_store_opens_whole_and_its_paused_run_resumes(tmp_path):
    store = shutil.copy(FIXTURES / "format-1.sqlite", tmp_path)
    stored = folkmoot.load("trip", store=store)
    assert (stored.stop.reason, stored.usage.requests, len(stored.messages)) == ("waiting", 22, 17)
    assert (stored.messages[0].text, *stored.messages[0].images) == tuple(TASK)
    assert folkmoot.load("copy", store=store).messages == stored.messages[:3]

    result = trip(live=False).run_sync(store=store, run_id="trip", answers={stored.pending[0].id: "Yes."})

    assert (result.output, result.usage.requests) == (["sku", "Go by train.", "Schnitzel.", "Bye."], 23)
    cook = Agent("cook", ScriptedModel(["Hm."]))
    Chat([cook], memory=Memory(name="diet"), max_turns=1).run_sync("Lunch?", store=store)
    assert "No beef." in cook.model.requests[0].instructions
