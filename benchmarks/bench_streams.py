"""Cost of a streamed turn.

CPU time of the client's process for each turn of a chat of 20, when every reply comes in 125 chunks and the caller
receives all their text. folkmoot writes its SQLite journal, and the peers store nothing. Classic AutoGen is left out,
since it prints a stream instead of yielding it.
"""

from functools import partial

from benchmarks.harness import CONTENDERS, LABELS, alternate, measure, model_server, python_for, scratch
from benchmarks.report import at_most, table, targets

CHAT = {"turns": 20, "characters": 500}
STREAMERS = [name for name in CONTENDERS if name != "classic"]


def trial(name, url):
    with scratch() as store:
        place = {"contender": name, "url": url, "store": store if name == "folkmoot" else None}
        return measure(python_for(name), "probes.chats:cpu_per_streamed_turn", **place, **CHAT)


def run(repeats):
    with model_server() as server:
        figures = alternate({name: partial(trial, name, server.url) for name in STREAMERS}, repeats)
    rows = [[LABELS[name], f"{own['ms']:.1f}"] for name, own in figures.items()]
    ours, *peers = (own["ms"] for own in figures.values())
    verdict = at_most("Against the fastest peer", ours / min(peers), 0.25)
    return "\n\n".join([table(["", "ms per turn"], rows), targets(verdict)])
