"""Letting a model pick the speaker.

What the server is sent in a chat of 12 turns, under each of folkmoot's policies. The scripted model always nominates
when it is asked to; each time that a real one forgets, `nominate` costs one call more.
"""

from benchmarks.harness import measure, model_server, python_for
from benchmarks.report import at_most, table, targets

MAX_REPEATS = 1
TURNS = 12


def bill(speaker):
    with model_server() as server:
        chat = {"url": server.url, "speaker": speaker, "turns": TURNS}
        if measure(python_for("folkmoot"), "probes.long_chats:with_speaker", **chat)["turns"] != TURNS:
            raise RuntimeError(f"The {speaker} chat ended early.")
        return server.totals()


def run(repeats):
    bills = {speaker: bill(speaker) for speaker in ("round_robin", "nominate", "auto")}
    ratio = {key: amount / bills["round_robin"][key] for key, amount in bills["nominate"].items()}
    rows = [[f"`{speaker}`", own["calls"], f"{own['prompt_characters']:,}"] for speaker, own in bills.items()]
    verdicts = targets(
        at_most("Calls, `nominate` against round robin", ratio["calls"], 1.1),
        at_most("Prompt characters, the same", ratio["prompt_characters"], 1.25),
    )
    return f"{table(['', 'Calls', 'Prompt characters'], rows)}\n\n{verdicts}"
