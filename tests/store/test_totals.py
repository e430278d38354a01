"""The totals that keep reports quick always say what the runs' own lines say."""

import asyncio
import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, Chat
from folkmoot.run.deletion import delete_runs
from folkmoot.store import RunFilter, bills, open_store, totals
from folkmoot.store.bills import Label
from folkmoot.store.sql import Sql
from folkmoot.testing import ScriptedModel

EVERY_RUN = RunFilter(started_since=0)  # which no totals can answer
FEBRUARY, MARCH, MARCH_2 = (datetime(2026, *day, tzinfo=UTC).timestamp() for day in [(2, 1), (3, 1), (3, 2)])
GROUPINGS = [[], ["day"], ["team", "agent", "model"], ["customer"], [Label("team")], ["day", "customer"]]


def team(name):
    priced, free = ScriptedModel(lambda _: "Yes.", price=(1, 2)), ScriptedModel(lambda _: "No.", name="free")
    return Chat([Agent("ann", priced), Agent("bob", free if name == "mixed" else priced)], name=name, max_turns=2)


async def check(store):
    for by in GROUPINGS:
        for span in [
            (),
            (FEBRUARY, MARCH),
            (MARCH,),
            (MARCH_2,),
            (MARCH - 30 * 3600,),
            (MARCH + 3600,),
            (-86400 * 10**6,),
        ]:
            quick, slow = [await bills.bills(store, by, where, *span) for where in (RunFilter(), EVERY_RUN)]
            assert quick.keys() == slow.keys(), (by, span)
            for group, bill in slow.items():
                assert quick[group] == pytest.approx(bill, abs=1e-12), (by, span, group)


async def count(store, source):
    return (await store.select(f"SELECT count(*) FROM {source}"))[0][0]


async def test_through_runs_resumes_new_labels_and_deletions_across_the_end_of_a_month(place, monkeypatch):
    chance, paused, now = random.Random(7), {}, MARCH - 2 * 86400
    monkeypatch.setattr(totals, "EVERY_RUNS", 4)
    monkeypatch.setattr("time.time", lambda: now)
    async with open_store(place) as store:
        for number in range(48):
            now += 7200
            labels = chance.choice([{}, {"customer": chance.choice("abc")}, {"customer": "a", "team": "sales"}])
            run_id, name, requests = f"r{number}", chance.choice(["plain", "mixed"]), chance.choice([1, 9])
            if paused and chance.random() < 0.3:
                (run_id, name), requests = paused.popitem(), 9
            try:
                await team(name).run("Go.", store=store, run_id=run_id, labels=labels, budget=Budget(requests=requests))
            except BudgetExceeded:
                paused = {run_id: name} | paused
            if chance.random() < 0.15:
                await delete_runs(store, RunFilter(run_id=f"r{chance.randrange(number + 1)}"))
            if number % 12 == 11:
                await check(store)

        assert await count(store, "runs WHERE totalled = 1") > 20
        await delete_runs(store, RunFilter(labels={"customer": "a"}))
        await check(store)
        assert await count(store, "totals WHERE value IN ('a', 'sales')") == 0
        await delete_runs(store, EVERY_RUN)
        assert await count(store, "totals") == 0


async def test_runs_that_start_stop_and_resume_together_lose_nothing(postgres_url, monkeypatch):
    monkeypatch.setattr(totals, "EVERY_RUNS", 2)

    async def work(store, number):
        for requests in (1, 9):
            with suppress(BudgetExceeded):
                options = {"run_id": f"r{number}", "labels": {"customer": str(number % 3)}}
                await team("plain").run("Go.", store=store, budget=Budget(requests=requests), **options)

    async def worker(store, first):
        for number in range(first, first + 4):
            await work(store, number)

    async with open_store(postgres_url) as store:
        await asyncio.gather(*(worker(store, first) for first in range(0, 24, 4)))

        assert await count(store, "runs WHERE totalled = 1") > 0
        assert (await bills.bills(store, [], RunFilter()))[()].requests == 48
        await check(store)


async def test_a_report_reads_no_line_of_a_run_that_is_in_the_totals(place):
    async with open_store(place) as store:
        await team("plain").run("Go.", store=store, labels={"customer": "7"})
        await store.transact(lambda: totals.add_all_stopped_runs(store.dialect))
        before = [await bills.bills(store, by, RunFilter()) for by in GROUPINGS[:5]]

        await store.transact(Sql("DELETE FROM spend"))

        assert all(before)
        assert [await bills.bills(store, by, RunFilter()) for by in GROUPINGS[:5]] == before


async def test_a_store_of_format_2_that_was_made_without_totals_gets_them(place):
    daily = Budget(usd=1, key="k", per="day")
    async with open_store(place) as store:
        await team("plain").run("Go.", store=store, labels={"customer": "7"}, budget=daily)
        undoing = ["DROP INDEX IF EXISTS runs_not_totalled", "DROP TABLE totals", "ALTER TABLE runs DROP totalled"]
        await store.transact(*map(Sql, [*undoing, "ALTER TABLE accounts DROP limits"]))
        await store.close()

    async with open_store(place) as store:
        await team("plain").run("Go.", store=store, budget=daily)

        assert await count(store, "runs WHERE totalled = 1") == 1
        assert (await bills.bills(store, [], RunFilter()))[()].requests == 4
        await check(store)
