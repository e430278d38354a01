"""Keyed budgets, labels and deleting, where a run has actors do some of its work."""

import asyncio
from contextlib import suppress

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, ConfigError, Runtime, step
from folkmoot.testing import ScriptedModel
from tests.actors.cast import ALICE, BOB, Counter, Read, acting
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
