"""Calls paid again after a kill.

A chat of 12 turns gets `kill -9` during its seventh call, and the same program is run again. Each contender has the
persistence that it ships with. AgentChat can save a team between runs, and Pydantic AI can run on a workflow engine,
but those take code or a service of your own, so here they start over.
"""

import time

from benchmarks.harness import LABELS, measure, model_server, python_for, scratch, start
from benchmarks.report import at_most, table, targets

MAX_REPEATS = 1
TURNS, KILLED_IN = 12, 7
PERSISTENCE = {
    "folkmoot": "SQLite journal",
    "agentchat": "none",
    "classic": "disk cache of replies",
    "langgraph": 'SQLite checkpointer, `durability="sync"`',
    "pydantic_ai": "none",
}


def paid_again(name):
    with model_server(hang_on=KILLED_IN) as server, scratch() as store:
        chat = {"contender": name, "url": server.url, "store": store, "turns": TURNS}
        with start(python_for(name), "probes.chats:one_chat", **chat) as doomed:
            while server.totals()["calls"] < KILLED_IN:
                if doomed.poll() is not None:
                    raise RuntimeError(f"{name} ended before call {KILLED_IN}.")
                time.sleep(0.05)
            doomed.kill()
        if measure(python_for(name), "probes.chats:one_chat", **chat)["turns"] != TURNS:
            raise RuntimeError(f"{name} did not finish its chat.")
        return server.totals()["calls"] - TURNS


def run(repeats):
    calls = {name: paid_again(name) for name in PERSISTENCE}
    rows = [[LABELS[name], PERSISTENCE[name], calls[name]] for name in calls]
    verdicts = targets(at_most("Calls paid again", calls["folkmoot"], 1, ""))
    return f"{table(['', 'Persistence', 'Calls paid again'], rows)}\n\n{verdicts}"
