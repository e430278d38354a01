"""The delivery guarantee, under load, with real processes that are killed, frozen, stopped, added and restarted.

Each fault happens once, in a seeded order. To go on for five minutes more, with faults that overlap, and see the
longest wait after each:

    CHAOS_SECONDS=300 CHAOS_SEED=7 pytest -s tests/cluster/test_chaos.py
"""

import asyncio
import os
import random
import signal
import time
from collections import Counter

import psutil

from folkmoot import ActorId, Runtime, StoreError
from folkmoot.store import open_store
from folkmoot.store.shards import Shards
from tests.actors.cast import until
from tests.cluster.served import Counts, Read, Tick
from tests.support.postgres import Postgres
from tests.support.temporal import start_temporal

SEED = int(os.environ.get("CHAOS_SEED", "1"))
SECONDS = float(os.environ.get("CHAOS_SECONDS", "0"))
KEYS = [ActorId("auditor", f"key {number}") for number in range(24)]
RELAYING = KEYS[:4]
PATIENCE = 240  # seconds for every key to be answered again


class Timeline:
    """What happened, each with the longest of every kind of wait that ended before the next thing did."""

    def __init__(self):
        self.began, self.entries = time.monotonic(), []
        self.note("start")

    def note(self, what):
        self.entries.append((time.monotonic() - self.began, what, Counter()))

    def waited(self, kind, since):
        longest = self.entries[-1][2]
        longest[kind] = max(longest[kind], time.monotonic() - since)

    def __str__(self):
        return "\n".join(
            f"{at:4.0f} s  {what:32}"
            + "".join(f"{kind} {seconds:4.1f} s   " for kind, seconds in sorted(waits.items()))
            for at, what, waits in self.entries
        )


class Load:
    """For each key, one sender that waits for its replies and one that mostly posts."""

    def __init__(self, timeline):
        self.acknowledged, self.is_over, self.timeline = Counter(), False, timeline

    async def keep_sending(self, runtime, sender, key):
        chance = random.Random(f"{SEED} {sender} {key}")
        while not self.is_over:
            number, began = self.acknowledged[sender, key], time.monotonic()
            tick = Tick(sender, number, chance.choice([0, 0, 0.05, 0.3]), relay=key in RELAYING)
            waits = sender == "asker" or number % 4 == 3  # or on a slow machine the posts would pile up for ever
            deliver = runtime.send if waits else runtime.post
            try:
                reply = await deliver(tick, key, message_id=f"{sender} {key} {number}")
            except StoreError as error:  # the one outcome that is unknown, so ask again under the same id
                self.timeline.note(f"a sender was told: {error}")
                continue
            assert reply == (number if waits else None)
            self.acknowledged[sender, key] += 1
            self.timeline.waited("relayed" if tick.relay else "plain", began)
            await asyncio.sleep(chance.uniform(0, 0.3 if sender == "asker" else 1))

    async def until_every_key_is_answered(self):
        before = self.acknowledged.copy()
        await until(lambda: all(self.acknowledged["asker", key] > before["asker", key] + 1 for key in KEYS), PATIENCE)


class Cluster:
    """Its faults are the methods that `FAULTS` names."""

    def __init__(self, postgres, folder, start_worker):
        self.postgres, self.folder, self.start_worker = postgres, folder, start_worker
        self.temporal = start_temporal(file=folder / "temporal.db")
        self.workers, self.chance = [], random.Random(SEED)

    async def add_worker(self, load=None):
        self.workers.append(await self.start_worker(self.temporal.address, self.postgres.url(), name="auditing"))

    async def suffer(self, fault, load, note):
        needs_a_survivor = fault in ("kill_worker", "stop_worker", "freeze_worker")
        if needs_a_survivor and len(self.workers) < 2:
            await self.suffer("add_worker", load, note)
        note(fault)
        await getattr(self, fault)(load)

    def _victim(self):
        return self.workers.pop(self.chance.randrange(len(self.workers)))

    async def kill_worker(self, load):
        self._victim().kill()

    async def stop_worker(self, load):
        (victim := self._victim()).terminate()
        assert await asyncio.to_thread(victim.wait) == 0, victim.log.read_text()

    async def freeze_worker(self, load):
        """It wakes once the others have gone further, with its handlers halfway through."""
        (victim := self._victim()).send_signal(signal.SIGSTOP)
        await load.until_every_key_is_answered()
        victim.send_signal(signal.SIGCONT)
        self.workers.append(victim)

    async def restart_temporal(self, load, file=None):
        self.temporal.process.kill()
        await self.temporal.stop()
        self.temporal = await asyncio.to_thread(start_temporal, self.temporal.port, file or self.temporal.file)

    async def wipe_temporal(self, load):
        await self.restart_temporal(load, self.folder / f"temporal-{self.chance.random()}.db")

    async def restart_postgres(self, load):
        await asyncio.to_thread(self.postgres.restart)


FAULTS = [
    *("add_worker", "kill_worker", "stop_worker", "freeze_worker"),
    *("restart_temporal", "wipe_temporal", "restart_postgres"),
]


async def watch_cuts(store, load, timeline):
    """Keys that are shared out again with no fault before it would be a sign of trouble.

    The time that its query takes shows how much of a wait is down to a busy machine.
    """
    seen = 0
    while not load.is_over:
        began = time.monotonic()
        version = await Shards(store).version("auditor")
        timeline.waited("one query", began)
        if version != seen:
            timeline.note("the keys were shared out again")
        seen = version
        await asyncio.sleep(1)


async def break_things(cluster, load, note):
    chance = cluster.chance
    await load.until_every_key_is_answered()
    for fault in chance.sample(FAULTS, len(FAULTS)):
        await cluster.suffer(fault, load, note)
        await load.until_every_key_is_answered()
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        for fault in chance.choices(FAULTS[1:] if len(cluster.workers) > 3 else FAULTS, k=chance.randint(1, 3)):
            await cluster.suffer(fault, load, note)
        await load.until_every_key_is_answered()
    load.is_over = True


async def test_every_acknowledged_message_takes_effect_once_and_in_order_whatever_fails(start_worker, tmp_path):
    timeline = Timeline()
    load = Load(timeline)
    with Postgres() as postgres:
        cluster = Cluster(postgres, tmp_path, start_worker)
        try:
            await asyncio.gather(cluster.add_worker(), cluster.add_worker())
            async with (
                Runtime(cluster.temporal.address, store=postgres.url(), timeout=None) as asker,
                Runtime(cluster.temporal.address, store=postgres.url(), timeout=PATIENCE) as teller,
            ):
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(break_things(cluster, load, timeline.note))
                    tasks.create_task(watch_cuts(teller.store, load, timeline))
                    for key in KEYS:
                        tasks.create_task(load.keep_sending(asker, "asker", key))
                        tasks.create_task(load.keep_sending(teller, "teller", key))
                counts = await asyncio.gather(*(teller.send(Read(), key) for key in KEYS))
                twins = [key._replace(key=f"twin of {key.key}") for key in RELAYING]
                relayed = await asyncio.gather(*(teller.send(Read(), twin) for twin in twins))
        except Exception:
            async with open_store(postgres.url()) as store:
                print(await Shards(store).status(), *await Shards(store).of(["auditor"]), sep="\n")
            for worker in cluster.workers:
                await report(worker)
            raise
        finally:
            await cluster.temporal.stop()
            print(f"\nSeed {SEED}, {load.acknowledged.total():,} messages\n{timeline}")

    assert counts == [Counts({who: load.acknowledged[who, key] for who in ("asker", "teller")}) for key in KEYS]
    assert relayed == counts[: len(RELAYING)]


async def report(worker):
    """A time-out alone does not say whether a worker died, stayed frozen or deadlocked."""
    state = psutil.Process(worker.pid).status() if worker.poll() is None else f"exit code {worker.returncode}"
    worker.send_signal(signal.SIGUSR1)
    await asyncio.sleep(1)
    print(f"Worker {worker.pid}: {state}\n{worker.log.read_text()}")
