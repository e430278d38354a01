"""Graph steps and parallel delegations.

A graph of one async node and one conditional edge counts to 1,000, storing each step in SQLite. LangGraph uses its
`AsyncSqliteSaver`, both as it comes and with `durability="sync"`, which like folkmoot stores a step before the next.
Another gathers a list of dataclasses, one for each of 100 or 1,000 steps.
Then one agent delegates 100 or 1,000 tasks in one reply, to an in-process scripted model, with a budget and a SQLite
journal. Figures are the process's CPU time over all threads, after a warm-up run.
"""

from functools import partial

from benchmarks.harness import LABELS, alternate, measure, python_for, scratch
from benchmarks.report import at_most, table, targets


def trial(name, probe, **arguments):
    with scratch() as store:
        return measure(python_for(name), f"probes.ladder:{probe}", store=store, **arguments)


def stepping(name, **settings):
    return partial(trial, name, "graph_steps", contender=name, steps=1000, **settings)


def run(repeats):
    graphs = {
        LABELS["folkmoot"]: stepping("folkmoot"),
        LABELS["langgraph"]: stepping("langgraph", durability="async"),
        f"{LABELS['langgraph']}, sync": stepping("langgraph", durability="sync"),
    }
    steps = {label: own["cpu_ms"] for label, own in alternate(graphs, repeats).items()}
    fans = {count: partial(trial, "folkmoot", "delegations", count=count) for count in (100, 1000)}
    fanned = {count: own["cpu_ms"] for count, own in alternate(fans, repeats).items()}
    piles = {count: partial(trial, "folkmoot", "gathering", steps=count) for count in (100, 1000)}
    gathered = {count: own["cpu_ms"] for count, own in alternate(piles, repeats).items()}
    ours, *peers = steps.values()
    return "\n\n".join(
        [
            table(["", "CPU for a graph step, ms"], [[label, f"{ms:.2f}"] for label, ms in steps.items()]),
            table(["Parallel delegations", "CPU, ms"], [[f"{count:,}", f"{ms:.0f}"] for count, ms in fanned.items()]),
            targets(
                at_most("A graph step, against LangGraph's cheaper setting", ours / min(peers), 1),
                at_most("1,000 steps that gather a list, against 100", gathered[1000] / gathered[100], 15),
                at_most("1,000 delegations, against 100", fanned[1000] / fanned[100], 12),
            ),
        ]
    )
