"""The delivery guarantee, with real processes that are killed, frozen and restarted."""

import asyncio
import signal
from functools import partial

import psutil

from folkmoot import ActorId, Runtime
from tests.actors.cast import until
from tests.cluster.served import Entry, Read
from tests.support.postgres import Postgres
from tests.support.temporal import start_temporal

KEYS = [ActorId("ledger", f"key {number}") for number in range(50)]
EACH = 10  # from each of two senders to each key


async def test_1000_messages_take_effect_once_and_in_order_whatever_fails(start_worker, tmp_path):
    start_worker = partial(start_worker, name="inspectable")
    workers = []
    temporal = start_temporal(file=tmp_path / "temporal.db")
    # Each fault comes while one round of messages is in flight, and the next round waits for it to begin.
    rounds = [asyncio.Event() for _ in range(EACH)]
    deliveries = tmp_path / "deliveries"
    deliveries.touch()

    async def in_round(number):
        """Let the messages up to `number` go, and return when some of them are being handled."""
        before = deliveries.read_text().count("\n")
        for event in rounds[: number + 1]:
            event.set()
        await until(lambda: deliveries.read_text().count("\n") >= before + 30, seconds=300)

    async def ask(runtime, key):
        for number in range(EACH):
            await rounds[number].wait()
            fault = signal.SIGSTOP if (key, number) == (KEYS[0], 2) else 0
            assert await runtime.send(Entry("asker", number, fault), key) == number + 1

    async def tell(runtime, key):
        for number in range(EACH):
            await rounds[number].wait()
            await runtime.post(Entry("teller", number), key)

    async def break_things(postgres, store, first_key):
        nonlocal temporal
        await in_round(0)
        workers.pop(0).kill()
        workers.append(await start_worker(temporal.address, store))

        await in_round(3)
        await until(lambda: any(map(is_frozen, workers)), seconds=300)
        frozen = next(filter(is_frozen, workers))
        while len((await first_key()).entries.get("asker", ())) < 4:  # another has taken over, and gone further
            await asyncio.sleep(0.5)
        frozen.send_signal(signal.SIGCONT)
        await until((tmp_path / "woke").exists)

        await in_round(5)
        temporal.process.kill()
        await temporal.stop()
        temporal = await asyncio.to_thread(start_temporal, temporal.port, temporal.file)

        await in_round(7)
        await asyncio.to_thread(postgres.restart)

        await in_round(9)
        next(worker for worker in workers if worker is not frozen).kill()  # the one that woke must finish the job

    try:
        with Postgres() as postgres:
            store = postgres.url()
            workers += await asyncio.gather(*(start_worker(temporal.address, store) for _ in range(2)))
            async with (
                asyncio.timeout(540),
                Runtime(temporal.address, store=store, timeout=None) as asker,
                Runtime(temporal.address, store=store, timeout=None) as teller,
            ):
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(break_things(postgres, store, lambda: asker.send(Read(), KEYS[0])))
                    for key in KEYS:
                        tasks.create_task(ask(asker, key))
                        tasks.create_task(tell(teller, key))
                books = await asyncio.gather(*(teller.send(Read(), key) for key in KEYS))
    except Exception:
        for worker in workers:
            await report(worker)
        raise
    finally:
        await temporal.stop()

    in_order = list(range(EACH))
    assert [book.entries for book in books] == [{"asker": in_order, "teller": in_order}] * len(KEYS)
    assert deliveries.read_text().count("\n") > 2 * EACH * len(KEYS) == 1000


async def report(worker):
    """A time-out alone does not say whether a worker died, stayed frozen or deadlocked."""
    state = psutil.Process(worker.pid).status() if worker.poll() is None else f"exit code {worker.returncode}"
    worker.send_signal(signal.SIGUSR1)
    await asyncio.sleep(1)
    print(f"Worker {worker.pid}: {state}\n{worker.log.read_text()}")


def is_frozen(worker):
    return psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED
