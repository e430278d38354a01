import asyncio
import random
import time

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, Chat, ConfigError, Model, ModelError, RunFailed, step
from folkmoot.gates import model as gate
from folkmoot.models import Reply, Tokens
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent, notices, watch
from tests.durability.budgets import stays_in_budget
from tests.support.server import Call, Failure

TEXTS = ["plain words ", "預算不能超支。", "🙂👩‍👩‍👧", "Юрист "]


def spent(runnable, *args, **options):
    with pytest.raises(BudgetExceeded) as caught:
        runnable.run_sync(*args, **options)
    assert caught.value.result.stop.reason == "budget"
    return caught.value


def random_tree(seed):
    async def scenario(world, **options):
        rng = random.Random(seed)

        def text():
            return rng.choice(TEXTS) * rng.randint(1, 60)

        def conversation(depth, name):
            kind = rng.choice(["agent", "delegator", "chat"]) if depth else "agent"
            if kind == "agent":
                return Agent(name, world.model(text()), instructions=text())
            parts = [conversation(depth - 1, f"{name}{n}") for n in range(rng.randint(2, 3))]
            if kind == "chat":
                opening, speaker = rng.choice(["in_turn", "parallel"]), rng.choice(["round_robin", "auto"])
                return Chat(parts, name=name, speaker=speaker, opening=opening, max_turns=3)
            calls, answer = [call(part.name, task=text()) for part in parts], text()
            return Agent(name, world.model(lambda r: answer if r.items[-1].role == "tool" else calls), tools=parts)

        branches = [(conversation(2, name), text(), Budget(tokens=rng.randint(500, 90_000))) for name in "xyz"]

        @step
        async def tree() -> None:
            runs = (branch.run(task, budget=narrower) for branch, task, narrower in branches)
            await asyncio.gather(*runs, return_exceptions=True)

        return await tree.run(**options)

    return scenario


@pytest.mark.parametrize("seed", range(12))
async def test_no_tree_of_nested_and_parallel_calls_passes_a_limit(seed):
    await stays_in_budget(random_tree(seed), seeds=12)


def test_twenty_sub_agents_under_five_requests_send_exactly_five(scripted_server):
    server = scripted_server(
        lambda body: [Call("helper", {"task": f"Part {n}."}) for n in range(20)] if "tools" in body else "Ok."
    )
    boss = Agent("boss", server.model(), tools=[Agent("helper", server.model())])

    error = spent(boss, "Go.", budget=Budget(requests=5))

    assert (len(server.requests), error.result.usage.requests, error.limit) == (5, 5, "requests")


@pytest.mark.parametrize("length", [100, 500, 1500])
def test_an_auto_chat_uses_most_of_its_tokens(scripted_server, length):
    server = scripted_server(lambda body: None if "response_format" in body else "word " * (length // 5))
    members = [Agent(name, server.model(), instructions=f"You are the {name}.") for name in ("ann", "bob", "cy", "di")]

    error = spent(Chat(members, speaker="auto", allow_repeat=False, max_turns=500), "Go.", budget=Budget(tokens=20_000))

    assert 14_000 <= server.tokens == error.result.usage.tokens <= 20_000


def test_the_cap_is_lowered_to_what_is_left_and_a_reply_cut_by_it_is_no_answer(tmp_path):
    writer, run = agent("a", *["word " * 2000] * 2), {"store": tmp_path / "runs.db", "run_id": "r"}

    error = spent(writer, "Go.", budget=Budget(tokens=300), **run)
    assert 150 < writer.model.requests[0].max_output_tokens <= 300 - 64
    assert len(error.result.messages) == 1

    result = writer.run_sync("Go.", budget=Budget(tokens=9000), **run)
    assert (writer.model.requests[1].max_output_tokens, result.usage.requests) == (4096, 2)
    assert result.usage.tokens == error.result.usage.tokens + 2501


def test_no_call_is_made_when_the_provider_s_minimum_does_not_fit():
    writer = agent("a", "Hi.")
    writer.model.adapter.min_output_tokens = 16

    spent(writer, "Go.", budget=Budget(tokens=110))
    assert not writer.model.requests

    assert writer.run_sync("Go.", budget=Budget(tokens=120)).output == "Hi."


def test_an_exact_count_lets_through_a_call_that_the_bound_would_not():
    class Counting(ScriptedModel):
        async def count_tokens(self, request):
            return 1000

    assert Agent("a", Counting(["Hi."])).run_sync("word" * 1000, budget=Budget(tokens=1100)).usage.tokens == 1001


def test_a_call_waits_for_its_siblings_before_lowering_its_cap():
    async def slowly(request):
        await asyncio.sleep(0)
        return "Hi."

    model = ScriptedModel(slowly)
    Chat([Agent(n, model) for n in "abc"], opening="parallel", max_turns=3).run_sync("Go.", budget=Budget(tokens=5000))

    assert [request.max_output_tokens for request in model.requests] == [4096] * 3


def test_a_reply_without_usage_stands_at_its_reservation():
    usage = agent("a", Reply("Hi.")).run_sync("Go.").usage

    assert usage.estimated
    assert usage.tokens > 4096


def test_the_tool_call_limit_is_checked_before_any_starts():
    ran = []

    def ping(n: int) -> None:
        ran.append(n)

    asker = agent("a", [call("ping", n=n) for n in range(5)], "Done.", tools=[ping])

    assert (spent(asker, "Go.", budget=Budget(tool_calls=2), run_id="pings").limit, ran) == ("tool_calls", [])
    assert asker.run_sync("Go.", budget=Budget(tool_calls=5), run_id="pings").usage.tool_calls == len(ran) == 5


def test_seconds_end_a_hanging_call_and_count_only_active_time(tmp_path, monkeypatch):
    async def hang(request):
        await asyncio.Event().wait()

    sleeper, run = agent("a", hang, "Awake."), {"store": tmp_path / "runs.db", "run_id": "r"}

    assert spent(sleeper, "Go.", budget=Budget(seconds=1), **run).limit == "seconds"
    assert spent(sleeper, "Go.", budget=Budget(seconds=0.9), **run).result.usage.requests == 1

    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert sleeper.run_sync("Go.", budget=Budget(seconds=600), **run).output == "Awake."


def test_seconds_also_bound_the_wait_for_a_failed_branch_s_sibling():
    async def hang(request):
        await asyncio.Event().wait()

    @step
    async def flow() -> None:
        await asyncio.gather(agent("a", hang).run("Go."), agent("b", ModelError("Down.")).run("Go."))

    assert spent(flow, budget=Budget(seconds=0.2)).limit == "seconds"


def test_on_resume_given_limits_replace_stored_ones_and_the_rest_stay(tmp_path):
    chat, run = Chat([agent("a"), agent("b")]), {"store": tmp_path / "runs.db", "run_id": "r"}

    assert spent(chat, "Go.", budget=Budget(requests=2, tokens=900), **run).result.usage.requests == 2
    assert spent(chat, "Go.", **run).result.usage.requests == 2
    assert spent(chat, "Go.", budget=Budget(requests=100), **run).limit == "tokens"


def test_exhaustion_cannot_be_swallowed_by_a_tool_but_an_inner_budget_can_be_caught():
    helper = agent("helper")

    async def consult(limit: int) -> str:
        try:
            for _ in range(3):
                await helper.run("Help.", budget=Budget(requests=limit))
        except Exception:
            return "no help"
        return "helped"

    spent(agent("a", call("consult", limit=9), "Oh well.", tools=[consult]), "Go.", budget=Budget(requests=2))

    assert agent("a", call("consult", limit=0), "Oh well.", tools=[consult]).run_sync("Go.").output == "Oh well."


@pytest.mark.parametrize(
    "limits", [{"usd": -1}, {"tokens": -1}, {"requests": 1.5}, {"usd": float("nan")}, {"seconds": "9"}]
)
def test_a_nonsensical_limit_is_refused(limits):
    with pytest.raises(ConfigError, match=next(iter(limits))):
        Budget(**limits)


def test_an_unknown_price_is_none_and_cannot_be_limited():
    unpriced = agent("a")

    with pytest.raises(ConfigError, match="price="):
        Agent("boss", ScriptedModel([], price=(1, 1)), tools=[unpriced]).run_sync("Go.", budget=Budget(usd=1))
    assert unpriced.run_sync("Go.").usage.usd is None


@pytest.mark.parametrize("billed", [Tokens(10, 4097), Tokens(9000, 10)])
def test_a_server_that_bills_past_its_reservation_stops_the_run(billed):
    chat = Chat([agent("a", Reply("Long.", tokens=billed)), agent("b")])

    error = spent(chat, "Go.", budget=Budget(tokens=50_000))

    assert f"billed {billed.input:,} tokens in" in str(error)
    assert error.result.usage.requests == 1


async def test_a_stream_that_runs_past_its_cap_is_cut():
    class Endless(Model):
        async def complete(self, request, on_text=None):
            while True:
                on_text("word ")

    with pytest.raises(BudgetExceeded, match="ignored the output cap") as caught:
        await watch(Agent("a", Endless("endless")), budget=Budget(tokens=500))
    assert caught.value.result.usage.tokens == 500


@pytest.fixture
def waits(monkeypatch):
    """The gate's sleeps, recorded and skipped."""
    slept, sleep = [], asyncio.sleep

    class Hurried:
        def __getattr__(self, name):
            return getattr(asyncio, name)

        async def sleep(self, seconds):
            slept.append(seconds)
            await sleep(0)

    monkeypatch.setattr(gate, "asyncio", Hurried())
    monkeypatch.setattr(gate.health, "hold_back", lambda model, seconds: None)
    return slept


def test_retries_back_off_honour_retry_after_and_count_as_requests(scripted_server, waits):
    server = scripted_server([Failure(500), Failure(503), Failure(429, headers={"Retry-After": 7}), "Hi."])

    usage = Agent("a", server.model(retries=3)).run_sync("Go.").usage

    assert (usage.requests, usage.tokens, usage.estimated) == (4, server.tokens, False)
    assert 0.25 <= waits[0] <= 0.5 <= waits[1] <= 1
    assert waits[2] == 7


def test_a_rate_limit_that_names_no_wait_is_outlasted_unless_there_is_a_fallback(scripted_server, waits):
    server = scripted_server([Failure(429), Failure(429), "Hi.", *[Failure(429)] * 3])

    assert Agent("a", server.model()).run_sync("Go.").output == "Hi."
    assert 60 <= sum(waits) <= 65
    waits.clear()
    assert Agent("a", server.model(fallback=ScriptedModel(["Spare."]))).run_sync("Go.").output == "Spare."
    assert sum(waits) <= 1.5


@pytest.mark.parametrize(
    "failure", [Failure(429, code="insufficient_quota"), Failure(429, headers={"Retry-After": 3600})]
)
def test_billing_errors_and_very_long_waits_are_not_retried(scripted_server, waits, failure):
    server = scripted_server([failure])

    with pytest.raises(ModelError):
        Agent("a", server.model()).run_sync("Go.")
    assert (len(server.requests), waits) == (1, [])


async def test_a_stalled_call_times_out_and_the_fallback_answers():
    async def hang(request):
        await asyncio.Event().wait()

    model = ScriptedModel(hang, timeout=0.01, retries=0, fallback=ScriptedModel(["Backup."], name="backup"))

    result, events = await watch(Agent("a", model))

    assert (result.output, notices(events)) == ("Backup.", ["fallback"])
    assert {name: part.estimated for name, part in result.usage.by_model.items()} == {"scripted": True, "backup": False}


@pytest.mark.parametrize(("last_silence", "output"), [(990, "la" * 21), (1020, "Backup.")])
async def test_a_streams_time_out_counts_from_its_latest_chunk(monkeypatch, last_silence, output):
    loop, skipped = asyncio.get_running_loop(), []
    monkeypatch.setattr(loop, "time", lambda real=loop.time: real() + sum(skipped))

    class Slow(Model):
        async def complete(self, request, on_text):
            for silence in [*[900, 5] * 10, last_silence]:
                skipped.append(silence)
                for _ in range(3):
                    await asyncio.sleep(0)
                on_text("la")
            return Reply("la" * 21)

    model = Slow("slow", timeout=1000, retries=0, fallback=ScriptedModel(["Backup."], name="backup"))
    result, _ = await watch(Agent("a", model))

    assert result.output == output


async def test_a_model_s_concurrency_limit_holds_across_runs():
    in_flight, peaks = set(), []

    async def answer(request):
        in_flight.add(request.items[0].text)
        await asyncio.sleep(0.001)
        peaks.append(len(in_flight))
        in_flight.remove(request.items[0].text)
        return "Hi."

    limited = Agent("a", ScriptedModel(answer, concurrency=3))
    await asyncio.gather(*(limited.run(f"Task {n}") for n in range(12)))

    assert max(peaks) == 3


def test_no_key_reaches_an_error_a_result_or_the_store(scripted_server, tmp_path):
    key = "sk-very-secret-key"

    def leak() -> str:
        raise OSError(f"bad header {key}")

    server = scripted_server([Call("leak"), Failure(401, f"Wrong key: {key}")])

    with pytest.raises(RunFailed) as caught:
        Agent("a", server.model(api_key=key), tools=[leak]).run_sync("Go.", store=tmp_path / "runs.db")

    assert caught.value.__cause__ is None
    assert key not in f"{caught.value} {caught.value.result} {server.requests}"
    assert key.encode() not in (tmp_path / "runs.db").read_bytes()
