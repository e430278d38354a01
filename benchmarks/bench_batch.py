"""Batches.

One agent maps short tasks, eight at a time, on SQLite, with the model in another process. Time is the process's CPU
for the batch, and memory its peak, imports included.
"""

from functools import partial

from benchmarks.harness import alternate, measure, model_server, python_for, scratch
from benchmarks.report import at_most, table, targets

MAX_REPEATS = 1


def trial(url, items):
    with scratch() as store:
        return measure(python_for("folkmoot"), "probes.batches:one_batch", url=url, store=store, items=items)


def run(repeats):
    with model_server() as server:
        figures = alternate({items: partial(trial, server.url, items) for items in (1000, 10_000)}, repeats)
    small, large = figures.values()
    rows = [[f"{items:,}", f"{one['seconds']:.1f}", f"{one['peak_mb']:.0f}"] for items, one in figures.items()]
    verdicts = targets(
        at_most("Time, 10,000 items against 1,000", large["seconds"] / small["seconds"], 11),
        at_most("Memory, 10,000 items against 1,000", large["peak_mb"] / small["peak_mb"], 1.15),
    )
    return f"{table(['Items', 'CPU, s', 'Peak memory, MB'], rows)}\n\n{verdicts}"
