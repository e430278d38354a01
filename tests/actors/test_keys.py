"""Keyed budgets, labels and deleting, where a run has actors do some of its work."""

import asyncio
from contextlib import suppress

import pytest

import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, ConfigError, RunLocked, Runtime, step
from folkmoot.testing import ScriptedModel
from tests.actors.cast import ALICE, BOB, Counter, Read, acting, until
from tests.actors.test_runs import spender


@pytest.fixture(params=["sqlite", "temporal", "temporal and postgres"])
async def runtime(request, tmp_path):
    """It has a store, which is also its `place`."""
    address = request.getfixturevalue("temporal") if "temporal" in request.param else None
    place = request.getfixturevalue("postgres_url") if "postgres" in request.param else tmp_path / "actors.db"
    async with Runtime(address, store=place, drain_seconds=0) as runtime:
        runtime.place = place
        yield runtime


def daily(requests):
    return Budget(requests=requests, key="customer-7", per="day")


async def test_messages_and_submitted_runs_share_one_key(runtime):
    model = ScriptedModel(lambda _: "ok")
    await runtime.register("counter", spender(model))
    await runtime.register("writer", Agent("writer", model))

    await runtime.send("2", ALICE, budget=[Budget(requests=9), daily(3)])
    with pytest.raises(BudgetExceeded) as stopped:
        await runtime.send("2", BOB, budget=daily(3))
    with pytest.raises(BudgetExceeded):
        await runtime.result(run_id := await runtime.submit("writer", "Write.", budget=daily(3)))
    assert (len(model.requests), stopped.value.key, stopped.value.resets_at.hour) == (3, "customer-7", 0)

    await runtime.resume(run_id, budget=daily(4))
    assert (await runtime.result(run_id)).output == "ok"


async def test_a_runs_key_binds_what_it_sends_posts_and_submits_and_nothing_is_lent(runtime):
    both, model = asyncio.Barrier(2), ScriptedModel(lambda _: "ok")

    async def meet_then_spend(self, text):
        if text == "meet":
            await both.wait()  # sends that borrowed would take turns
        await Agent("worker", model).run("Work.")

    await runtime.register("counter", acting(meet_then_spend))
    await runtime.register("writer", Agent("writer", model))

    @step
    async def flow() -> None:
        await asyncio.gather(runtime.send("meet", ALICE), runtime.send("meet", BOB))
        await runtime.post("go", ALICE)
        await runtime.send(Read(), ALICE)
        await runtime.result(await runtime.submit("writer", "Write."))
        with suppress(BudgetExceeded):  # which can't get it past a budget that was set above it
            await runtime.send("go", BOB)

    with pytest.raises(BudgetExceeded, match="customer-7"):
        await flow.run(store=runtime.place, run_id="flow", budget=daily(4))
    assert len(model.requests) == 4

    await flow.run(store=runtime.place, run_id="flow", budget=daily(5))
    assert len(model.requests) == 5


async def test_a_key_that_would_be_counted_elsewhere_is_refused(tmp_path):
    async with Runtime() as runtime:
        await runtime.register("counter", Counter)

        @step
        async def flow() -> None:
            await runtime.post(Read(), ALICE)

        with pytest.raises(ConfigError, match="this runtime has none"):
            await runtime.send(Read(), ALICE, budget=daily(1))
        with pytest.raises(ConfigError, match="the same one"):
            await flow.run(store=tmp_path / "runs.db", budget=daily(1))


async def test_a_runs_labels_bill_its_actors_and_deleting_it_takes_its_mail(runtime):
    async def pass_on(self, text):
        await Agent("worker", ScriptedModel(["ok"])).run(text)
        if self.id == ALICE:
            await self.runtime.send(text, BOB)

    await runtime.register("counter", acting(pass_on))

    @step
    async def flow(text: str) -> None:
        await runtime.post(text, ALICE)
        await runtime.send(Read(), ALICE)

    for customer in ("7", "8"):
        await flow.run(f"Secret {customer}", store=runtime.place, labels={"customer": customer}, budget=daily(9))
    bill = await asyncio.to_thread(folkmoot.spend, store=runtime.place, by=["customer"])
    assert {who: usage.requests for who, usage in bill.items()} == {("7",): 2, ("8",): 2}
    first = (await runtime.store.runs())[-1]
    before = len(await runtime.store.runs()), len(await runtime.store.select("SELECT id FROM letters"))

    deleted = await asyncio.to_thread(folkmoot.delete, store=runtime.place, run_id=first.id)

    runs, letters = await runtime.store.runs(), await runtime.store.select("SELECT head FROM letters")
    assert (deleted * 2, len(letters) * 2) == before
    assert {run.tags.labels["customer"] for run in runs} == {"8"}
    assert not any('"7"' in head for (head,) in letters)


async def test_mail_that_waits_can_be_deleted_and_mail_in_hand_cannot(temporal, tmp_path, monkeypatch):
    monkeypatch.setattr("folkmoot.actors.submitted.CHECK_SECONDS", 0.05)
    store, heard, go = tmp_path / "actors.db", [], asyncio.Event()

    async def hear(self, text):
        heard.append(text)
        await go.wait()

    def delete(id):
        return asyncio.to_thread(folkmoot.delete, store=store, run_id=id)

    async with Runtime(temporal, store=store, concurrency=1) as runtime:
        await runtime.register("counter", acting(hear))
        await runtime.register("writer", Agent("writer", ScriptedModel([])))
        for text in ("first", "second", "third"):
            await runtime.post(text, ALICE, message_id=text)
        await until(lambda: heard)
        waiting = asyncio.create_task(runtime.result(await runtime.submit("writer", "Write.", run_id="job")))

        with pytest.raises(RunLocked, match="is handling"):
            await delete("first")
        assert [await delete("second"), await delete("job")] == [1, 1]
        with pytest.raises(ConfigError, match='No run "job"'):
            await waiting
        go.set()
        await runtime.send(Read(), ALICE)

    assert heard == ["first", "third"]
