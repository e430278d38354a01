"""Workers in processes of their own."""

import asyncio
import signal

import pytest

from folkmoot import ActorError, ActorId, Budget, Runtime
from folkmoot.events import Finished, Said
from tests.actors.cast import until
from tests.cluster.served import Charge, Entry, Poison, Read, Upload

LEDGER = ActorId("ledger")


def lines(path):
    return path.read_text().split() if path.exists() else []


async def test_a_message_of_20_mb_arrives_and_so_does_its_reply(temporal, postgres_url, start_worker):
    await start_worker(temporal, postgres_url)
    data = "0123456789" * 2_000_000

    async with Runtime(temporal, store=postgres_url, timeout=300) as runtime:
        reply = await runtime.send(Upload(data), LEDGER)

    assert (reply == Upload(data[::-1])) is True  # a difference this long would take ages to print


async def test_a_chat_whose_worker_is_killed_finishes_on_another_with_one_call_paid_again(
    temporal, postgres_url, start_worker, scripted_server
):
    server = scripted_server(hang_on=4)
    first = await start_worker(temporal, postgres_url, name="team")

    async with Runtime(temporal, store=postgres_url) as runtime:
        run_id = await runtime.submit("team", "Write a motto.", budget=Budget(requests=7, usd=0.05))
        events = []
        async for event in runtime.watch(run_id):
            events.append(event)
            if isinstance(event, Said) and event.turn == 3:
                await asyncio.to_thread(server.wait_for_hang)
                first.kill()
                await start_worker(temporal, postgres_url, name="team")

    assert isinstance(events[-1], Finished)
    result = events[-1].result
    assert [event.turn for event in events if isinstance(event, Said)] == list(range(7))
    assert result.stop.reason == "max_turns"
    assert len(server.requests) == result.usage.requests == 7
    assert 0 < result.usage.usd <= 0.05


async def test_a_second_delivery_repeats_neither_a_step_nor_a_send(temporal, tmp_path, start_worker):
    store = tmp_path / "store.db"
    workers = await asyncio.gather(start_worker(temporal, store), start_worker(temporal, store))

    async with Runtime(temporal, store=store, timeout=300) as runtime:
        assert await runtime.send(Charge(), LEDGER) == "charged"
        assert (await runtime.send(Read(), ActorId("ledger", "accounts"))).entries == {"charge": [0]}

    assert len(lines(tmp_path / "charges")) == 1
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}


async def test_a_message_that_kills_its_worker_fails_after_its_attempts(temporal, tmp_path, start_worker):
    store = tmp_path / "store.db"
    await asyncio.gather(*(start_worker(temporal, store, name="fragile") for _ in range(2)))

    async with Runtime(temporal, store=store, timeout=300) as runtime:
        with pytest.raises(ActorError, match="max_attempts=1") as raised:
            await runtime.send(Poison(), LEDGER)

        assert raised.value.code == "lost"
        assert await runtime.send(Entry("next"), LEDGER) == 1


async def test_on_sigterm_a_worker_finishes_what_it_has_in_hand(temporal, tmp_path, start_worker, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    worker = await start_worker(temporal, None, "--drain-seconds", "300")

    async with Runtime(temporal, timeout=300) as runtime:  # both find the same store, from different folders
        sending = asyncio.create_task(runtime.send(Entry("slow", wait_for="go"), LEDGER))
        await until(lambda: lines(tmp_path / "deliveries"))
        worker.terminate()
        await until(lambda: "Finishing" in worker.log.read_text())
        (tmp_path / "go").touch()

        assert await sending == 1
        assert await asyncio.to_thread(worker.wait) == 0
        with pytest.raises(ActorError, match="No worker handled") as raised:
            await runtime.send(Read(), LEDGER, timeout=1)

    assert raised.value.code == "no-worker"
    assert len(worker.log.read_text().splitlines()) == 2


async def test_a_second_signal_hands_the_work_to_another_worker(temporal, tmp_path, start_worker):
    store = tmp_path / "store.db"
    first = await start_worker(temporal, store, "--drain-seconds", "300")

    async with Runtime(temporal, store=store, timeout=300) as runtime:
        sending = asyncio.create_task(runtime.send(Entry("slow", wait_for="go"), LEDGER))
        await until(lambda: lines(tmp_path / "deliveries"))
        first.terminate()
        await until(lambda: "Finishing" in first.log.read_text())
        first.terminate()
        assert await asyncio.to_thread(first.wait) == 0
        (tmp_path / "go").touch()
        second = await start_worker(temporal, store)

        assert await sending == 1

    assert lines(tmp_path / "deliveries") == [str(first.pid), str(second.pid)]


async def test_a_message_that_kills_each_worker_takes_no_other_with_it(temporal, tmp_path, start_worker):
    store = tmp_path / "store.db"
    first = await start_worker(temporal, store, name="delicate")

    async with Runtime(temporal, store=store, timeout=300) as runtime:
        bystander = asyncio.create_task(runtime.send(Entry("slow", wait_for="go"), ActorId("ledger", "other")))
        await until(lambda: lines(tmp_path / "deliveries"))
        poison = asyncio.create_task(runtime.send(Poison(), LEDGER))
        await until(lambda: first.poll() is not None)
        (tmp_path / "go").touch()
        second = await start_worker(temporal, store, name="delicate")
        await until(lambda: second.poll() is not None)
        await start_worker(temporal, store, name="delicate")

        with pytest.raises(ActorError, match="max_attempts=2"):
            await poison
        assert await bystander == 1
        assert await runtime.send(Entry("next"), LEDGER) == 1


async def test_a_frozen_worker_that_wakes_commits_nothing(temporal, postgres_url, tmp_path, start_worker):
    frozen = await start_worker(temporal, postgres_url, "--concurrency", "1")

    async with Runtime(temporal, store=postgres_url, timeout=300) as runtime:
        sending = asyncio.create_task(runtime.send(Entry("asker", 0, signal.SIGSTOP), LEDGER))
        await until(lambda: lines(tmp_path / "deliveries"))
        other = await start_worker(temporal, postgres_url)
        assert [await sending, await runtime.send(Entry("asker", 1), LEDGER)] == [1, 2]
        frozen.send_signal(signal.SIGCONT)
        await until((tmp_path / "woke").exists)
        other.terminate()
        await asyncio.to_thread(other.wait)

        assert (await runtime.send(Read(), LEDGER)).entries == {"asker": [0, 1]}
