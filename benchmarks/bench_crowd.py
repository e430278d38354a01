"""500 chats at once.

One process holds 500 chats of 6 turns, and the model takes 200 ms to answer, so 2,500 turns a second is the ceiling.
folkmoot writes all of them to one SQLite journal, and the peers store nothing. Classic AutoGen gets a thread per chat.
Memory is the process's peak resident size.
"""

from functools import partial

from benchmarks.harness import CONTENDERS, LABELS, PEERS, alternate, measure, model_server, python_for, scratch
from benchmarks.report import at_least, at_most, table, targets

MAX_REPEATS = 3


def trial(name, url):
    with scratch() as store:
        store = store if name == "folkmoot" else None
        return measure(python_for(name), "probes.chats:crowd", contender=name, url=url, store=store, chats=500, turns=6)


def run(repeats):
    with model_server(latency=0.2) as server:
        figures = alternate({name: partial(trial, name, server.url) for name in CONTENDERS}, repeats)
    ours = figures["folkmoot"]
    best = max((figures[peer] for peer in PEERS), key=lambda own: own["turns_per_second"])
    rows = [
        [LABELS[name], f"{own['turns_per_second']:,.0f}", f"{own['cpu_ms']:.1f}", f"{own['peak_mb']:.0f}"]
        for name, own in figures.items()
    ]
    verdicts = targets(
        at_least("Turns a second, against the fastest peer", ours["turns_per_second"] / best["turns_per_second"], 2),
        at_most("Memory, against the same peer", ours["peak_mb"] / best["peak_mb"], 1),
    )
    return f"{table(['', 'Turns a second', 'CPU ms per turn', 'Memory, MB'], rows)}\n\n{verdicts}"
