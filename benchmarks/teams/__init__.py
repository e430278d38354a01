"""The same team in each framework.

Each `with_<contender>.py` has `team(url, store=None)`, which returns `async chat(turns)`. That holds one chat of that
many turns and returns how many were taken. With `store`, a path, it persists there and carries on from what it finds.
"""

import importlib

MODEL = "gpt-4o-mini"
KEY = "scripted"
TASK = "Brief me on heat pumps."
NAMES = ("researcher", "analyst", "writer", "critic")


def instructions(name):
    return f"You are the {name} in a team that writes market briefs. Add your part, and keep it short."


def load(contender):
    return importlib.import_module(f"benchmarks.teams.with_{contender}")
