"""Another framework's program.

One program holds conversations through the OpenAI SDK, with replies of 500 characters, and each request repeats its
whole conversation. It runs alone, and under `folkmoot exec` with a dollar limit and a SQLite journal. It uses the SDK's
low-level `post`, since the typed method's own cost would drown ours. The figures are CPU milliseconds of all threads
for each call, and the bytes of the journal's entries for each turn.
"""

import json
import sqlite3
import subprocess
from contextlib import closing
from functools import partial

from benchmarks.harness import ROOT, alternate, model_server, python_for, scratch
from benchmarks.report import at_most, table, targets

SHAPES = {"15 conversations of 20 turns": (15, 20), "One of 200 turns": (1, 200)}


def trial(url, mode, shape, *, launched):
    with scratch() as store:
        launcher = ["-m", "folkmoot", "exec", "--max-usd", "100", "--store", store] if launched else []
        program = [ROOT / "benchmarks/probes/conversations.py", url, mode, *map(str, shape)]
        done = subprocess.run(
            [python_for("folkmoot"), *launcher, *program], env={"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-5000:])
        return {**json.loads(done.stdout), "bytes": stored(store) / shape[0] / shape[1] if launched else 0}


def stored(store):
    with closing(sqlite3.connect(store)) as connection:
        return connection.execute("SELECT sum(length(data)) FROM entries").fetchone()[0]


def run(repeats):
    rows, verdicts, sizes = [], [], []
    with model_server() as server:
        for title, shape in SHAPES.items():
            for mode in ("sync", "async"):
                trials = {on: partial(trial, server.url, mode, shape, launched=on) for on in (False, True)}
                alone, metered = alternate(trials, repeats).values()
                name = f"{title}, {mode}"
                rows.append([name, f"{alone['ms']:.2f}", f"{metered['ms']:.2f}", f"{metered['bytes']:,.0f}"])
                verdicts.append(
                    at_most(f"CPU added to a call: {name.lower()}", metered["ms"] - alone["ms"], 1.5, " ms")
                )
            sizes.append(metered["bytes"])
    verdicts.append(at_most("Bytes for each turn, at 200 turns against 20", sizes[1] / sizes[0], 1.1))
    return "\n\n".join([table(["", "Alone, ms", "Under exec, ms", "Bytes a turn"], rows), targets(*verdicts)])
