"""The cap on handlers in flight, floods, and users' code that misbehaves."""

import asyncio
import sys

import pytest

from folkmoot import ActorError, ActorId, Agent, Budget, BudgetExceeded, ConfigError, RunFailed, Runtime, step
from folkmoot.testing import ScriptedModel
from tests.actors.cast import ALICE, BOB, Add, Counter, Read, Tally, acting, until


async def test_no_more_handlers_run_at_once_than_the_cap_over_all_types(start):
    running, most, full = set(), [], asyncio.Event()

    async def work(self, text):
        running.add(self.id)
        most.append(len(running))
        if len(running) == 3:
            full.set()
        await full.wait()
        await asyncio.sleep(0.01)
        running.remove(self.id)

    runtime = await start({"concurrency": 3}, one=acting(work), other=acting(work))
    await asyncio.gather(*(runtime.send("go", ActorId(type, str(n))) for type in ("one", "other") for n in range(10)))

    assert (max(most), len(most)) == (3, 20)


async def test_under_a_cap_one_key_with_a_long_line_does_not_starve_the_others(start):
    handled, go = [], asyncio.Event()

    async def work(self, text):
        await go.wait()
        handled.append(self.id.key)

    runtime = await start({"concurrency": 1}, counter=acting(work))
    for key in "abc":
        for _ in range(10):
            await runtime.post("go", ActorId("counter", key))
    go.set()
    await until(lambda: len(handled) == 30)

    assert set(handled[:5]) == set("abc")


async def test_a_handler_that_waits_for_other_actors_leaves_room_for_them(start):
    async def ask(self, text):
        return sum(await asyncio.gather(*(self.runtime.send(Add(amount=1), ActorId("counter", k)) for k in text)))

    runtime = await start({"concurrency": 1}, counter=acting(ask))

    assert await runtime.send("abc", ALICE) == 3


@pytest.mark.parametrize("concurrency", [0, 1.5, "2"])
def test_a_cap_is_a_count(concurrency):
    with pytest.raises(ConfigError, match="concurrency must be"):
        Runtime(concurrency=concurrency)


async def test_a_flood_of_posts_in_one_process_waits_for_room_and_is_then_refused(monkeypatch):
    monkeypatch.setattr("folkmoot.actors.transport.MAX_WAITING", 5)

    async with Runtime(drain_seconds=0) as runtime:
        await runtime.register("counter", acting(lambda _, text: asyncio.sleep(float(text))))
        for _ in range(20):
            await runtime.post("0.001", ALICE)
        for _ in range(5):
            await runtime.post("3600", BOB)
        runtime.timeout = 0.05

        with pytest.raises(ActorError, match="has 5 messages waiting"):
            await runtime.post("0", BOB)


async def leave(self, text):
    self.state.total = 99
    sys.exit(2)


async def leave_in_a_task(self, text):
    await asyncio.create_task(leave(self, text))


async def await_a_cancelled_future(self, text):
    self.state.total = 99
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


@pytest.mark.parametrize(
    ("act", "problem"), [(leave, "exit"), (leave_in_a_task, "exit"), (await_a_cancelled_future, "cancelled")]
)
async def test_a_handler_that_exits_or_meets_a_cancel_of_its_own_fails_only_its_message(start, act, problem):
    runtime = await start(counter=acting(act))

    await runtime.post("go", ALICE)
    with pytest.raises(RunFailed, match=problem):
        await runtime.send("go", ALICE)

    assert await runtime.send(Read(), ALICE) == Tally()


async def test_a_factory_or_a_submitted_step_that_exits_fails_alone(start):
    @step
    async def parse(flags: str) -> None:
        sys.exit(2)

    runtime = await start(leaving=lambda: sys.exit(2), parse=parse, counter=Counter)

    with pytest.raises(RunFailed, match="exit"):
        await runtime.send("go", ActorId("leaving"))
    with pytest.raises(RunFailed, match=r"(?i)exit"):
        await runtime.result(await runtime.submit("parse", "--bad"))
    assert await runtime.send(Add(amount=1), ALICE) == 1


async def test_a_handler_that_is_cancelled_as_its_run_is_being_stored_gives_back_the_lease(tmp_path, monkeypatch):
    async def ask(self, text):
        await Agent("worker", ScriptedModel(["ok"])).run(text)

    async with Runtime(store=tmp_path / "actors.db") as runtime:
        await runtime.register("counter", acting(ask))

        async def create_and_cancel(*arguments, create=runtime.store.create, **options):
            created = await create(*arguments, **options)
            sending.cancel()
            await asyncio.sleep(0)
            return created

        monkeypatch.setattr(runtime.store, "create", create_and_cancel)
        sending = asyncio.create_task(runtime.send("go", ALICE, budget=Budget(requests=1)))

        with pytest.raises(asyncio.CancelledError):
            await sending
        assert [(run.status, run.expires) for run in await runtime.store.runs()] == [("cancelled", 0)]


async def test_with_no_store_only_the_latest_failures_are_kept_and_they_push_out_no_pause(monkeypatch):
    monkeypatch.setattr("folkmoot.actors.dispatcher.FAILED_RUNS_KEPT", 3)
    model = ScriptedModel(lambda _: "ok")

    async def spend(self, text):
        for _ in range(2):
            await Agent("worker", model).run("Work.")
        return 1 / int(text)

    async with Runtime() as runtime:
        await runtime.register("counter", acting(spend))
        with pytest.raises(BudgetExceeded) as paused:
            await runtime.send("1", BOB, budget=Budget(requests=1))
        for _ in range(10):
            with pytest.raises(ZeroDivisionError):
                await runtime.send("0", ALICE, budget=Budget(requests=2))

        assert len(await runtime.store.runs()) == 4
        assert await runtime.send("1", BOB, budget=Budget(requests=2), message_id=paused.value.result.run_id) == 1
        assert len(model.requests) == 22


async def test_a_call_that_waits_for_a_loan_to_come_back_leaves_the_models_one_slot_to_the_borrower(start):
    model = ScriptedModel(lambda _: "ok", concurrency=1)
    runtime = await start(expert=Agent("expert", model))

    @step
    async def flow() -> None:
        await asyncio.gather(runtime.send("Advise.", ActorId("expert")), Agent("own", model).run("Think."))

    assert (await flow.run(budget=Budget(requests=100))).usage.requests == 2
