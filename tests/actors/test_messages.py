"""How messages behave. Every test runs in process, with and without a store, and on Temporal."""

import asyncio
import gc
import weakref
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pytest

from folkmoot import Actor, ActorError, ActorId, ConfigError, handler
from tests.actors.cast import ALICE, BOB, Add, Counter, Read, Tally, acting, until


async def refused(work, code):
    with pytest.raises(ActorError) as raised:
        await work()
    assert raised.value.code == code, raised.value
    return str(raised.value)


async def test_each_key_has_its_own_state_and_replies_are_typed(start):
    runtime = await start(counter=Counter)

    totals = [await runtime.send(Add(amount=n), to) for n, to in ((2, ALICE), (5, BOB), (3, ALICE))]

    assert totals == [2, 5, 5]
    assert await runtime.send(Read(), ALICE) == Tally(5, [2, 3])


async def test_one_key_handles_one_message_at_a_time_in_order(start):
    runtime = await start(counter=Counter)

    await asyncio.gather(*(runtime.send(Add(amount=n), ALICE) for n in range(15)))
    for n in range(15, 20):
        await runtime.post(Add(amount=n), ALICE)

    assert await runtime.send(Read(), ALICE) == Tally(190, list(range(20)))


async def test_different_keys_work_at_once(start):
    both = asyncio.Barrier(2)
    runtime = await start(counter=acting(lambda *_: both.wait()))

    assert sorted(await asyncio.gather(runtime.send("meet", ALICE), runtime.send("meet", BOB))) == [0, 1]


async def test_factories_may_be_async_take_the_id_and_bring_dependencies(start):
    class Greeter(Actor):
        def __init__(self, greeting):
            self.greeting = greeting

        @handler
        async def greet(self, message: str) -> str:
            return f"{self.greeting} {message}, from {self.id.key}"

    async def polite(id):
        return Greeter(f"Dear {id.type}")

    runtime = await start(plain=lambda: Greeter("Hi"), polite=polite)

    assert await runtime.send("Zoë", ActorId("plain")) == "Hi Zoë, from default"
    assert await runtime.send("Zoë", ActorId("polite", "审校 / 1")) == "Dear polite Zoë, from 审校 / 1"


@dataclass
class Parcel:
    at: datetime
    data: bytes


@dataclass
class Express(Parcel):
    pass


async def test_a_handler_takes_unions_and_subclasses_and_values_survive_the_trip(start):
    class Depot(Actor):
        @handler
        async def take(self, message: Parcel | Read) -> list[Parcel]:
            return [message] if isinstance(message, Parcel) else []

    runtime = await start(depot=Depot)
    fields = datetime(2026, 1, 2, tzinfo=UTC), b"\0\xff"

    assert await runtime.send(Express(*fields), ActorId("depot"), reply=list[Parcel]) == [Parcel(*fields)]
    assert await runtime.send(Read(), ActorId("depot")) == []


async def test_a_handlers_exception_reaches_the_sender_undoes_its_changes_and_the_actor_goes_on(start):
    runtime = await start(counter=Counter)
    await runtime.send(Add(amount=1), ALICE)

    with pytest.raises(ValueError, match="bad sku") as raised:
        await runtime.send(Add(amount=-5), ALICE)

    assert type(raised.value) is ValueError
    assert await runtime.send(Read(), ALICE) == Tally(1, [1])


async def test_a_factory_that_fails_is_tried_again_for_the_next_message(start):
    faults = [OSError("no database")]

    def factory():
        if faults:
            raise faults.pop()
        return Counter()

    runtime = await start(counter=factory)

    with pytest.raises(OSError, match="no database"):
        await runtime.send(Add(amount=1), ALICE)
    assert await runtime.send(Add(amount=1), ALICE) == 1


async def test_a_message_sent_again_under_its_id_takes_effect_once(start):
    runtime = await start(counter=Counter)

    replies = await asyncio.gather(*(runtime.send(Add(amount=2), ALICE, message_id="order 1") for _ in range(3)))
    await runtime.send(Add(amount=1), ALICE)

    assert [*replies, await runtime.send(Add(amount=2), ALICE, message_id="order 1")] == [2] * 4
    assert await runtime.send(Read(), ALICE) == Tally(3, [2, 1])
    with pytest.raises(ConfigError, match="used for another message"):
        await runtime.send(Add(amount=9), ALICE, message_id="order 1")


async def test_a_message_that_failed_can_be_sent_again_with_the_same_idempotency_key(start):
    keys = []

    async def flaky(self, text):
        keys.append(self.idempotency_key)
        return 1 / (len(keys) - 1)

    runtime = await start(counter=acting(flaky))
    with pytest.raises(ZeroDivisionError):
        await runtime.send("go", ALICE, message_id="once")

    assert await runtime.send("go", ALICE, message_id="once") == 1
    await runtime.send("go", ALICE)
    assert keys[0] == keys[1] != keys[2]


async def test_an_unknown_type_is_refused(start, monkeypatch):
    monkeypatch.setattr("folkmoot.actors.temporal.transport.NEW_TYPE_SECONDS", 0.2)
    runtime = await start(counter=Counter)

    assert '"countr"' in await refused(lambda: runtime.send(Read(), ActorId("countr")), "unknown-type")
    await refused(lambda: runtime.post(Read(), ActorId("countr")), "unknown-type")
    assert [await runtime.is_served(name) for name in ("counter", "countr")] == [True, False]


async def test_a_message_with_no_handler_is_refused_naming_those_there_are(start):
    runtime = await start(counter=Counter)

    assert "It takes Add, Read" in await refused(lambda: runtime.send("hello", ALICE), "no-handler")


@dataclass
class Anything:
    value: Any


@pytest.mark.parametrize("message", [{"amount": 1}, None, Anything(object()), "\ud800", Tally("one")])
async def test_a_message_that_cannot_be_json_is_refused(start, message):
    runtime = await start()

    await refused(lambda: runtime.send(message, ALICE), "bad-message")


async def test_a_message_of_the_right_name_and_the_wrong_shape_is_refused(start):
    @dataclass
    class Add:
        much: int

    runtime = await start(counter=Counter)

    assert "amount: Field required" in await refused(lambda: runtime.send(Add(1), ALICE), "bad-message")


async def test_a_reply_or_state_that_cannot_be_stored_takes_no_effect(start):
    async def spoil(self, text):
        self.state.total = "many" if text == "state" else 7
        return object() if text == "reply" else None

    runtime = await start(counter=acting(spoil))

    await refused(lambda: runtime.send("reply", ALICE), "bad-message")
    await refused(lambda: runtime.send("state", ALICE), "bad-state")
    assert await runtime.send(Read(), ALICE) == Tally()


async def test_the_size_limit_holds_for_messages_and_replies(start):
    async def double(self, text):
        self.state.total += 1
        return text * 2

    runtime = await start({"max_message_bytes": 100}, counter=acting(double))

    assert "101 bytes, and the limit is 100" in await refused(lambda: runtime.send("é" * 49 + "x", ALICE), "too-large")
    assert "The reply" in await refused(lambda: runtime.send("x" * 98, ALICE), "too-large")
    assert await runtime.send("x" * 49, ALICE) == "x" * 98
    assert await runtime.send(Read(), ALICE) == Tally(1)


async def test_a_call_cycle_fails_at_once_and_names_the_chain(start):
    async def forward(self, text):
        return await self.runtime.send(text, BOB if self.id == ALICE else ALICE)

    runtime = await start(counter=acting(forward))

    assert "counter/alice > counter/bob > counter/alice" in await refused(lambda: runtime.send("go", ALICE), "cycle")


async def test_an_actor_can_post_to_itself(start):
    done = asyncio.Event()

    async def count_down(self, text):
        self.state.total += 1
        await self.runtime.post(text[1:], self.id) if text else done.set()

    runtime = await start(counter=acting(count_down))
    await runtime.send("321", ALICE)
    await asyncio.wait_for(done.wait(), 120)

    assert await runtime.send(Read(), ALICE) == Tally(4)


def hanging():
    """An actor that changes its state and then waits for ever, and the list of what it has been through."""
    seen = []

    async def hang(self, text):
        self.state.total = 99
        seen.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")

    return acting(hang), seen


async def test_cancelling_a_send_cancels_its_handler_and_undoes_it(start):
    actor, seen = hanging()
    runtime = await start(counter=actor)
    sending = asyncio.create_task(runtime.send("hang", ALICE))
    await until(lambda: seen)

    sending.cancel()

    assert await runtime.send(Read(), ALICE) == Tally()
    assert seen == ["began", "cancelled"]


async def test_a_message_that_times_out_in_line_never_takes_effect(start):
    actor, seen = hanging()
    runtime = await start(counter=actor)
    blocker = asyncio.create_task(runtime.send("hang", ALICE, timeout=None))
    await until(lambda: seen)

    assert "within 1 seconds" in await refused(lambda: runtime.send(Add(amount=1), ALICE, timeout=1), "timeout")

    blocker.cancel()
    assert await runtime.send(Read(), ALICE) == Tally()


async def test_a_handlers_own_timeout_error_is_not_taken_for_ours(start):
    async def late(self, text):
        raise TimeoutError("the bank")

    runtime = await start(counter=acting(late))

    with pytest.raises(TimeoutError, match="the bank"):
        await runtime.send("go", ALICE)


async def test_a_publication_reaches_each_subscriber_once(start):
    runtime = await start(counter=Counter, audit=Counter)
    for subscriber in ("counter", "counter", ALICE, ActorId("audit")):
        await start.worker.subscribe("sales", subscriber)

    await runtime.publish(Add(amount=1), "sales", key="alice")
    await runtime.publish(Add(amount=2), "sales", key="bob")
    await runtime.unsubscribe("sales", ALICE)
    await runtime.publish(Add(amount=3), "sales", key="bob")
    await runtime.publish(Add(amount=4), "nobody listens")

    seen = [(await runtime.send(Read(), id)).amounts for id in (ALICE, BOB, ActorId("audit"))]
    assert seen == [[1, 2], [2, 3], [1, 2, 3]]


async def test_the_failure_of_a_posted_message_is_logged(start, caplog):
    runtime = await start(counter=Counter)

    await runtime.post(Add(amount=-1), ALICE)

    assert await runtime.send(Read(), ALICE) == Tally()
    assert "bad sku" in caplog.text


async def test_an_idle_actor_leaves_memory_and_comes_back_with_its_state(start):
    alive = weakref.WeakSet()

    def factory():
        alive.add(actor := Counter())
        return actor

    runtime = await start({"idle_seconds": 0.05}, counter=factory)
    await runtime.send(Add(amount=2), ALICE)

    await until(lambda: gc.collect() is not None and not alive)

    assert await runtime.send(Add(amount=3), ALICE) == 5


async def test_instance_gives_the_local_object_and_explains_any_other(start):
    runtime = await start(counter=Counter)
    await runtime.send(Add(amount=2), ALICE)

    assert start.worker.instance(ALICE).state.total == 2
    with pytest.raises(ActorError, match="has not registered" if start.is_remote else "has had no message"):
        runtime.instance(ALICE if start.is_remote else BOB)


async def test_serve_returns_when_stopped(start):
    await start(counter=Counter)
    serving = asyncio.create_task(start.worker.serve())
    await asyncio.sleep(0.01)
    assert not serving.done()

    start.worker.stop()

    await asyncio.wait_for(serving, 60)
