"""Defining actors, and what is particular to the runtime in one process."""

import asyncio
import gc
import subprocess
import sys
import weakref
from dataclasses import dataclass

import pytest

from folkmoot import Actor, ActorError, ActorId, Agent, Budget, Chat, ConfigError, Runtime, StoreError, handler, step
from folkmoot.journal.faults import load_error
from folkmoot.store.letters import Answer, Mail, NewEnvelope
from tests.actors.cast import ALICE, BOB, Add, Counter, Read, Tally, acting
from tests.durability.budgets import stays_in_budget
from tests.durability.crashes import crash_after_every_append


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else tmp_path / "actors.db"


async def test_state_and_receipts_outlive_the_runtime(store):
    for expected in (2, 4):
        async with Runtime(store=store) as runtime:
            await runtime.register("counter", Counter)

            assert await runtime.send(Add(amount=2), ALICE) == expected
            assert await runtime.send(Add(amount=5), BOB, message_id="once") == 5


async def test_of_two_runtimes_that_race_on_one_key_the_loser_takes_no_effect(store):
    both = asyncio.Barrier(2)

    async def add_together(self, text):
        self.state.total += 1
        await both.wait()

    async with Runtime(store=store) as one, Runtime(store=store) as other:
        for runtime in (one, other):
            await runtime.register("counter", acting(add_together))
        outcomes = await asyncio.gather(one.send("go", ALICE), other.send("go", ALICE), return_exceptions=True)

        assert sorted(isinstance(outcome, StoreError) for outcome in outcomes) == [False, True]
        assert [await runtime.send(Read(), ALICE) for runtime in (one, other)] == [Tally(1)] * 2


async def test_only_the_latest_claim_of_an_envelope_can_answer_it_and_only_with_its_state(store):
    async with Runtime(store=store) as runtime:
        mail = Mail(runtime.store)
        await mail.send([NewEnvelope("id", "actor", "fingerprint", "head", "body")], most_waiting=1)
        late, latest = await mail.claim("id"), await mail.claim("id")

        async def answer(claimed, version):
            state = ("state", version, str(claimed.attempts))
            return (await mail.answer([Answer("id", claimed.attempts, "receipt", state=state)]))[0]

        assert [await answer(*given) for given in ((late, 0), (latest, 0), (latest, 1))] == [False, True, False]
        assert await runtime.store.load("state") == (1, "2")
        assert (await mail.claim("id"), await mail.withdraw("id", "late")) == (None, None)


async def test_old_receipts_are_forgotten_but_a_failed_run_can_still_be_resumed(store, monkeypatch):
    faults = [OSError("not yet")]

    @step
    def flaky(task: str) -> str:
        if faults:
            raise faults.pop()
        return task

    async with Runtime(store=store) as runtime:
        await runtime.register("counter", Counter)
        await runtime.register("flaky", flaky)
        await runtime.send(Add(amount=1), ALICE, message_id="old")
        with pytest.raises(Exception, match="not yet"):
            await runtime.result(await runtime.submit("flaky", "done", run_id="run"))

        await Mail(runtime.store).forget(ended_before=2e10)

        assert await runtime.send(Add(amount=1), ALICE, message_id="old") == 2
        await runtime.resume("run")
        assert (await runtime.result("run")).output == "done"


async def test_10000_idle_keys_leave_memory_and_keep_their_state(tmp_path):
    alive = weakref.WeakSet()

    def factory():
        alive.add(actor := Counter())
        return actor

    async with Runtime(store=tmp_path / "actors.db", max_instances=100) as runtime:
        await runtime.register("counter", factory)
        for number in range(10_000):
            await runtime.send(Add(amount=number), ActorId("counter", str(number)))
        gc.collect()

        assert len(alive) == 100
        assert await runtime.send(Read(), ActorId("counter", "7")) == Tally(7, [7])


async def test_state_of_an_older_shape_is_refused_and_kept(tmp_path):
    @dataclass
    class Changed:
        total: list[str]

    class Newer(Actor[Changed]):
        def __init__(self):
            self.state = Changed([])

        @handler
        async def add(self, message: Add) -> None:
            self.state.total.append("one")

    async def add(actor):
        async with Runtime(store=tmp_path / "actors.db") as runtime:
            await runtime.register("counter", actor)
            return await runtime.send(Add(amount=1), ALICE)

    await add(Counter)
    with pytest.raises(ActorError, match='"counter/alice" no longer fits: total'):
        await add(Newer)
    assert await add(Counter) == 2


async def test_leaving_waits_for_posted_messages_and_cancels_those_that_outlast_the_drain(caplog):
    done = []

    async def work(self, text):
        await asyncio.sleep(float(text))
        done.append(text)

    for seconds, drain in (("0.05", 120), ("120", 0.05)):
        async with Runtime(drain_seconds=drain) as runtime:
            await runtime.register("counter", acting(work))
            await runtime.post(seconds, ALICE)

    assert done == ["0.05"]
    assert "1 messages or runs were unfinished" in caplog.text


async def test_a_loop_of_sends_lets_other_tasks_run():
    async def nothing(self, text):
        pass

    async with Runtime() as runtime:
        await runtime.register("counter", acting(nothing))
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(500):
            await runtime.send("go", ALICE)

        assert other.done()


def with_actors(address=None, store=None):
    """A chat with an actor as a member, beside two messages to agents."""

    async def scenario(world, **options):
        async with Runtime(address, store=store and store()) as runtime:
            await runtime.register("expert", Agent("expert", world.model(lambda r: f"Advice on {len(r.items)}.")))
            chat = Chat([Agent("host", world.model("A question.")), runtime.member(ActorId("expert"))], max_turns=2)

            @step
            async def flow() -> list[str]:
                asked = (runtime.send("Advise.", ActorId("expert", key)) for key in "ab")
                return [*await asyncio.gather(*asked), (await chat.run("Talk.")).output]

            return await flow.run(**options)

    return scenario


async def test_a_run_that_uses_actors_survives_a_crash_at_any_point(tmp_path):
    result = await crash_after_every_append(with_actors(), tmp_path / "runs.db")

    assert result.usage.requests == 4


async def test_a_run_that_uses_actors_keeps_to_any_budget():
    await stays_in_budget(with_actors())


async def test_a_run_that_lends_to_workers_keeps_to_any_budget(temporal, tmp_path):
    stores = (tmp_path / f"{number}.db" for number in range(100))

    await stays_in_budget(with_actors(temporal, lambda: next(stores)), seeds=12)


async def test_a_limited_run_cannot_submit_one_outside_its_budget():
    async with Runtime() as runtime:

        @step
        async def flow() -> str:
            return await runtime.submit("team", "Spend.")

        with pytest.raises(ConfigError, match="escape the budget"):
            await flow.run(budget=Budget(requests=1))


class NoHandlers(Actor):
    pass


class Unannotated(Actor):
    @handler
    async def hear(self, message):
        pass


class Twice(Counter):
    @handler
    async def add_again(self, message: Add):
        pass


class Unstorable(Actor[asyncio.Lock]):
    @handler
    async def hear(self, message: str):
        pass


class Needy(Counter):
    def __init__(self, database):
        pass


@pytest.mark.parametrize(
    ("factory", "problem"),
    [
        (NoHandlers, "has no handlers"),
        (Unannotated, "must take one message"),
        (Twice, "two handlers for messages named Add"),
        (Unstorable, "Lock can't be sent or stored"),
        (Needy, "takes no arguments"),
        (Counter(), "can't make the actors"),
        (dict, "can't make the actors"),
    ],
)
async def test_a_faulty_actor_is_refused_when_it_is_registered(factory, problem):
    async with Runtime() as runtime:
        with pytest.raises(ConfigError, match=problem):
            await runtime.register("faulty", factory)


def test_a_handler_must_be_async():
    with pytest.raises(ConfigError, match="async def"):
        handler(lambda self, message: None)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"address": "postgresql://me:secret@db/runs"}, "^A Temporal address is a host and port.* goes in store=.$"),
        ({"address": "temporal.example:7233"}, "name a store that every worker reaches"),
        ({"address": "localhost:1", "store": ":memory:"}, "can't share a store in memory"),
        ({"timeout": 0}, "timeout must be"),
        ({"idle_seconds": float("nan")}, "idle_seconds must be"),
        ({"max_message_bytes": "1 MB"}, "max_message_bytes must be"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_opened(settings, problem):
    with pytest.raises(ConfigError, match=problem):
        Runtime(**settings)


async def test_misuse_is_explained():
    runtime = Runtime()
    with pytest.raises(ConfigError, match="not open"):
        await runtime.send(Read(), ALICE)
    async with runtime:
        await runtime.register("counter", Counter)
        with pytest.raises(ConfigError, match="already registered"):
            await runtime.register("counter", Counter)
        for to in ("counter", ActorId("a/b"), ActorId("counter", ""), ActorId("counter", 7), ActorId("counter", "\0")):
            with pytest.raises(ConfigError, match="An actor"):
                await runtime.send(Read(), to)
        with pytest.raises(ConfigError, match="event loop that opened it"):
            await asyncio.to_thread(runtime.send, Read(), ALICE)


def test_in_process_actors_need_no_extra():
    script = """
import asyncio, sys
sys.modules.update(temporalio=None, psycopg=None)
from folkmoot import ConfigError, Runtime
async def main():
    async with Runtime():
        print("open")
    try:
        await Runtime("127.0.0.1:1", store=sys.argv[1]).__aenter__()
    except ConfigError as error:
        print(error)
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script, "postgresql:///none"], capture_output=True, text=True)

    assert done.stdout.startswith("open\n"), done.stderr
    assert 'pip install ".[cluster]"' in done.stdout


def test_an_actor_error_that_format_1_stored_is_raised_again_as_one():
    types = ["folkmoot.actors.letter:ActorError", "folkmoot.errors:FolkmootError", "builtins:Exception"]
    stored = {"types": types, "text": "Late.", "args": ["Late."], "attributes": {"code": "timeout"}, "cause": None}

    error = load_error(stored)

    assert (type(error), error.code) == (ActorError, "timeout")
