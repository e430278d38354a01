"""Cost of a turn.

CPU time of the client's process, all threads, divided by the turns taken: five chats of 20 turns, then one of 200.
folkmoot writes its SQLite journal, and the peers store nothing.
"""

from functools import partial

from benchmarks.harness import CONTENDERS, LABELS, PEERS, ROOT, alternate, measure, model_server, python_for, scratch
from benchmarks.report import at_most, bar_chart, table, targets

LIMITS = {20: 0.6, 200: 0.35}


def trial(name, url):
    with scratch() as store:
        store = store if name == "folkmoot" else None
        return measure(python_for(name), "probes.chats:cpu_per_turn", contender=name, url=url, store=store)


def run(repeats):
    with model_server() as server:
        figures = alternate({name: partial(trial, name, server.url) for name in CONTENDERS}, repeats)
    cost = {turns: {name: own[f"ms_at_{turns}"] for name, own in figures.items()} for turns in LIMITS}
    panels = {
        f"CPU per turn in a chat of {turns} turns (ms)": {LABELS[name]: ms for name, ms in cost[turns].items()}
        for turns in LIMITS
    }
    (ROOT / "docs/benchmarks.svg").write_text(bar_chart(panels), "utf-8")
    rows = [[LABELS[name], *(f"{cost[turns][name]:.2f}" for turns in LIMITS)] for name in CONTENDERS]
    verdicts = [
        at_most(
            f"Against the fastest peer, {turns} turns",
            cost[turns]["folkmoot"] / min(cost[turns][peer] for peer in PEERS),
            limit,
        )
        for turns, limit in LIMITS.items()
    ]
    chart = "![A bar chart of the table below](benchmarks.svg)"
    return "\n\n".join([chart, table(["", "ms per turn, 20 turns", "200 turns"], rows), targets(*verdicts)])
