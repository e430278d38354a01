"""One ceiling over many runs, on SQLite and on PostgreSQL."""

import asyncio
import pickle
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, Chat, ConfigError, InputNeeded, ModelError, step, tool
from folkmoot.run.manage import on_store
from folkmoot.store import open_store
from folkmoot.store.accounts import Amounts, balance
from folkmoot.store.sql import Sql
from folkmoot.testing import ScriptedModel, call


def agent(*replies, tools=(), **settings):
    return Agent("a", ScriptedModel(replies or ["Hi."] * 9, price=(1, 2), **settings), tools=tools)


def used(place, key="k", period=""):
    return on_store(place, lambda store: balance(store, key, period))[0]


def refusal(runnable, place, budget=None, **options):
    with pytest.raises(BudgetExceeded) as raised:
        runnable.run_sync("Go.", store=place, budget=budget, **options)
    return raised.value


@pytest.fixture
def clock(monkeypatch):
    def set_to(*when):
        monkeypatch.setattr("time.time", datetime(*when, tzinfo=UTC).timestamp)

    return set_to


def test_runs_that_name_one_key_share_its_ceiling_and_no_other(place):
    shared, talker = Budget(requests=2, key="k"), agent()
    first, second = (talker.run_sync("Go.", store=place, budget=shared).usage for _ in range(2))

    error = refusal(talker, place, shared)

    assert (error.limit, error.key, error.resets_at, error.result.usage.requests) == ("requests", "k", None, 0)
    assert len(talker.model.requests) == 2
    assert used(place) == pytest.approx(Amounts(2, 0, first.tokens + second.tokens, first.usd + second.usd))
    assert talker.run_sync("Go.", store=place, budget=Budget(requests=2, key="other")).output == "Hi."
    assert talker.run_sync("Go.", store=place, budget=Budget(requests=3, key="k")).output == "Hi."


def test_every_budget_in_a_list_binds(place):
    chat = Chat([agent()], max_turns=4)

    own = refusal(chat, place, [Budget(requests=5), Budget(requests=2), Budget(requests=3, key="k")], run_id="r")
    shared = refusal(chat, place, Budget(requests=9), run_id="r")

    assert (own.key, own.result.usage.requests) == (None, 2)
    assert (shared.key, shared.result.usage.requests) == ("k", 3)


@pytest.mark.parametrize(
    ("per", "resets"), [("hour", (2027, 12, 30, 10)), ("day", (2027, 12, 31)), ("month", (2028, 1, 1))]
)
def test_a_budget_starts_afresh_with_its_period(tmp_path, clock, per, resets):
    place, budget, resets_at = tmp_path / "runs.db", Budget(requests=1, key="k", per=per), datetime(*resets, tzinfo=UTC)
    clock(2027, 12, 30, 9, 30)
    agent().run_sync("Go.", store=place, budget=budget)
    clock(*(resets_at - timedelta(seconds=1)).timetuple()[:6])

    error = refusal(agent(), place, budget, run_id="r")
    clock(*resets)

    assert error.resets_at == pickle.loads(pickle.dumps(error)).resets_at == resets_at
    assert f'1 request per {per} under the key "k"' in str(error)
    assert agent().resume_sync("r", store=place).output == "Hi."


def test_a_call_counts_in_the_period_of_its_hold_and_in_every_longer_one(place, clock):
    def past_midnight(request):
        clock(2027, 3, 2, 0, 0, 1)
        return "Hi."

    clock(2027, 3, 1, 23, 59, 59)
    usage = Agent("a", ScriptedModel(past_midnight)).run_sync("Go.", store=place, budget=Budget(key="k")).usage

    assert [used(place, period=day).tokens for day in ("2027-03-01", "2027-03-02")] == [usage.tokens, 0]
    assert refusal(agent(), place, Budget(requests=1, key="k", per="month")).key == "k"
    folkmoot.prune(timedelta(0), store=place)
    assert [used(place, period=period).requests for period in ("", "2027-03", "2027-03-01")] == [1, 1, 0]


def test_a_key_binds_forks_and_outlasts_deletion(place):
    chat = Chat([agent()], max_turns=3)
    refusal(chat, place, Budget(requests=1), run_id="r")
    chat.resume_sync("r", store=place, budget=[Budget(requests=9), Budget(requests=3, key="k")])

    error = refusal(chat, place, Budget(requests=9), run_id=folkmoot.fork("r", at=1, store=place))

    assert (error.key, error.result.usage.requests) == ("k", 1)
    assert folkmoot.delete(store=place, run_id="r") == 2
    assert used(place).requests == 3


def test_a_replay_costs_a_spent_key_nothing(place):
    budget = Budget(requests=1, key="k")
    agent().run_sync("Go.", store=place, run_id="r", budget=budget)

    assert agent().run_sync("Go.", store=place, run_id="r", budget=budget).output == "Hi."
    assert used(place).requests == 1


def test_a_tool_call_is_counted_once_however_often_its_run_resumes(place):
    @tool(needs_approval=True)
    def pay() -> str:
        """Pay."""
        return "Paid."

    payer = agent([call("pay"), call("nothing")], "Done.", call("pay"), tools=[pay])
    budget = Budget(tool_calls=2, key="k")
    for _ in range(3):
        with pytest.raises(InputNeeded) as pause:
            payer.run_sync("Go.", store=place, run_id="r", budget=budget)
    payer.resume_sync("r", store=place, answers={pause.value.result.pending[0].id: True})

    assert used(place).tool_calls == 2
    assert refusal(payer, place, budget).limit == "tool_calls"


def test_code_can_catch_the_end_of_a_key_that_it_gave_to_a_nested_run(place):
    @step
    async def flow() -> list:
        seen = []
        for _ in range(2):
            try:
                await agent().run("Go.", budget=Budget(requests=1, key="k", per="month"))
            except BudgetExceeded as error:
                seen.append([error.key, error.resets_at.day])
        return seen

    outer = Budget(requests=5, key="k")

    assert flow.run_sync(store=place, budget=outer).output == [["k", 1]]
    assert used(place).requests == 1


def test_a_rejected_attempt_gives_its_hold_back_before_the_next(place):
    limited = agent(ModelError("Slow down.", "rate-limit", retry=True, retry_after=0.001), "Hi.", max_output_tokens=900)

    result = limited.run_sync("Go.", store=place, budget=Budget(tokens=1500, key="k"))

    assert used(place)[:3] == (2, 0, result.usage.tokens)
    assert limited.model.requests[1].max_output_tokens == 900


class Slow(ScriptedModel):
    """It answers once it is let go."""

    def __init__(self):
        super().__init__(["Hi."], max_output_tokens=900)
        self.called, self.go = asyncio.Event(), asyncio.Event()

    async def complete(self, *args, **kwargs):
        self.called.set()
        await self.go.wait()
        return await super().complete(*args, **kwargs)


async def test_a_call_that_does_not_fit_waits_for_another_runs_hold(place):
    slow, waiting, options = (
        Slow(),
        agent(max_output_tokens=900),
        {"store": place, "budget": Budget(tokens=1500, key="k")},
    )
    first = asyncio.create_task(Agent("a", slow).run("Go.", **options))
    await slow.called.wait()
    second = asyncio.create_task(waiting.run("Go.", **options))
    await asyncio.sleep(0.2)
    assert not waiting.model.requests

    slow.go.set()
    await asyncio.gather(first, second)

    assert waiting.model.requests[0].max_output_tokens == 900


async def test_no_run_waits_for_a_hold_that_cannot_help_it_or_whose_lease_has_ended(place):
    slow = Slow()
    async with open_store(place) as store:
        await agent().run("Go.", store=store, budget=Budget(key="k"))
        first = asyncio.create_task(Agent("a", slow).run("Go.", store=store, budget=Budget(key="k")))
        await slow.called.wait()
        with pytest.raises(BudgetExceeded):
            await agent().run("Go.", store=store, budget=Budget(tokens=1, key="k"))

        await store.transact(Sql("UPDATE runs SET fencing_token = 9"))

        with pytest.raises(BudgetExceeded):
            await agent().run("Go.", store=store, budget=Budget(tokens=900, key="k"))
        first.cancel()
        await asyncio.gather(first, return_exceptions=True)
        assert (await balance(store, "k", ""))[0].tokens > 900


async def test_parallel_runs_and_branches_never_pass_the_limit(place):
    model = ScriptedModel(lambda request: asyncio.sleep(0.001, "word " * 20), max_output_tokens=50)

    @step
    async def branches() -> None:
        await asyncio.gather(*(Chat([Agent("a", model)], max_turns=99).run(f"Go {n}.") for n in range(3)))

    budget = Budget(tokens=6000, key="k")
    stops = await asyncio.gather(*(branches.run(store=place, budget=budget) for _ in range(6)), return_exceptions=True)

    assert {type(stop) for stop in stops} == {BudgetExceeded}
    assert 4500 < sum(stop.result.usage.tokens for stop in stops) == used(place).tokens <= 6000


async def test_a_keyed_budget_adds_no_commit(tmp_path):
    async def commits(budget):
        async with open_store(tmp_path / "runs.db") as store:
            transact, seen = store.transact, []
            store.transact = lambda *statements, write=True: (
                seen.append(statements) or transact(*statements, write=write)
            )
            await Chat([agent()], max_turns=5).run("Go.", store=store, budget=budget)
            return sum("SET status" not in str(statements[0]) for statements in seen)  # all but the lease's

    assert await commits(Budget(usd=1, key="k", per="day")) == await commits(Budget(usd=1))


@pytest.mark.parametrize("lost", range(1, 7))
async def test_a_commit_whose_answer_is_lost_is_charged_once(postgres_url, monkeypatch, lost):
    commit, count = psycopg.AsyncConnection.commit, 0

    async def lossy_commit(db):
        nonlocal count
        is_real = db.info.transaction_status is psycopg.pq.TransactionStatus.INTRANS
        await commit(db)
        count += is_real
        if is_real and count == lost + 1:  # the first creates the run
            raise psycopg.OperationalError("lost")

    def look() -> str:
        """Look."""
        return "Fog."

    async with open_store(postgres_url) as store:
        monkeypatch.setattr(psycopg.AsyncConnection, "commit", lossy_commit)
        budget = Budget(requests=2, tool_calls=1, key="k")
        usage = (await agent(call("look"), "Hi.", tools=[look]).run("Go.", store=store, budget=budget)).usage

        assert await balance(store, "k", "") == (pytest.approx(Amounts(2, 1, usage.tokens, usage.usd)), Amounts())


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"usd": 1, "key": "k", "per": "daily"}, "not a period"),
        ({"usd": 1, "per": "day"}, "give it a key"),
        ({"seconds": 1, "key": "k"}, "can't be keyed"),
        ({"usd": 1, "key": 7}, "printable characters, not 7"),
        ({"usd": 1, "key": " "}, "printable characters"),
    ],
)
def test_a_budget_that_makes_no_sense_is_refused(arguments, problem):
    with pytest.raises(ConfigError, match=problem):
        Budget(**arguments)


@pytest.mark.parametrize(
    ("budget", "has_store", "problem"),
    [
        (Budget(requests=1, key="k"), False, "this run has none"),
        ([Budget(requests=1), None], True, "a list of them"),
        ([Budget(usd=1, key="k")], True, "price"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused_before_any_call(tmp_path, budget, has_store, problem):
    model = ScriptedModel(["Hi."])

    with pytest.raises(ConfigError, match=problem):
        Agent("a", model).run_sync("Go.", budget=budget, store=tmp_path / "runs.db" if has_store else None)

    assert not model.requests
