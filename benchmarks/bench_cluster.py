"""Actors across processes.

Each key is a counter, on one worker. 50 keys each get 40 messages in turn, all keys at once, and the delay is that of
one sender alone. folkmoot uses Temporal's development server, and stores every message, reply and state. autogen-core's
gRPC host stores nothing. The Core layer runs the peer's own program. All processes share this machine's cores, so the
CPU time that each spends on a message is given too: "server" is PostgreSQL, and "host" is Temporal or AutoGen's host.
"Alone" is the sum of all four for a message of the one sender, which shares its round trips with no other.

The rest is on PostgreSQL, and is measured once. To compare workers, 800 keys each get a message whose handler waits for
0.1 seconds, under `concurrency=10`. Takeover is the time from `kill -9` of a worker, within a handler, until that
handler begins on another. An idle worker is watched for 10 seconds.
"""

import asyncio
import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.bench_actors import PEER, peer_python
from benchmarks.harness import alternate, measure, scratch, start
from benchmarks.probes.cluster import until_shared
from benchmarks.report import at_least, at_most, table, targets
from tests.support.postgres import Postgres
from tests.support.programs import free_port
from tests.support.temporal import start_temporal

MAX_REPEATS = 3
LOAD = {"keys": 50, "each": 40}
PARTS = ["sender", "workers", "server", "host", "alone"]


@contextmanager
def serving(python, probe, count=1, **arguments):
    """The ids of that many processes, once all are ready."""
    with ExitStack() as stack:
        processes = [stack.enter_context(start(python, f"probes.cluster:{probe}", **arguments)) for _ in range(count)]
        for process in processes:
            stack.callback(process.kill)
        for process in processes:
            if process.stdout.readline() != "ready\n":
                raise RuntimeError(f"{probe} did not start.")
        yield [process.pid for process in processes]


def on_cluster(temporal, postgres, probe, workers=1, settings=None, **arguments):
    with ExitStack() as stack:
        store = postgres.new_database() if postgres else stack.enter_context(scratch())
        place = {"address": temporal.address, "store": store}
        pids = {
            "workers": stack.enter_context(
                serving(sys.executable, "folkmoot_worker", workers, **place, **settings or {})
            ),
            "server": [postgres.process.pid] if postgres else [],
            "host": [temporal.process.pid],
        }
        asyncio.run(until_shared(store, workers))
        return measure(sys.executable, f"probes.cluster:{probe}", **place, **arguments, pids=pids)


def takeover(temporal, postgres):
    with scratch() as marker:
        return on_cluster(temporal, postgres, "takeover", workers=2, marker=marker)


def over_grpc(python, environment=None):
    place = {"address": f"127.0.0.1:{free_port()}", "environment": environment}
    with serving(python, "autogen_host", **place) as host, serving(python, "autogen_worker", **place) as worker:
        pids = {"workers": worker, "server": [], "host": host}
        return measure(python, "probes.cluster:autogen_sender", **place, **LOAD, pids=pids)


def on_core_layer():
    with tempfile.TemporaryDirectory(prefix="folkmoot-bench-") as folder:
        return over_grpc(sys.executable, {"XDG_STATE_HOME": folder, "PATH": os.environ["PATH"]})


def measure_all(temporal, repeats):
    with Postgres() as postgres, Postgres(fsync="on") as with_fsync:
        sending = partial(on_cluster, temporal, probe="folkmoot_sender", **LOAD)
        waiting = partial(
            on_cluster, temporal, postgres, "waiting_handlers", settings={"concurrency": 10}, keys=800, seconds=0.1
        )
        rates = {
            "folkmoot, PostgreSQL": partial(sending, postgres),
            "folkmoot, PostgreSQL with fsync": partial(sending, with_fsync),
            "folkmoot, SQLite": partial(sending, None),
            "folkmoot's Core layer, SQLite": on_core_layer,
            f"{PEER} over gRPC": partial(over_grpc, peer_python()),
        }
        others = {
            "one": waiting,
            "four": partial(waiting, workers=4),
            "takeover": partial(takeover, temporal, postgres),
            "idle": partial(on_cluster, temporal, postgres, "idle", settings={"types": 10}, seconds=10),
        }
        return alternate(rates, repeats), alternate(others, 1)


def run(repeats):
    temporal = start_temporal()
    try:
        rates, others = measure_all(temporal, repeats)
    finally:
        asyncio.run(temporal.stop())
    ours, with_fsync, _, core, peer = rates.values()
    rows = [
        [label, f"{own['per_second']:,.0f}", f"{own['median_ms']:.1f}", *(f"{own[part]:.2f}" for part in PARTS)]
        for label, own in rates.items()
    ]
    header = ["Across processes", "Messages per second", "Median delay, ms", *(f"CPU ms, {part}" for part in PARTS)]
    scaling = [
        [name.title(), f"{others[name]['per_second']:,.0f}", f"{others[name]['cpu_ms']:.2f}"]
        for name in ("one", "four")
    ]
    return "\n\n".join(
        [
            table(header, rows),
            table(["Workers, with handlers that wait", "Messages per second", "CPU ms, all processes"], scaling),
            targets(
                at_least("Messages a second, against autogen-core", ours["per_second"] / peer["per_second"], 1),
                at_least("The same, with fsync", with_fsync["per_second"] / peer["per_second"], 1),
                at_least("The same, on the Core layer", core["per_second"] / peer["per_second"], 1),
                at_most("Median delay for one sender, on PostgreSQL", ours["median_ms"], 10, " ms"),
                at_least("Four workers against one", others["four"]["per_second"] / others["one"]["per_second"], 3),
                at_most("Takeover from a killed worker", others["takeover"]["seconds"], 10, " s"),
                at_most("An idle worker with 10 types, of a core", others["idle"]["percent"], 2, "%"),
            ),
        ]
    )
