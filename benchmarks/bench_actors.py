"""Actors, in one process and across several.

Each key is a counter. In one process a sender waits for each reply in turn, and the figure is per second of CPU time.
folkmoot also encodes each message, reply and state there, which autogen-core doesn't. Memory is the resident size
after one message to each of that many keys, with the default of 10,000 instances in memory, and is measured once.

Across processes, 50 keys each get 10 messages in turn, all keys at once, and the delay is that of one sender alone.
folkmoot uses Temporal's development server and PostgreSQL (without fsync), and stores every message and state.
autogen-core's gRPC host stores nothing, and allows one worker for a type. All processes share this machine's cores.
Takeover is the time from `kill -9` of a worker, within a handler, until that handler begins on another.
"""

import asyncio
import sys
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.harness import alternate, measure, python_for, scratch, start
from benchmarks.report import at_least, at_most, table, targets
from tests.support.postgres import Postgres
from tests.support.programs import free_port
from tests.support.temporal import start_temporal

PEER = "autogen-core 0.7.5"
LOAD = {"keys": 50, "each": 10}
KEYS = [20_000, 50_000, 100_000]


def peer_python():
    return python_for("autogen_grpc", "autogen-core==0.7.5", "autogen-ext[grpc]==0.7.5")


@contextmanager
def serving(python, probe, **arguments):
    with start(python, f"probes.actors:{probe}", **arguments) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield
        finally:
            process.kill()


def on_sqlite(probe, **arguments):
    with scratch() as store:
        return measure(python_for("folkmoot"), f"probes.actors:{probe}", store=store, **arguments)


def on_cluster(address, postgres, workers, probe, **arguments):
    place = {"address": address, "store": postgres.new_database()}
    with ExitStack() as processes:
        for _ in range(workers):
            processes.enter_context(serving(sys.executable, "folkmoot_worker", **place))
        return measure(sys.executable, f"probes.actors:{probe}", **place, **arguments)


def takeover(address, postgres):
    with scratch() as marker:
        return on_cluster(address, postgres, 2, "takeover", marker=marker)


def over_grpc():
    python, address = peer_python(), f"127.0.0.1:{free_port()}"
    with serving(python, "autogen_host", address=address), serving(python, "autogen_worker", address=address):
        return measure(python, "probes.actors:autogen_sender", address=address, **LOAD)


def across_processes(repeats):
    temporal = start_temporal()
    try:
        with Postgres() as postgres:
            sending = partial(on_cluster, temporal.address, postgres, probe="folkmoot_sender", **LOAD)
            trials = {
                "folkmoot, 1 worker": partial(sending, 1),
                "folkmoot, 2 workers": partial(sending, 2),
                f"{PEER} over gRPC": over_grpc,
                "takeover": partial(takeover, temporal.address, postgres),
            }
            return alternate(trials, min(repeats, 3))
    finally:
        asyncio.run(temporal.stop())


def run(repeats):
    trials = {
        "folkmoot": partial(measure, python_for("folkmoot"), "probes.actors:folkmoot_round_trips", count=10_000),
        "folkmoot, state in SQLite": partial(on_sqlite, "folkmoot_round_trips", count=5000),
        PEER: partial(measure, peer_python(), "probes.actors:autogen_round_trips", count=5000),
    }
    rates = {label: own["per_cpu_second"] for label, own in alternate(trials, repeats).items()}
    sizes = on_sqlite("idle_keys", counts=KEYS)
    cluster = across_processes(repeats)
    seconds = cluster.pop("takeover")["seconds"]
    return "\n\n".join(
        [
            table(["One process", "Round trips per CPU second"], [[name, f"{n:,.0f}"] for name, n in rates.items()]),
            table(["Keys on SQLite", "Memory, MB"], [[f"{count:,}", f"{sizes[str(count)]:.0f}"] for count in KEYS]),
            table(
                ["Across processes", "Messages per second", "Median delay, ms"],
                [[label, f"{own['per_second']:,.0f}", f"{own['median_ms']:.1f}"] for label, own in cluster.items()],
            ),
            targets(
                at_least("Round trips in one process, against autogen-core", rates["folkmoot"] / rates[PEER], 3),
                at_most("Memory at 100,000 keys, against 20,000", sizes["100000"] / sizes["20000"], 1.1),
                at_most("Takeover from a killed worker", seconds, 10, " s"),
            ),
        ]
    )
