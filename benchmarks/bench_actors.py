"""Actors in one process.

Each key is a counter. A sender waits for each reply in turn, and the figure is per second of CPU time.
folkmoot also encodes each message, reply and state, which autogen-core doesn't. Memory is the resident size
after one message to each of that many keys, with the default of 10,000 instances in memory, and is measured once.
"""

from functools import partial

from benchmarks.harness import alternate, measure, python_for, scratch
from benchmarks.report import at_least, at_most, table, targets

PEER = "autogen-core 0.7.5"
KEYS = [20_000, 50_000, 100_000]


def peer_python():
    return python_for("autogen_grpc", "autogen-core==0.7.5", "autogen-ext[grpc]==0.7.5", "psutil")


def on_sqlite(probe, **arguments):
    with scratch() as store:
        return measure(python_for("folkmoot"), f"probes.actors:{probe}", store=store, **arguments)


def run(repeats):
    trials = {
        "folkmoot": partial(measure, python_for("folkmoot"), "probes.actors:folkmoot_round_trips", count=10_000),
        "folkmoot, state in SQLite": partial(on_sqlite, "folkmoot_round_trips", count=5000),
        PEER: partial(measure, peer_python(), "probes.actors:autogen_round_trips", count=5000),
    }
    rates = {label: own["per_cpu_second"] for label, own in alternate(trials, repeats).items()}
    sizes = on_sqlite("idle_keys", counts=KEYS)
    return "\n\n".join(
        [
            table(["One process", "Round trips per CPU second"], [[name, f"{n:,.0f}"] for name, n in rates.items()]),
            table(["Keys on SQLite", "Memory, MB"], [[f"{count:,}", f"{sizes[str(count)]:.0f}"] for count in KEYS]),
            targets(
                at_least("Round trips in one process, against autogen-core", rates["folkmoot"] / rates[PEER], 3),
                at_most("Memory at 100,000 keys, against 20,000", sizes["100000"] / sizes["20000"], 1.1),
            ),
        ]
    )
