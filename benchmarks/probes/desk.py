"""Stores for the viewer to open: one of many runs, and one of long conversations."""

import json
import sqlite3
import time
from contextlib import closing, suppress
from datetime import UTC, datetime

from benchmarks.probes.stores import AGENTS, keep_up
from folkmoot import Agent, InputNeeded, tool
from folkmoot.store.accounts import Periods
from folkmoot.store.sql import SPAN
from folkmoot.testing import ScriptedModel, call

CUSTOMERS = 1000
WAITING_EVERY = 40
BATCH_SHARE = 0.1

_RUN = (
    "INSERT INTO runs (key, id, name, task, status, created, updated, requests, tokens, usd, owner, fencing_token, "
    "expires, cancel, labels, batch_id) VALUES (?, ?, ?, ?, ?, ?, ?, 4, 1300, 0.0004, ?, 1, 0, 0, ?, ?)"
)
_LINE = "INSERT INTO spend VALUES (?, ?, ?, ?, 1, 200, 125, 0, 0, 0, 0.0001, 0, 0)"
_COPY_OF_FIRST_JOURNAL = "INSERT INTO entries SELECT id + ?, kind, step, at, data FROM entries WHERE id < ?"
_ACCOUNT = (
    "INSERT INTO accounts (key, period, requests, tool_calls, tokens, usd, limits) VALUES (?, ?, 4, 0, 1300, ?, ?)"
)


@tool(needs_approval=True)
def refund(amount: int) -> str:
    """Pay money back."""
    return "Paid."


def _reply(request):
    return call("refund", amount=20) if "refund" in request.items[-1].text else "Here is **an answer**. " * 10


desk = Agent("desk", ScriptedModel(_reply, price=(1, 2), context_window=10**7), tools=[refund])


def write_runs(store, runs):
    """This month's, spread evenly. Each that waits has a copy of a real journal, and the others have none."""
    with suppress(InputNeeded):
        desk.run_sync("A refund, please.", store=store)
    now = time.time()
    month_began = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0).timestamp()
    with closing(sqlite3.connect(store)) as db, db:
        [(owner,)] = db.execute("SELECT owner FROM runs")
        for key in range(2, runs + 1):
            at, customer = month_began + (now - month_began) * key / runs, str(key % CUSTOMERS)
            status = "done" if key % WAITING_EVERY else "waiting"
            batch = "backlog" if key > runs * (1 - BATCH_SHARE) else None
            labels = json.dumps({"customer": customer})
            db.execute(
                _RUN, (key, f"run-{key}", f"team-{key % 3}", f"Item {key}.", status, at, at, owner, labels, batch)
            )
            db.execute("INSERT INTO labels (run, name, value) VALUES (?, 'customer', ?)", (key, customer))
            db.executemany(_LINE, [(key, int(at // 3600), agent, f"model-{key % 2}") for agent in AGENTS])
            if status == "waiting":
                db.execute(_COPY_OF_FIRST_JOURNAL, ((key - 1) * SPAN, 2 * SPAN))
        month, limits = Periods.at(now).month, json.dumps({"usd": 1})
        db.executemany(_ACCOUNT, [(f"customer-{one}", month, one / CUSTOMERS, limits) for one in range(CUSTOMERS)])
    keep_up(store)


async def write_conversation(store, messages):
    """Its id is its length."""
    for number in range(messages // 2):
        await desk.run(f"Question {number}?", store=store, conversation_id=str(messages))
