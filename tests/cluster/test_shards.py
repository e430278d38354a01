"""How workers share a type's keys, and what the store lets each of them do."""

import asyncio
import json
import random
from contextlib import AsyncExitStack

import psycopg
import pytest
from click.testing import CliRunner

from folkmoot import ActorId, Runtime
from folkmoot.cli import main
from folkmoot.store import open_store
from folkmoot.store.letters import Answer, Mail, NewEnvelope
from folkmoot.store.lines import LINES
from folkmoot.store.shards import Shards
from folkmoot.store.sql import Sql
from tests.actors.cast import ALICE, Add, Counter, Read, Tally, acting, until
from tests.support.postgres import pgbouncer
from tests.support.temporal import start_temporal

KEYS = [ActorId("counter", str(number)) for number in range(30)]


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else tmp_path / "actors.db"


def named(name, go=None):
    """An actor that replies with its worker's name. For "wait" it first waits for `go`."""

    async def reply(self, text):
        if text == "wait":
            go.has_waiter = True
            await go.wait()
        return name

    return acting(reply)


async def until_served_by(runtime, names):
    async with asyncio.timeout(120):
        while set(await asyncio.gather(*(runtime.send("who", key) for key in KEYS))) != set(names):
            await asyncio.sleep(0.1)


async def test_keys_spread_over_workers_as_they_come_and_go_and_keep_their_state(temporal, store):
    async with Runtime(temporal, store=store) as sender, AsyncExitStack() as workers:
        await sender.register("counter", named("a"))
        for names in ("ab", "abc"):
            worker = await workers.enter_async_context(Runtime(temporal, store=store))
            await worker.register("counter", named(names[-1]))
            await asyncio.gather(*(sender.send(Add(amount=1), key) for key in KEYS))
            await until_served_by(sender, names)
        await workers.aclose()

        assert await asyncio.gather(*(sender.send(Add(amount=1), key) for key in KEYS)) == [3] * len(KEYS)


async def test_a_draining_worker_keeps_only_the_key_that_it_has_in_hand(temporal, store):
    go = asyncio.Event()
    async with Runtime(temporal, store=store) as sender:
        leaver = await Runtime(temporal, store=store, drain_seconds=120).__aenter__()
        await leaver.register("counter", named("leaver", go))
        slow = asyncio.create_task(sender.send("wait", ALICE))
        await until(lambda: hasattr(go, "has_waiter"))
        behind = asyncio.create_task(sender.send("who", ALICE))
        leaving = asyncio.create_task(leaver.__aexit__(None))
        await sender.register("counter", named("stayer"))

        await until_served_by(sender, ["stayer"])
        assert not behind.done()
        go.set()

        assert [await slow, await behind] == ["leaver", "stayer"]
        await leaving


async def test_a_cluster_works_through_a_pooler_and_leaves_nothing_listening(temporal, postgres, postgres_url):
    with pgbouncer(postgres, postgres_url) as pooled:
        async with Runtime(temporal, store=pooled) as worker, Runtime(temporal, store=pooled) as sender:
            await worker.register("counter", Counter)
            for total in range(1, 8):
                assert await asyncio.gather(*(sender.send(Add(amount=1), key) for key in KEYS)) == [total] * len(KEYS)

            for _ in range(4):  # the pooler takes its connections in turn
                assert await sender.store.select("SELECT pg_listening_channels()") == []


async def test_under_a_flood_a_worker_reads_no_more_than_it_may_handle(temporal, store, monkeypatch):
    monkeypatch.setattr("folkmoot.actors.deliveries.MAX_IN_HAND", 10)
    begun, go = [], asyncio.Event()

    async def wait(self, text):
        begun.append(self.id)
        await go.wait()

    async with Runtime(temporal, store=store) as runtime:
        await runtime.register("counter", acting(wait))
        await asyncio.gather(*(runtime.post("go", key) for key in KEYS * 10))
        await until(lambda: len(begun) >= 10)
        [status] = await Shards(runtime.store).status()
        go.set()
        await until(lambda: len(begun) == 300)

    assert (status.backlog, status.in_hand) == (300, 10)


async def test_posts_are_delivered_in_order_after_temporal_comes_back_without_its_data(tmp_path):
    server, store = start_temporal(), tmp_path / "actors.db"
    try:
        async with Runtime(server.address, store=store) as sender:
            async with Runtime(server.address, store=store) as gone:
                await gone.register("counter", Counter)
                await sender.send(Add(amount=0), ALICE)
            for amount in range(1, 6):
                await sender.post(Add(amount=amount), ALICE)
            await server.stop()
            server.start()
            await server.ready()
            await sender.register("counter", Counter)

            assert await sender.send(Read(), ALICE) == Tally(15, list(range(6)))
    finally:
        await server.stop()


DAMAGE = [
    *("head = '{'", "head = '[]'", "head = '{}'", "body = '{\"amount\": '"),
    "head = json_set(head, '$.to[1]', json('[]'))",
    "head = json_set(head, '$.to[1]', 'bob')",
    "head = json_set(head, '$.trace', 'x')",
    "head = printf('%.*c', 100000, '[')",
]


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_message_that_cannot_be_read_fails_alone(temporal, tmp_path, damage):
    async with Runtime(temporal, store=tmp_path / "actors.db") as runtime:
        await Shards(runtime.store).join("gone", "counter")
        await Shards(runtime.store).leave("gone", [])
        await runtime.post(Add(amount=1), ALICE, message_id="damaged")
        await runtime.post(Add(amount=2), ALICE)
        await runtime.store.transact(Sql(f"UPDATE letters SET {damage} WHERE id = 'damaged'"))
        await runtime.register("counter", Counter)

        assert await runtime.send(Read(), ALICE) == Tally(2, [2])
        assert "bad-message" in (await Mail(runtime.store).find("damaged")).receipt
        assert (await runtime._transport.receipts.of("damaged")).error.code == "bad-message"


async def test_status_shows_workers_shards_and_backlog(temporal, store):
    def status(*flags):
        return asyncio.to_thread(lambda: CliRunner().invoke(main, ["status", "--store", str(store), *flags]).output)

    go = asyncio.Event()
    async with Runtime(temporal, store=store, drain_seconds=0) as runtime:
        assert "No worker has registered" in await status()
        await runtime.register("counter", named("a", go))
        for _ in range(3):
            await runtime.post("wait", ALICE)
        await until(lambda: hasattr(go, "has_waiter"))

        [busy] = json.loads(await status("--json"))
    header, left = (await status()).strip().splitlines()

    assert busy.pop("oldest_seconds") >= 0
    assert len(busy.pop("workers")) == 1
    assert busy == {"type": "counter", "shards": 1, "owned_shards": 1, "backlog": 3, "in_hand": 1}
    assert header.split() == ["type", "workers", "shards", "owned", "backlog", "in", "hand", "oldest"]
    assert left.split()[:-1] == ["counter", "0", "0", "of", "0", "3", "0"]


def new(id, key):
    return NewEnvelope(id, f"counter/{key}", "fingerprint", "head", "body", "counter")


async def test_once_a_shard_is_taken_its_last_owner_can_neither_claim_nor_commit(store):
    async with open_store(store) as opened:
        mail, shards, everything = Mail(opened), Shards(opened), range(LINES)
        [id] = await shards.cut("counter", 0, 1)
        first = await shards.take(id, "first")
        await mail.send([new("held", "a"), new("behind", "a")], most_waiting=9)
        [held] = await mail.claim_next(id, first.epoch, "counter", everything, 9)

        second = await shards.take(id, "second")
        await mail.send([new("other", "b")], most_waiting=9)

        assert await mail.claim_next(id, first.epoch, "counter", everything, 9) == []
        assert await mail.claim_freed(id, first.epoch, ["held"]) == []
        late = [Answer("held", held.attempts, "late", state=("state", 0, "late"))]
        assert await mail.answer(late) == await mail.answer_at_once(late) == [False]
        assert await opened.load("state") == (0, None)
        assert [one.id for one in await mail.claim_next(id, second.epoch, "counter", everything, 9)] == ["other"]
        assert [one.deliveries for one in await mail.claim_freed(id, second.epoch, ["held"])] == [2]


@pytest.mark.parametrize("answer", [Mail.answer, Mail.answer_at_once])
async def test_a_state_that_has_changed_fails_only_its_own_answer_in_a_batch(store, answer):
    async with open_store(store) as opened:
        mail = Mail(opened)
        await mail.send([new(key, key) for key in "abc"], most_waiting=9)
        await opened.save({"a": (0, "by another")})
        answers = [Answer(key, (await mail.claim(key)).attempts, "done", state=(key, 0, "ours")) for key in "ab"]

        stateless = Answer("c", (await mail.claim("c")).attempts, "failed", failed=True, lasting=True)

        assert await answer(mail, [*answers, stateless]) == [False, True, True]
        assert await answer(mail, [*answers, stateless]) == [False, False, False]
        assert await mail.states(["a", "b"]) == [(1, "by another"), (1, "ours")]
        assert await mail.receipts(["a", "b", "c"]) == {"b": "done", "c": "failed"}
        assert [(await mail.find(key)).body for key in "abc"] == ["body", None, "body"]


async def test_on_postgres_a_message_is_sent_claimed_answered_and_read_in_one_round_trip_each(
    postgres_url, monkeypatch
):
    async with open_store(postgres_url) as opened:
        mail, shards, trips = Mail(opened), Shards(opened), []
        shard = await shards.take(*await shards.cut("counter", 0, 1), "worker")
        execute = psycopg.AsyncCursor.execute

        def counted(cursor, query, *args, **options):
            trips.append(query)
            return execute(cursor, query, *args, **options)

        monkeypatch.setattr(psycopg.AsyncCursor, "execute", counted)
        await mail.send([new("one", "a")], most_waiting=9)
        [held] = await mail.claim_next(shard.id, shard.epoch, "counter", range(LINES), 9)
        await mail.answer_at_once([Answer("one", held.attempts, "done", state=("state", 0, "new"))])

        assert await mail.receipts(["one"]) == {"one": "done"}
        assert len(trips) == 4


@pytest.mark.parametrize("seed", range(3))
async def test_claims_follow_each_line_in_order_however_sends_cuts_and_withdrawals_fall(store, seed):
    chance, lines, held, owned = random.Random(seed), {key: [] for key in "abcde"}, {}, []
    async with open_store(store) as opened:
        mail, shards = Mail(opened), Shards(opened)

        async def claim(most):
            for shard in owned:
                for one in await mail.claim_next(shard.id, shard.epoch, "counter", range(shard.low, shard.high), most):
                    assert one.id == lines[one.id[0]][0]
                    assert one.id not in held
                    held[one.id] = one.attempts

        async def answer(ids):
            assert all(await mail.answer_at_once([Answer(id, held.pop(id), "done") for id in ids]))
            for id in ids:
                lines[id[0]].remove(id)

        for turn in range(60):
            keys = chance.choices(list(lines), k=chance.randint(1, 4))
            batch = [new(f"{key} {turn} {n}", key) for n, key in enumerate(keys)]
            for one, sent in zip(batch, await mail.send(batch, most_waiting=4), strict=True):
                assert bool(sent) == (len(lines[one.id[0]]) < 4)
                lines[one.id[0]] += [one.id] if sent else []
            if turn % 15 == 0:
                ids = await shards.cut("counter", await shards.version("counter"), chance.randint(1, 3))
                owned = [await shards.take(id, "worker") for id in ids]
            if chance.random() < 0.3:
                line = lines[keys[0]]
                id = line.pop(chance.randrange(len(line)))
                assert await mail.withdraw(id, "withdrawn") == (1 if held.pop(id, None) else 0)
            await claim(chance.randint(1, 5))
            if held:
                await answer(chance.sample(sorted(held), chance.randint(1, len(held))))
        await claim(5)

        assert held.keys() == {line[0] for line in lines.values() if line}
