"""A classic AutoGen program.

One unchanged file holds a 200-turn round-robin chat of four agents and prints its transcript. It runs on each real
package, with no cache, and under `python -m folkmoot.compat` with a budget and a SQLite journal. The figures are CPU
seconds of all threads: for the chat, after a short one to warm up, and for the whole process with its imports.
"""

import json
import os
import resource
import subprocess
from functools import partial

from benchmarks.harness import LABELS, ROOT, alternate, model_server, python_for, scratch
from benchmarks.report import at_most, table, targets

OLDER = "Classic AutoGen 0.2.40"


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def trial(python, url, *, launched=False):
    with scratch() as store:
        launcher = ["-m", "folkmoot.compat", "--max-usd", "100", "--store", store] if launched else []
        before = children_cpu()
        done = subprocess.run(
            [python, *launcher, ROOT / "benchmarks/probes/classic.py", url],
            # The real packages look for a Docker engine even when they run no code.
            env={"PYTHONPATH": str(ROOT), "DOCKER_HOST": f"unix://{os.path.dirname(store)}/no-engine.sock"},
            cwd=os.path.dirname(store),
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise RuntimeError(done.stderr[-5000:])
    return {**json.loads(done.stdout.splitlines()[-1]), "process": children_cpu() - before}


def run(repeats):
    real = {LABELS["classic"]: python_for("classic"), OLDER: python_for("classic-0.2", "autogen-agentchat==0.2.40")}
    with model_server() as server:
        trials = {"folkmoot": partial(trial, python_for("folkmoot"), server.url, launched=True)}
        figures = alternate(
            trials | {name: partial(trial, python, server.url) for name, python in real.items()}, repeats
        )
    rows = [[name, f"{own['chat']:.2f}", f"{own['process']:.2f}"] for name, own in figures.items()]
    verdicts = [at_most(f"The chat, against {n}", figures["folkmoot"]["chat"] / figures[n]["chat"], 0.3) for n in real]
    return "\n\n".join([table(["", "The chat, s", "The whole process, s"], rows), targets(*verdicts)])
