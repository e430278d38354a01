"""Pages of runs: what they hold on each back end, and that they cost the same in a store of any size."""

import time

import pytest

from folkmoot import Agent, Budget, ConfigError
from folkmoot.server import Caller
from folkmoot.service import Refused
from folkmoot.service.callers import Access
from folkmoot.service.listing import Listing
from folkmoot.service.logs import Logs
from folkmoot.store import RunFilter, Tags, open_store, owners
from folkmoot.store.batches import latest_batches
from folkmoot.store.indexes import MANY_RUNS
from folkmoot.store.sql import Sql
from folkmoot.testing import ScriptedModel
from folkmoot.usage import Usage


def listing_of(store, caller=None):
    return Listing(store, Logs(store), Access(caller and Caller(caller)))


async def add(store, run_id, status="done", name="team", **tags):
    run = await store.create(run_id, name, "", owners.this_process(0), time.time() + 600, Tags(**tags))
    if status != "running":
        await store.update(run, "running" if status == "crashed" else status, Usage(), 0)
    return run


async def ids(store, status=None, **where):
    page = await listing_of(store).runs(RunFilter(**where), status=status, before=None, limit=50)
    return [run.id for run in page.rows]


async def pages_of(load):
    pages, before = [], None
    while before or not pages:
        page = await load(before)
        pages.append([row.id for row in page.rows])
        before = page.next and str(page.next)
    return pages


def agent(name, model):
    return Agent(name, ScriptedModel(lambda _: "Done.", name=model, price=(1, 1)))


async def test_runs_are_picked_by_team_labels_model_agent_hour_and_budget_key(store):
    await agent("ann", "small").run("Go.", store=store, run_id="a", labels={"plan": "pro", "city": "Wien"})
    await agent("bob", "large").run(
        "Go.", store=store, run_id="b", labels={"plan": "pro"}, budget=Budget(usd=1, key='K"%')
    )
    hour_ago, in_an_hour = time.time() - 3600, time.time() + 3600

    assert await ids(store, name="ann") == await ids(store, model="small") == await ids(store, agent="ann") == ["a"]
    assert await ids(store, labels={"plan": "pro"}) == ["b", "a"]
    assert await ids(store, labels={"plan": "pro", "city": "Wien"}) == ["a"]
    assert await ids(store, spent_from=hour_ago, spent_until=in_an_hour) == ["b", "a"]
    assert await ids(store, spent_from=in_an_hour) == await ids(store, spent_until=hour_ago - 3600) == []
    assert await ids(store, budget_key='K"%') == ["b"]
    assert await ids(store, budget_key='k"%') == await ids(store, budget_key="K") == []


async def test_the_running_are_told_from_the_crashed_across_pages(store):
    for number, status in enumerate(["crashed", "running", "running", "running", "crashed", "done"]):
        await add(store, f"{status}{number}", status)

    def crashed(before):
        return listing_of(store).runs(RunFilter(), status="crashed", before=before, limit=1)

    assert await pages_of(crashed) == [["crashed4"], ["crashed0"]]
    assert await ids(store, "running") == ["running3", "running2", "running1"]
    with pytest.raises(ConfigError, match='Did you mean "failed"'):
        await ids(store, "faild")


async def test_a_batch_is_one_row_where_its_latest_run_is(store):
    for run_id in ["x:1", "a", "y:1", "x:2", "b", "c", "x:3"]:
        await add(store, run_id, "failed" if run_id == "x:2" else "done", batch_id=run_id[0] if ":" in run_id else None)
    listing = listing_of(store)

    assert await pages_of(lambda before: listing.overview(before=before, limit=2)) == [["x", "c"], ["b", "y"], ["a"]]
    assert (await listing.batch("x")).statuses == {"done": 2, "failed": 1}
    assert await listing_of(store, "alice").batch("x") is None


async def test_a_batch_knows_its_size_before_all_of_its_runs_have_begun(store):
    results = agent("ann", "small").map(dict.fromkeys("abcde", "Go."), batch_id="x", concurrency=1, store=store)
    await anext(results)
    await results.aclose()

    progress = await listing_of(store).batch("x")

    assert (progress.size, progress.statuses) == (5, {"done": 1})


async def test_a_customers_cursor_says_nothing_of_other_peoples_runs(store):
    for run_id in ["@alice:1", "@bob:x", "@bob:y", "@alice:2"]:
        await add(store, run_id, caller=run_id[1:-2])

    def alices(before):
        return listing_of(store, "alice").overview(before=before, limit=1)

    assert (await alices(None)).next == "2"
    assert await pages_of(alices) == [["@alice:2"], ["@alice:1"]]
    with pytest.raises(Refused, match="no run"):
        await alices("@bob:y")


async def test_the_run_that_paused_first_is_first_among_the_waiting(store):
    first = await add(store, "began first", "running", caller="bob")
    await add(store, "paused first", "waiting", caller="alice")
    await add(store, "ended")
    await store.update(first, "waiting", Usage(), 0)

    assert [run.id for run in await listing_of(store).waiting(5)] == ["paused first", "began first"]
    assert [run.id for run in await listing_of(store, "bob").waiting(5)] == ["began first"]


async def fill(store, count):
    """The oldest 60 are what is looked for. Half of the rest are one batch, and the rest wait or are done."""
    await store.transact(
        Sql(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1) "
            "INSERT INTO runs (key, id, name, task, status, created, updated, requests, tokens, owner, fencing_token, "
            "expires, cancel, caller, batch_id) SELECT i, i, iif(i <= 60, 'rare', 'team'), '', "
            "iif(i <= 60, 'failed', iif(i % 2, 'waiting', 'done')), i, i, 0, 0, '', 1, 0, 0, "
            "iif(i <= 60, 'alice', NULL), iif(i > ?1 / 2, 'big', NULL) FROM n",
            [(count - 1,)],
        ),
        Sql("INSERT INTO labels (run, name, value) SELECT key, 'team', name FROM runs"),
    )
    await add(store, "last")


async def test_a_page_takes_the_same_work_in_a_store_twenty_times_the_size(tmp_path):
    pages = {
        "in no batch": lambda store: store.runs(RunFilter(in_no_batch=True)),
        "batches": latest_batches,
        "of a batch": lambda store: store.runs(RunFilter(batch_id="big")),
        "by status": lambda store: store.runs(RunFilter(statuses=["failed"])),
        "by team": lambda store: store.runs(RunFilter(name="rare")),
        "by caller": lambda store: store.runs(RunFilter(caller="alice")),
        "by a rare label": lambda store: store.runs(RunFilter(labels={"team": "rare"})),
        "by a common label": lambda store: store.runs(RunFilter(labels={"team": "team"})),
        "waiting": lambda store: store.waiting(None, 20),
        "a caller's waiting": lambda store: store.waiting("alice", 20),
    }
    work = {name: [] for name in pages}
    for count in (2 * MANY_RUNS, 40 * MANY_RUNS):
        async with open_store(tmp_path / f"{count}.db") as store:
            await fill(store, count)
            for name, load in pages.items():
                instructions = []
                store._db.set_progress_handler(lambda seen=instructions: seen.append(1), 1)
                await load(store)
                work[name].append(len(instructions))

    assert {name: both for name, both in work.items() if not 0 < both[1] <= 1.5 * both[0]} == {}


async def test_a_store_of_format_1_is_listed_as_it_is(old, place):
    async with open_store(place) as store:
        listing = listing_of(store)
        page = await listing.overview(before=None, limit=5)

        assert [run.id for run in page.rows] == await ids(store)
        assert [run.id for run in await listing.waiting(50)] == (await ids(store, "waiting"))[::-1]
        assert await ids(store, labels={"a": "b"}) == []
        with pytest.raises(ConfigError, match="folkmoot migrate"):
            await ids(store, model="small")
        assert not await store.is_migrated()
