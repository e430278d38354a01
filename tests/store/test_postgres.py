import asyncio
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import folkmoot
from folkmoot import Agent, Budget, Chat, ConfigError, FolkmootError, RunLocked, StoreError
from folkmoot.store import Row, open_store, postgres as backend
from folkmoot.store.postgres import PostgresStore
from folkmoot.store.tally import Line
from folkmoot.testing import ScriptedModel
from tests.store.old import OldStore
from tests.support.postgres import pgbouncer
from tests.support.programs import free_port


def execute(url, text):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(text)
        return cursor.fetchall() if cursor.description else None


async def test_many_can_create_the_store_at_once_beside_the_users_own_tables(postgres_url):
    execute(postgres_url, "CREATE TABLE runs AS SELECT 'mine' AS whose")
    stores = [PostgresStore(postgres_url) for _ in range(6)]
    await asyncio.gather(*(store.open(True) for store in stores))

    assert sum(await asyncio.gather(*(store.save({"key": (0, "value")}) for store in stores))) == 1
    assert execute(postgres_url, "SELECT * FROM public.runs") == [("mine",)]
    await asyncio.gather(*(store.close() for store in stores))


async def test_a_newer_format_is_refused(postgres_url):
    async with open_store(postgres_url):
        execute(postgres_url, "UPDATE folkmoot.format SET version = 99")

    with pytest.raises(StoreError, match="has format 99"):
        await PostgresStore(postgres_url).open(True)


async def test_another_programs_schema_is_left_alone(postgres_url):
    execute(postgres_url, "CREATE SCHEMA folkmoot CREATE TABLE minutes (text TEXT)")

    with pytest.raises(StoreError, match="holds other tables"):
        await PostgresStore(postgres_url).open(True)


async def test_reading_creates_no_store(postgres_url):
    with pytest.raises(ConfigError, match="There is no store"):
        await PostgresStore(postgres_url).open(False)

    assert not execute(postgres_url, "SELECT 1 FROM pg_namespace WHERE nspname = 'folkmoot'")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://folkmoot:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://folkmoot@127.0.0.1:{port}/postgres?password=hunter2",
        "postgresql://folkmoot:hunter2@127.0.0.1:{closed}/postgres",
        "postgresql://folkmoot:hunter2%zz@127.0.0.1:{port}/postgres",
        "postgresql://folkmoot:x@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://me@folkmoot:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://folkmoot:hunter2@127.0.0.1:{port}/postgres?nonsense=1",
    ],
)
async def test_no_error_shows_the_password(postgres, url, monkeypatch):
    monkeypatch.setattr(backend, "_PATIENCE", dict.fromkeys(backend._PATIENCE, 0.1))
    with pytest.raises(FolkmootError) as raised:
        await PostgresStore(url.format(port=postgres.port, closed=free_port())).open(True)

    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert "folkmoot@127.0.0.1" in str(raised.value)


def test_the_stores_name_hides_a_password_that_follows_an_at_sign():
    assert "hunter2" not in str(PostgresStore("postgresql://db:5432/app?user=me@corp&password=hunter2"))


async def test_a_restart_of_the_server_is_only_a_delay(postgres, postgres_url):
    async with open_store(postgres_url) as store:
        await asyncio.gather(*(store.save({key: (0, "before")}) for key in "abcdef"))
        postgres.stop()
        writing = asyncio.gather(*(store.save({key: (1, "after")}) for key in "abcdef"))
        await asyncio.sleep(0.3)
        await asyncio.to_thread(postgres.start)

        assert all(await writing)
        assert await store.load("f") == (2, "after")


async def test_a_run_that_starts_while_the_server_restarts_waits_for_it(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(backend, "_PATIENCE", dict.fromkeys(backend._PATIENCE, 120))  # however slow the machine
    postgres.stop()
    run = asyncio.create_task(Agent("a", ScriptedModel(["Hi."])).run("Go.", store=postgres_url))
    await asyncio.sleep(0.3)
    await asyncio.to_thread(postgres.start)

    assert (await run).output == "Hi."


def test_threads_take_turns_when_the_server_has_too_few_connections(postgres, postgres_url):
    database = postgres_url.rpartition("/")[2]
    execute(postgres_url, f"CREATE ROLE {database} LOGIN PASSWORD '{postgres.password}' CONNECTION LIMIT 12")
    execute(postgres_url, f"ALTER DATABASE {database} OWNER TO {database}")
    url, arrived, is_full = postgres_url.replace("//folkmoot:", f"//{database}:"), [], threading.Event()

    async def reply(request):
        arrived.append(request)
        while not is_full.is_set():
            [(connections,)] = execute(
                postgres_url, f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{database}'"
            )
            if connections >= 12:
                is_full.set()
            await asyncio.sleep(0.2)
        return "Hi."

    with ThreadPoolExecutor(16) as threads:
        outputs = list(
            threads.map(lambda _: Agent("a", ScriptedModel(reply)).run_sync("Go.", store=url).output, range(16))
        )

    assert (outputs, len(arrived)) == (["Hi."] * 16, 16)


async def test_behind_pgbouncer_it_works_and_leaves_nothing_on_a_connection(postgres, postgres_url):
    OldStore(postgres_url).db.close()
    with pgbouncer(postgres, postgres_url) as url:
        assert folkmoot.load("trip", store=url).usage.requests == 22
        chat = Chat([Agent("a", ScriptedModel(lambda request: "Hi."))], max_turns=8)
        budget = Budget(requests=48, key="k")

        await asyncio.gather(*(chat.run("Go.", store=url, run_id=f"r{n}", budget=budget) for n in range(6)))

        assert folkmoot.spend(store=url)[()].requests == 22 + 48
        async with open_store(url) as store:
            await store.wait_for_entries(await store.find("r0"))
            await store.listen("folkmoot", print)  # which returns at once
        with psycopg.connect(url) as one, psycopg.connect(url) as other:  # each takes a server connection
            for db in (one, other):
                left = db.execute(
                    "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'client_encoding' "
                    "UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT * FROM pg_listening_channels()"
                )
                assert left.fetchall() == []


async def test_a_server_that_stays_down_is_an_error(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(backend, "RECONNECT_SECONDS", 0.2)
    async with open_store(postgres_url) as store:
        postgres.stop()
        try:
            with pytest.raises(StoreError, match="Check the server"):
                await store.load("key")
        finally:
            postgres.start()


async def test_a_commit_whose_answer_is_lost_is_never_reported_as_a_conflict(postgres_url, monkeypatch):
    commit, losses = psycopg.AsyncConnection.commit, []

    async def lossy_commit(db):
        await commit(db)
        if losses:
            raise losses.pop()

    monkeypatch.setattr(psycopg.AsyncConnection, "commit", lossy_commit)
    async with open_store(postgres_url) as store:
        run = await store.create("run", "", "", "", 0)
        losses.append(psycopg.OperationalError("lost"))
        await store.append(run, [Row(1, "said", "", 0, "{}")], {})
        losses.append(psycopg.OperationalError("lost"))
        with pytest.raises(StoreError, match="during a commit"):
            await store.save({"key": (0, "value")})

        assert len(await store.read(run)) == 1
        assert await store.load("key") == (1, "value")


async def test_an_append_is_one_round_trip_and_one_that_comes_late_leaves_the_bill_alone(postgres_url, monkeypatch):
    started, ended = (Row(seq, "said", "", 0, "{}", Line(1, "ann", "model", 1, usd=1 / seq)) for seq in (1, 2))
    send, trips = psycopg.AsyncCursor.execute, []

    def counted(cursor, query, *args, **options):
        trips.append(query)
        return send(cursor, query, *args, **options)

    async with open_store(postgres_url) as store:
        run = await store.create("run", "", "", "", 0)
        monkeypatch.setattr(psycopg.AsyncCursor, "execute", counted)
        await store.append(run, [started, ended], {})
        assert len(trips) == 1
        await store.append(run, [started], {})

        assert [row.seq for row in await store.read(run)] == [1, 2]
        assert await store.select("SELECT requests, usd FROM spend") == [(1, 0.5)]

        await store.claim(run, "another", 0)
        with pytest.raises(RunLocked):
            await store.append(run, [Row(3, "said", "", 0, "{}", Line(1, "ann", "model", 2))], {})
        assert (len(await store.read(run)), await store.select("SELECT requests FROM spend")) == (2, [(1,)])


async def test_an_append_elsewhere_is_announced_to_the_runs_watchers(postgres_url):
    writer = PostgresStore(postgres_url)
    await writer.open(True)
    run = await writer.create("run", "", "", "", 0)
    async with open_store(postgres_url) as reader:
        while not execute(postgres_url, "SELECT 1 FROM pg_stat_activity WHERE query = 'LISTEN folkmoot'"):
            await reader.wait_for_entries(run)
        await reader.wait_for_entries(run)
        _, news = reader._watchers[asyncio.current_task()]
        assert not news.is_set()

        await writer.append(run, [Row(1, "said", "", 0, "{}")], {})

        await asyncio.wait_for(news.wait(), 60)
    await writer.close()
