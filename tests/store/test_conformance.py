"""What every store must do. Each test runs in memory, on SQLite and on PostgreSQL."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from folkmoot import Agent, Chat, RunLocked, StoreError, Usage
from folkmoot.store import Row, RunFilter, Tags, open_store
from folkmoot.store.base import Sql
from folkmoot.testing import ScriptedModel


def rows(*seqs, data="{}"):
    return [Row(seq, "said", f"0.{seq}", 1790000000.1234 + seq, data) for seq in seqs]


def create(store, run_id="run", name="chat", task="A task."):
    return store.create(run_id, name, task, "owner", 1790000000.5)


async def test_only_one_of_many_creators_gets_a_run_id(store):
    made = [run for run in await asyncio.gather(*(create(store) for _ in range(10))) if run]

    assert made == [await store.find("run")]
    assert (made[0].status, made[0].fence, made[0].expires) == ("running", 1, 1790000000.5)
    assert await store.find("RUN") is None


async def test_entries_come_back_in_order_and_only_for_their_own_run(store):
    one, other = await create(store, "one"), await create(store, "other")
    data = '{"text": "100% sure? 你好 🙂 \\u0000 \'; --"}'
    await store.append(one, rows(1, 2, data=data), {})
    await store.append(other, rows(1), {})
    await store.append(one, rows(3, data=data), {})

    assert await store.read(one) == rows(1, 2, 3, data=data)
    assert await store.read(one, after=2) == rows(3, data=data)
    assert await store.read(other) == rows(1)


async def test_appending_the_same_entries_again_changes_nothing(store):
    run = await create(store)
    await store.append(run, rows(1, 2), {"hash": "large"})
    await store.append(run, rows(1, 2, 3), {"hash": "large"})

    assert await store.read(run) == rows(1, 2, 3)
    assert await store.blob(run, "hash") == "large"


async def test_one_claimant_wins_and_the_old_owner_can_write_nothing(store):
    old = await create(store)
    (new,) = filter(None, await asyncio.gather(*(store.claim(old, f"owner {n}", 5) for n in range(10))))

    with pytest.raises(RunLocked):
        await store.append(old, rows(1), {"hash": "late"})
    with pytest.raises(RunLocked):
        await store.update(old, "done", Usage(), 0)
    assert not await store.delete(old)
    assert await store.read(new) == []
    with pytest.raises(StoreError, match="missing"):
        await store.blob(new, "hash")


async def test_a_renewal_stores_totals_and_hears_of_a_cancellation(store):
    run = await create(store)
    assert await store.update(run, "running", Usage(3, 2**40, None), 9) is False
    await store.ask_to_cancel("run")
    assert await store.update(run, "running", Usage(3, 2**40, None), 9) is True

    seen = await store.find("run")
    assert (seen.requests, seen.tokens, seen.usd, seen.expires) == (3, 2**40, None, 9)
    assert not (await store.claim(seen, "next", 9)).cancel


async def test_runs_are_listed_newest_first_in_pages(store):
    for number in range(5):
        await create(store, f"run {number}")
    first = await store.runs(limit=3)

    assert [run.id for run in first + await store.runs(before=first[-1].key)] == [f"run {n}" for n in (4, 3, 2, 1, 0)]


@pytest.mark.parametrize(("search", "found"), [("PUMPS", "a"), ("%", "b"), ("_", "b"), ("热泵", "c")])
async def test_a_search_ignores_case_and_has_no_wildcards(store, search, found):
    for run_id, task in {"a": "Heat pumps", "b": "100% snake_case?", "c": "热泵\0\ud800"}.items():
        await create(store, run_id, task=task)

    assert [run.id for run in await store.runs(search=search)] == [found]


@pytest.mark.parametrize("search", ["москвы", "über", "u\u0308ber", "STRASSE", "istanbul", "Vienna trip", "max rounds"])
async def test_a_search_finds_words_in_any_script_and_order_anywhere_in_the_task(store, search):
    run = await create(store, task="A trip. " + "Then more. " * 50 + "Vienna, ÜBER die Straße, МОСКВЫ, İstanbul.")
    await store.update(run, "max_rounds", Usage(), 0)
    await create(store, "other", task="A trip.")

    assert [run.id for run in await store.runs(search=search)] == ["run"]


async def test_runs_are_picked_by_their_tags_and_status(store):
    tags = Tags(labels={"customer": "7", "plan": "pro"}, conversation_id="c", caller="ann", batch_id="b")
    await store.create("mine", "", "", "", 0, tags)
    other = await store.create("other", "", "", "", 0, Tags(labels={"customer": "8", "plan": "pro"}))
    await store.update(other, "waiting", Usage(), 0)

    async def picked(**tests):
        return [run.id for run in await store.runs(RunFilter(**tests))]

    assert (await store.find("mine")).tags == tags
    for tests in ({"labels": tags.labels}, {"conversation_id": "c"}, {"caller": "ann"}, {"batch_id": "b"}):
        assert await picked(**tests) == ["mine"]
    assert await picked(labels={"plan": "pro"}, statuses=["waiting"]) == ["other"]
    assert await store.retag(other, Tags(labels=tags.labels)) == replace(other, tags=Tags(labels=tags.labels))
    assert await picked(labels=tags.labels) == ["other", "mine"]


async def test_deleting_a_run_leaves_its_neighbours(store):
    runs = [await create(store, run_id) for run_id in "abc"]
    for run in runs:
        await store.append(run, rows(1), {"hash": run.id})

    assert await store.delete(runs[1])
    assert [len(await store.read(run)) for run in runs] == [1, 0, 1]
    assert [run.id for run in await store.runs()] == ["c", "a"]
    assert await store.blob(runs[2], "hash") == "c"


async def test_records_are_saved_together_or_not_at_all(store):
    assert await store.load("a") == (0, None)
    assert await store.save({"a": (0, "1"), "b": (0, "1")})
    assert not await store.save({"a": (1, "2"), "b": (0, "2")})
    assert [await store.load(key) for key in "ab"] == [(1, "1"), (1, "1")]


async def test_concurrent_updates_of_a_record_lose_nothing(store):
    async def increment():
        while True:
            version, value = await store.load("count")
            await asyncio.sleep(0)
            if await store.save({"count": (version, str(int(value or 0) + 1))}):
                return

    await asyncio.gather(*(increment() for _ in range(20)))

    assert await store.load("count") == (20, "20")


async def test_a_failed_transaction_leaves_nothing_and_the_store_still_works(store):
    with pytest.raises(StoreError):
        await store.transact(Sql("INSERT INTO records VALUES ('a', 1, 'x')"), Sql("SELECT nothing FROM nowhere"))

    assert await store.load("a") == (0, None)


async def test_a_watcher_comes_to_see_new_entries(store):
    run = await create(store)

    async def watch():
        while not (seen := await store.read(run)):
            await store.wait_for_entries(run)
        return seen

    watcher = asyncio.create_task(watch())
    await asyncio.sleep(0.05)
    await store.append(run, rows(1), {})

    assert await asyncio.wait_for(watcher, 60) == rows(1)


async def test_a_run_with_large_and_odd_text_replays_with_no_call(store):
    reply = "NUL \0 and 你好 " * 20_000
    first = await Agent("a", ScriptedModel([reply])).run("Go \0.", store=store, run_id="big")
    again = await Agent("a", ScriptedModel([])).run("Go \0.", store=store, run_id="big")

    assert again.output == first.output == reply.strip()


async def test_a_closed_store_says_so(store):
    await store.close()

    with pytest.raises(StoreError, match="closed"):
        await store.find("run")


async def test_of_many_runs_that_append_at_once_only_one_that_lost_its_lease_fails(store):
    runs = [await create(store, f"run {number}") for number in range(20)]
    await store.claim(runs[15], "another", 0)

    outcomes = await asyncio.gather(*(store.append(run, rows(1), {}) for run in runs), return_exceptions=True)

    assert [type(outcome) for outcome in outcomes if outcome] == [RunLocked]
    assert [run.id for run in runs if not await store.read(run)] == ["run 15"]


async def test_of_many_runs_that_begin_and_renew_at_once_each_gets_its_own_answer(store):
    runs = await asyncio.gather(*(create(store, f"run {number}") for number in range(20)))
    assert [run.id for run in runs] == [f"run {number}" for number in range(20)]
    again = await asyncio.gather(*(create(store, f"run {number}") for number in range(19, 22)))
    assert [run and run.id for run in again] == [None, "run 20", "run 21"]
    await store.ask_to_cancel("run 7")
    await store.claim(runs[15], "another", 0)

    renewals = (store.update(run, "running", Usage(), 0) for run in runs)
    outcomes = await asyncio.gather(*renewals, return_exceptions=True)

    assert {place: type(outcome) for place, outcome in enumerate(outcomes) if outcome} == {7: bool, 15: RunLocked}


async def test_many_runs_share_commits_and_each_call_is_still_recorded_before_it_is_sent(tmp_path):
    place, statements = tmp_path / "runs.db", []

    async def reply(request):
        with closing(sqlite3.connect(place)) as other:
            [(recorded,)] = other.execute("SELECT count(*) FROM entries WHERE kind = 'call'")
        assert recorded >= len(model.requests)
        await asyncio.sleep(0)
        return "Hi."

    model = ScriptedModel(reply)
    async with open_store(place) as store:
        store._db.set_trace_callback(statements.append)
        await asyncio.gather(*(Chat([Agent("a", model)], max_turns=5).run("Go.", store=store) for _ in range(30)))

    assert statements.count("COMMIT") < len(model.requests) == 150
