"""Measures `stop.stalled()` on chats that a real model held, and rewrites its table in docs/real-models.md.

stalls.jsonl keeps the chats, so this needs no model. To add one, give it a line with only "task" and "members". The
next run has the model hold it; then read it, and say in "loops" whether it went round in circles.
"""

import argparse
import asyncio
import sys
from pathlib import Path

from pydantic import BaseModel

from benchmarks.real import GRANITE, PAGE, PATIENCE, publish
from folkmoot import Agent, Chat, Model, stop
from folkmoot.testing import ScriptedModel

CHATS = Path(__file__).with_suffix(".jsonl")
TURNS = 8
CONDITIONS = {"`stop.stalled()`": stop.stalled(), "`stop.stalled(reworded=True)`": stop.stalled(reworded=True)}


class Sample(BaseModel):
    task: str
    members: dict[str, str]  # each one's instructions
    turns: list[str] = []  # in the members' order, round after round
    loops: bool | None = None
    is_held_out: bool = True  # the condition was not tuned on it


def read(path):
    return [Sample.model_validate_json(line) for line in path.read_text("utf-8").splitlines()]


async def hold_missing(samples, path, model, concurrency):
    slots = asyncio.Semaphore(concurrency)

    async def hold(sample):
        members = [
            Agent(name, model, instructions=f"{instructions} Use one short sentence.")
            for name, instructions in sample.members.items()
        ]
        async with slots:
            result = await Chat(members, max_turns=TURNS).run(sample.task)
        sample.turns = [message.text for message in result.messages[1:]]
        path.write_text("".join(f"{one.model_dump_json()}\n" for one in samples), "utf-8")

    await asyncio.gather(*(hold(sample) for sample in samples if not sample.turns))


def is_stopped(sample, condition):
    """Whether the condition ends the chat, when its members say again what they said."""
    members = [
        Agent(name, ScriptedModel(sample.turns[place :: len(sample.members)]))
        for place, name in enumerate(sample.members)
    ]
    result = Chat(members, until=condition, max_turns=len(sample.turns)).run_sync(sample.task)
    return result.stop.reason == "stalled"


def stopped(samples, condition, *, loops):
    """How many of the loops, or of the sound chats, the condition ends, and how many there are."""
    verdicts = [is_stopped(sample, condition) for sample in samples if sample.loops is loops]
    return sum(verdicts), len(verdicts)


def table(samples):
    lines = ["| Condition | Chats | Loops that it ended | Sound chats that it ended |", "| --- | --- | ---: | ---: |"]
    for title, condition in CONDITIONS.items():
        for name, is_held_out in [("Tuning", False), ("Held out", True)]:
            chats = [sample for sample in samples if sample.is_held_out == is_held_out]
            cells = ["{} of {}".format(*stopped(chats, condition, loops=loops)) for loops in (True, False)]
            lines.append(f"| {title} | {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stalls", description=__doc__.partition("\n")[0])
    parser.add_argument("--chats", type=Path, default=CHATS)
    parser.add_argument("--concurrency", type=int, default=1, help="chats to hold at once")
    parser.add_argument("--page", type=Path, default=PAGE, help="the page that gets the table")
    options = parser.parse_args(arguments)
    if options.concurrency < 1:
        parser.error("--concurrency must be at least 1")
    samples = read(options.chats)
    if not all(sample.turns for sample in samples):
        model = Model(GRANITE, temperature=0.8, max_output_tokens=80, timeout=PATIENCE)
        asyncio.run(hold_missing(samples, options.chats, model, options.concurrency))
    if unread := [sample.task for sample in samples if sample.loops is None]:
        sys.exit(f'Read these chats in {options.chats}, and set "loops" to true or false:\n' + "\n".join(unread))
    figures = table(samples)
    publish(options.page, "stalls", GRANITE, figures)
    print(figures)


if __name__ == "__main__":
    main()
