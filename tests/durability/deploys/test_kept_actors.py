"""Actors that a release left behind keep their state, conversations and questions, and get their waiting mail."""

import pytest

import folkmoot
from folkmoot import Runtime
from tests.durability import kept
from tests.durability.actor_scenarios import ALICE, ASSISTANT, BOB, DESK, Add, register, restore_mailboxes
from tests.durability.scenarios import World

pytestmark = pytest.mark.parametrize("version", kept.FORMATS)


def yes_to(run_id, store):
    return {folkmoot.load(run_id, store=store).pending[0].id: "yes"}


async def assert_paused_work_goes_on(runtime, store):
    reply = await runtime.send("A room, please.", DESK, message_id="room", answers=yes_to("room", store))
    assert reply == "Booked for you."
    await runtime.resume("paused-job", answers=yes_to("paused-job", store))
    assert (await runtime.result("paused-job")).output == "Booked by the team."


@pytest.mark.parametrize("backend", kept.BACKENDS)
async def test_waiting_mail_is_handled_once_and_before_new_mail(version, backend, kept_store, temporal):
    store, left = kept_store(version, backend, "actors"), kept.expected(version, backend, "actors")
    await restore_mailboxes(temporal, left["mailboxes"])
    world = World(left["acts"])

    async with Runtime(temporal, store=store) as runtime:
        assistant = await register(runtime, world)

        assert await runtime.send(Add(7), ALICE) == [1, 2, 3, 4, 5, 7]
        assert await runtime.send(Add(1), ALICE, message_id="first") == [1]
        assert await runtime.send(Add(4), ALICE, message_id="waiting-4") == [1, 2, 3, 4]
        await runtime.publish(Add(8), "sales", key="bob")
        assert await runtime.send(Add(9), BOB) == [6, 8, 9]
        assert await runtime.send("Bye.", ASSISTANT) == "Goodbye."
        assert (await runtime.result("waiting-job")).output == "A poem."
        await assert_paused_work_goes_on(runtime, store)

    heard = "\n".join(item.text for item in assistant.model.requests[-1].items)
    for said in ("I am Alice.", "Hello, Alice.", "Weigh my tea.", "It is light.", "It is green tea.", "Noted."):
        assert heard.count(said) == 1, said
    calls = [f"call: {name}" for name in ("assistant", "assistant", "desk", "poet", "team")]
    assert sorted(world.acts[len(left["acts"]) :]) == [*calls, "effect: book Sacher", "effect: book Sacher"]


async def test_one_process_finds_the_state_and_the_paused_work(version, kept_store):
    store = kept_store(version, name="actors")

    async with Runtime(store=store) as runtime:
        await register(runtime, World(kept.expected(version, name="actors")["acts"]))

        assert await runtime.send(Add(1), ALICE, message_id="first") == [1]
        assert (await runtime.send(Add(7), ALICE))[:2] == [1, 2]
        await assert_paused_work_goes_on(runtime, store)
