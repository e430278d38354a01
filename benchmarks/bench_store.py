"""Many runs in one store.

All on SQLite, in CPU time. Chats of 20 turns under a dollar limit alternate with the same chats under a keyed daily
limit as well. The reports are over 100,000 runs of four agents, for 1,000 customers. The migrated stores are of
format 1, with chats of 10 turns; memory is the process's peak resident size.
"""

from benchmarks.harness import alternate, measure, model_server, python_for, scratch
from benchmarks.report import at_most, table, targets

MAX_REPEATS = 3


def migration(python, runs):
    with scratch() as store:
        measure(python, "probes.stores:write_old_store", store=store, runs=runs, turns=10)
        return measure(python, "probes.stores:migrate", store=store, requests=10 * runs)


def run(repeats):
    python = python_for("folkmoot")
    with model_server() as server, scratch() as store:
        turn = measure(python, "probes.stores:keyed_turns", url=server.url, store=store, rounds=15 * repeats)
    with scratch() as store:
        measure(python, "probes.stores:write_many_runs", store=store, runs=100_000)
        reports = alternate({"all": lambda: measure(python, "probes.stores:reports", store=store)}, repeats)["all"]
        del reports["peak_mb"]
    small, large = migration(python, 2_000), migration(python, 20_000)
    rows = [
        ["A turn under a run's own budget", f"{turn['own']:.2f} ms"],
        ["A turn under a keyed budget too", f"{turn['keyed']:.2f} ms"],
        *([name, f"{seconds * 1000:,.0f} ms"] for name, seconds in reports.items()),
        ["Migrating 2,000 runs", f"{small['cpu']:.1f} s, {small['peak_mb']:.0f} MB"],
        ["Migrating 20,000 runs", f"{large['cpu']:.1f} s, {large['peak_mb']:.0f} MB"],
    ]
    verdicts = targets(
        at_most("A turn with a key, against one without", turn["keyed"] / turn["own"], 1.1),
        at_most("The slowest report", max(reports.values()), 1, " s"),
        at_most("Migrating 20,000 runs", large["cpu"], 60, " s"),
        at_most("Memory to migrate 20,000 runs, against 2,000", large["peak_mb"] / small["peak_mb"], 1.2),
    )
    return f"{table(['', 'CPU'], rows)}\n\n{verdicts}"
