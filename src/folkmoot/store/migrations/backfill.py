"""What format 2 keeps beside a run's journal, worked out from a journal of format 1.

It reads the entries itself, and only the fields that it needs, so that it stays right however the events change.
"""

from __future__ import annotations

import json
from typing import Any

from folkmoot.events import CallEnded, CallStarted, Forked, ToolStarted
from folkmoot.store.search import INSERT_WORDS, words
from folkmoot.store.sql import SPAN, Script, Sql
from folkmoot.store.tally import SAVE_LINE, Tally
from folkmoot.usage import Tokens

_RUNS_AT_ONCE = 100
_ENTRIES_AT_ONCE = 500
_SHARED_FROM = 48


class _Blob(str):
    """The hash of a text that is stored apart."""

    __slots__ = ()


class OldJournal:
    """The bill, the whole task and the parent of a run of format 1. If it `is_damaged`, as far as they can be read."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.task = ""
        self.forked_from: str | None = None
        self.is_damaged = False
        self._texts: list[str] = []

    def read(self, key: int) -> Script[None]:
        """Go through the entries of the run with this key, a page at a time."""
        after, end = key * SPAN, (key + 1) * SPAN
        while True:
            page = yield Sql(
                "SELECT id, kind, step, at, data FROM entries WHERE id > ? AND id < ? ORDER BY id LIMIT ?",
                [(after, end, _ENTRIES_AT_ONCE)],
            )
            try:
                for _, kind, step, at, data in page:
                    self._take(kind, step, at, self._unpack(json.loads(data)))
            except (ValueError, LookupError, TypeError, AttributeError):
                self.is_damaged = True
            if self.is_damaged or len(page) < _ENTRIES_AT_ONCE:
                break
            after = page[-1][0]
        if isinstance(self.task, _Blob):
            found = yield Sql("SELECT data FROM blobs WHERE run = ? AND hash = ?", [(key, str(self.task))])
            self.task = found[0][0] if found else ""  # still as JSON
            try:
                self.task = json.loads(self.task)
            except ValueError:
                self.is_damaged = True

    def _take(self, kind: str, step: str, at: float, data: dict[str, Any]) -> None:
        if kind == "call":
            worst = {"input": data["input"], "cap": data["cap"], "usd": data.get("usd")}
            self.tally.add(CallStarted(step, data["agent"], data["model"], "", **worst, at=at))
        elif kind == "reply":
            self.tally.add(CallEnded(step, Tokens(*data["tokens"]), data.get("usd"), data.get("estimated", False)))
        elif kind == "tool":
            self.tally.add(ToolStarted(step, data["agent"], "", "", data.get("attempt", 1), at=at))
        elif kind == "forked":
            self.forked_from = data["run_id"]
            self.tally.add(Forked(step, data["run_id"], data["turn"]))
        elif kind == "run" and not step:
            task = data.get("input", {}).get("task")
            if isinstance(task, dict) and isinstance(task.get("text"), str):
                self.task = task["text"]

    def _unpack(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._unpack(item) for item in value]
        if isinstance(value, dict):
            return {key: self._unpack(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if value.startswith("$#"):
            value = _Blob(value[2:])
        elif value.startswith("$$"):
            value = value[1:]
        elif value.startswith("$"):
            number, _, length = value[1:].partition(":")
            return self._texts[int(number)][: int(length)] if length else self._texts[int(number)]
        if len(value) >= _SHARED_FROM:
            self._texts.append(value)
        return value


def backfill() -> Script[list[str]]:
    """Fill in every run's spend, words and parent. Return what was done, in sentences."""
    after = runs = damaged = 0
    while page := (
        yield Sql("SELECT key, id, name, task FROM runs WHERE key > ? ORDER BY key LIMIT ?", [(after, _RUNS_AT_ONCE)])
    ):
        lines: list[tuple[Any, ...]] = []
        texts, parents = [], []
        for key, run_id, name, start_of_task in page:
            journal = OldJournal()
            yield from journal.read(key)
            lines += [(key, *line) for line in journal.tally.lines.values()]
            texts.append((key, " ".join(words(run_id, name, journal.task or start_of_task))))
            if journal.forked_from:
                parents.append((journal.forked_from, key))
            damaged += journal.is_damaged
        yield Sql(SAVE_LINE, lines)
        yield Sql(INSERT_WORDS, texts)
        yield Sql("UPDATE runs SET forked_from = ? WHERE key = ?", parents)
        after, runs = page[-1][0], runs + len(page)
    done = [f"Filled in the spend, search words and parents of its runs: {runs:,}."]
    if damaged:
        done.append(f"Runs with a damaged entry, whose spend is counted up to that entry: {damaged:,}.")
    return done
