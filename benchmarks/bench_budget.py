"""Spending past a limit.

The server keeps the bill. In *delegation* an agent hands out four tasks at once, and each of those agents four more;
Pydantic AI's all share one usage and one `UsageLimits`. In *selector chat* a model picks each speaker; AgentChat has a
`TokenUsageTermination`. A peer is shown where it has both the pattern and the limit. Classic AutoGen's group chat and
LangGraph's graphs have no limit on spending.
"""

from benchmarks.harness import LABELS, measure, model_server, python_for
from benchmarks.report import at_least, at_most, table, targets

MAX_REPEATS = 1
CASES = [
    ("Delegation", "delegated", "requests", 5, "pydantic_ai"),
    ("Delegation", "delegated", "requests", 10, "pydantic_ai"),
    ("Delegation", "delegated", "tokens", 2000, "pydantic_ai"),
    ("Selector chat", "selected", "tokens", 5000, "agentchat"),
]


def spent(name, scenario, unit, limit):
    with model_server(latency=0.2) as server:
        arguments = {"contender": name, "scenario": scenario, "url": server.url, "limit": {unit: limit}}
        measure(python_for(name), "probes.chats:into_limit", **arguments)
        return server.totals()["calls" if unit == "requests" else unit]


def run(repeats):
    rows, shares = [], []
    for title, scenario, unit, limit, peer in CASES:
        ours, theirs = (spent(name, scenario, unit, limit) for name in ("folkmoot", peer))
        shares.append(ours / limit)
        figures = [f"{amount:,} ({amount / limit:.2f}×)" for amount in (ours, theirs)]
        rows.append([title, f"{limit:,} {unit}", figures[0], LABELS[peer], figures[1]])
    verdicts = targets(
        at_most("The most spent, against the limit", max(shares), 1),
        at_least("Spent in the selector chat, against the limit", shares[-1], 0.8),
    )
    return f"{table(['', 'Limit', 'folkmoot spent', 'Peer', 'Peer spent'], rows)}\n\n{verdicts}"
