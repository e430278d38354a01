"""Starting up.

Wall time of a whole process, interpreter included, that imports only the names that a group chat is built from. No
model client is imported, for any contender: most load the OpenAI SDK later, folkmoot at its first call. The last column
includes all that, as it is the time to the end of a chat of one turn.
"""

import subprocess
import time
from functools import partial

from benchmarks.harness import CONTENDERS, ENV, LABELS, PEERS, alternate, measure, model_server, python_for
from benchmarks.report import at_most, table, targets

IMPORTS = {
    "folkmoot": "from folkmoot import Agent, Chat",
    "agentchat": "import autogen_agentchat.agents, autogen_agentchat.teams",
    "classic": "from autogen import ConversableAgent, GroupChat",
    "langgraph": "from langgraph.graph import StateGraph",
    "pydantic_ai": "from pydantic_ai import Agent",
}


def timed(work):
    started = time.perf_counter()
    work()
    return {"ms": (time.perf_counter() - started) * 1000}


def command(*parts):
    return partial(subprocess.run, parts, check=True, env=ENV, stdout=subprocess.DEVNULL)


def run(repeats):
    with model_server() as server:
        works = {"help": command(python_for("folkmoot").with_name("folkmoot"), "--help")}
        for name in CONTENDERS:
            works[name] = command(python_for(name), "-c", IMPORTS[name])
            chat = {"contender": name, "url": server.url, "store": None, "turns": 1}
            works[name, "turn"] = partial(measure, python_for(name), "probes.chats:one_chat", **chat)
        for name in ("help", "folkmoot", ("folkmoot", "turn")):
            works[name]()  # writes our bytecode, as installing wrote the peers'
        figures = alternate({name: partial(timed, work) for name, work in works.items()}, repeats)
    ms = {name: own["ms"] for name, own in figures.items()}
    fastest = min(ms[peer] for peer in PEERS)
    first_turn = min(ms[peer, "turn"] for peer in PEERS)
    rows = [[LABELS[name], f"{ms[name]:,.0f}", f"{ms[name, 'turn']:,.0f}"] for name in CONTENDERS]
    rows.insert(1, ["`folkmoot --help`", f"{ms['help']:,.0f}", ""])
    verdicts = targets(
        at_most("Import, against the fastest peer's", ms["folkmoot"] / fastest, 0.35),
        at_most("`folkmoot --help`, against the same", ms["help"] / fastest, 0.35),
        at_most("First turn done, against the fastest peer's", ms["folkmoot", "turn"] / first_turn, 0.75),
    )
    return f"{table(['', 'Import, ms', 'First turn done, ms'], rows)}\n\n{verdicts}"
