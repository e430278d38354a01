"""Conversations.

One agent answers 200 messages under one conversation id, each reply 500 characters, on SQLite. The peer is the same
agent on OpenAI Agents' `SQLiteSession`, with its tracing off. CPU is the process's own for messages 196 to 200, divided
by five, with the model in another process. The last row is the same conversation with a `Hooks` that has no methods.
"""

from functools import partial

from benchmarks.bench_growth import stored_kb
from benchmarks.harness import alternate, measure, model_server, python_for, scratch
from benchmarks.report import at_most, table, targets

MAX_REPEATS = 3
PEER = "OpenAI Agents 0.28"


def trial(python, probe, url, messages, **settings):
    with scratch() as store:
        figures = measure(
            python, f"probes.long_conversation:{probe}", url=url, store=store, messages=messages, **settings
        )
        return {"ms": figures["ms"], "kb": stored_kb(store)}


def run(repeats):
    ours, theirs = python_for("folkmoot"), python_for("openai_agents", "openai-agents==0.28.*", "openai[aiohttp]")
    with model_server() as server:
        trials = {
            "folkmoot": partial(trial, ours, "with_folkmoot", server.url, 200),
            PEER: partial(trial, theirs, "with_openai_agents", server.url, 200),
            "folkmoot, with idle hooks": partial(trial, ours, "with_folkmoot", server.url, 200, idle_hooks=True),
        }
        figures = alternate(trials, repeats)
        short = trial(ours, "with_folkmoot", server.url, 20)
        long = trial(ours, "with_folkmoot", server.url, 2000)
    own, peer, hooked = figures.values()
    rows = [[name, f"{one['ms']:.1f}", f"{one['kb']:,.0f}"] for name, one in figures.items()]
    verdicts = targets(
        at_most(f"CPU for the 200th message, against {PEER}", own["ms"] / peer["ms"], 1),
        at_most("Stored, 200 messages against 20", own["kb"] / short["kb"], 11),
        at_most("Stored, 2,000 messages against 200", long["kb"] / own["kb"], 11),
        at_most("CPU with idle hooks, against none", hooked["ms"] / own["ms"], 1.05),
    )
    return f"{table(['', 'CPU for the 200th message, ms', 'Stored, KB'], rows)}\n\n{verdicts}"
