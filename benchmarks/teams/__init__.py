"""The same team in each framework.

Each `with_<contender>.py` has `team(url, store=None)`, which returns `async chat(turns, name)`. That holds a chat and
returns how many turns were taken. With `store`, a path, a framework that can persist does so there, and a chat
of the same name carries on from what it finds.

Where a framework streams, `streamed(url, store=None)` returns `async chat(turns)`, which yields each piece of text.

Where a framework has a spending limit, `selected(url, tokens)` and `delegated(url, **limit)` run into it.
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
