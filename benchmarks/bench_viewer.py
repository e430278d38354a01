"""The viewer as a store grows.

Each page is timed in a Chromium tab that is already open, from navigation until it has drawn its last row, on SQLite.
The runs are this month's, of three teams, four agents and two models. They are spread over 1,000 customers, each with
a label and a keyed budget. One run in 40 waits for an approval, and the latest tenth are one batch. The conversations
are of real runs, on a scripted model.
"""

import asyncio
import itertools
import shutil
import sys
from contextlib import ExitStack
from functools import partial

from playwright.sync_api import sync_playwright

from benchmarks.bench_server import opened, served
from benchmarks.harness import ROOT, alternate, scratch
from benchmarks.probes import desk
from benchmarks.report import at_most, table, targets

RUNS, MESSAGES = (1000, 100_000), (200, 2000)
TEAM = f"{ROOT}/benchmarks/probes/desk.py:desk"

# A page's address, what shows that it is drawn, and the request that it waits for.
PAGES = {
    "The list": ("runs", "#run-list li:nth-child(50)", "viewer/runs"),
    "The waiting list": ("waiting", ".card ~ .card", "viewer/waiting?"),
    "The spend page": ("spend", "[data-table=batches] tbody tr", "viewer/spend"),
}
THREAD = (".exchange:nth-child(20) .bubble", "viewer/conversation?")


def opening_times(repeats):
    """By page and size."""
    chromium = shutil.which("chromium") or sys.exit("This needs chromium: apt-get install chromium")
    with ExitStack() as stack:
        pages = {}
        for runs in RUNS:
            store = stack.enter_context(scratch())
            desk.write_runs(store, runs)
            url = stack.enter_context(served(store, TEAM))
            pages |= {(name, runs): (f"{url}#/{address}", *signs) for name, (address, *signs) in PAGES.items()}
        for messages in MESSAGES:
            store = stack.enter_context(scratch())
            asyncio.run(desk.write_conversation(store, messages))
            url = stack.enter_context(served(store, TEAM))
            pages["A conversation", messages] = (f"{url}#/conversations/{messages}", *THREAD)
        playwright = stack.enter_context(sync_playwright())
        tab = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()
        trials = {
            key: partial(opened, tab, itertools.repeat(address), *signs)
            for key, (address, *signs) in sorted(pages.items())
        }
        alternate(trials, 1)  # so that no trial pays for the server's first imports
        return alternate(trials, repeats)


def run(repeats):
    times = opening_times(repeats)
    sizes = dict.fromkeys(PAGES, (RUNS, "runs")) | {"A conversation": (MESSAGES, "messages")}
    rows, verdicts = [], []
    for name, ((small, large), unit) in sizes.items():
        for size in (small, large):
            own = times[name, size]
            rows.append([f"{name}, with {size:,} {unit}", f"{own['page']:,.0f}", f"{own['server']:,.0f}"])
        ratio = times[name, large]["page"] / times[name, small]["page"]
        verdicts.append(at_most(f"{name}, with {large:,} {unit} against {small:,}", ratio, 2))
    return f"{table(['Opening', 'Until drawn, ms', 'Of which the request, ms'], rows)}\n\n{targets(*verdicts)}"
