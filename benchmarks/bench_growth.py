"""Long chats.

A chat stops on its budget one turn short, and a new process resumes and finishes it. Resuming is timed from the call
of `run` to its result, one live call included. Memory is the peak that Python allocated during the chat, which leaves
out the imports that would flatter the ratio. Stored bytes are the database's files once the process has ended; 200
turns are 100 KB of text. LangGraph uses its SQLite checkpointer with the compact `DeltaChannel`.
"""

import shutil
from pathlib import Path

from benchmarks.harness import LABELS, alternate, measure, model_server, python_for, scratch
from benchmarks.report import at_most, table, targets


def stored_kb(store):
    files = [Path(f"{store}{ending}") for ending in ("", "-wal", "-shm")]
    return sum(file.stat().st_size for file in files if file.exists()) / 1000


def figures_at(turns, url, repeats):
    python = python_for("folkmoot")
    with scratch() as stopped:
        memory = measure(python, "probes.long_chats:all_but_the_last_turn", url=url, store=stopped, turns=turns)

        def resume():
            with scratch() as store:
                shutil.copytree(Path(stopped).parent, Path(store).parent, dirs_exist_ok=True)
                timing = measure(python, "probes.long_chats:resume", url=url, store=store, turns=turns)
                return {"kb": stored_kb(store), "ms": timing["ms"]}

        return {"mb": memory["allocated_mb"], **alternate({turns: resume}, repeats)[turns]}


def run(repeats):
    with model_server() as server, scratch() as store:
        short, long = (figures_at(turns, server.url, repeats) for turns in (200, 2000))
        peer = {"contender": "langgraph", "url": server.url, "store": store, "turns": 200}
        measure(python_for("langgraph"), "probes.chats:one_chat", **peer)
        peer_kb = stored_kb(store)
    rows = [
        [f"folkmoot, {turns} turns", f"{own['kb']:,.0f}", f"{own['mb']:.1f}", f"{own['ms']:,.0f}"]
        for turns, own in (("200", short), ("2,000", long))
    ]
    rows.append([f"{LABELS['langgraph']}, 200 turns", f"{peer_kb:,.0f}", "", ""])
    verdicts = targets(
        at_most("Stored at 200 turns", short["kb"], 233, " KB"),
        at_most("Stored, 2,000 turns against 200", long["kb"] / short["kb"], 11),
        at_most("Memory, 2,000 turns against 200", long["mb"] / short["mb"], 11),
        at_most("Time to resume, 2,000 turns against 200", long["ms"] / short["ms"], 12),
    )
    return f"{table(['', 'Stored, KB', 'Memory, MB', 'Resume, ms'], rows)}\n\n{verdicts}"
