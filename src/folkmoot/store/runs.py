"""What the store knows of a run without reading its journal, and how to pick runs by it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from folkmoot.store.search import patterns
from folkmoot.store.sql import marks, storable


@dataclass(frozen=True, slots=True, kw_only=True)
class Tags:
    """What a run is filed under, and its keyed `budgets`. `caller` is the id of the server's `Caller` who owns it."""

    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    budgets: tuple[dict[str, Any], ...] = field(default=(), hash=False)
    conversation_id: str | None = None
    caller: str | None = None
    batch_id: str | None = None
    forked_from: str | None = None

    def as_row(self) -> tuple[str | None, ...]:
        """The values of `TAG_COLUMNS`."""
        labels = _as_json(dict(self.labels)) if self.labels else None
        budgets = _as_json(self.budgets) if self.budgets else None
        return labels, budgets, self.conversation_id, self.caller, self.batch_id, self.forked_from


@dataclass(frozen=True, slots=True)
class RunInfo:
    """A run's line in a listing. `status` is its stop reason, or `running`, or `ready` for a fork not yet run.

    `owner`, `fence` and `expires` are its lease, and `cancel` is set once someone has asked it to stop.
    """

    key: int
    id: str
    name: str
    task: str
    status: str
    created: float
    updated: float
    requests: int
    tokens: int
    usd: float | None
    owner: str
    fence: int
    expires: float
    cancel: int
    tags: Tags = Tags()

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> RunInfo:
        """Read the values of `COLUMNS`."""
        *own, labels, budgets, conversation_id, caller, batch_id, forked_from = row
        tags = Tags(
            labels=json.loads(labels) if labels else {},
            budgets=tuple(json.loads(budgets)) if budgets else (),
            conversation_id=conversation_id,
            caller=caller,
            batch_id=batch_id,
            forked_from=forked_from,
        )
        return cls(*own, tags=tags)  # type: ignore[misc]


TAG_COLUMNS = ", ".join(tag.name for tag in fields(Tags))
COLUMNS = (
    "key, id, name, task, status, created, updated, requests, tokens, usd, owner, fencing_token, expires, cancel, "
    + TAG_COLUMNS
)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFilter:
    """The runs that meet all of these. `statuses` are as stored, where a run that crashed is still `running`.

    `model`, `agent`, `spent_from` and `spent_until` are about one line of a run's bill, and so go by the hour.
    """

    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    statuses: Sequence[str] = ()
    started_since: float | None = None
    run_id: str | None = None
    conversation_id: str | None = None
    caller: str | None = None
    batch_id: str | None = None
    search: str = ""  # each of its words is somewhere in the id, name, status or task
    name: str | None = None
    in_no_batch: bool = False
    budget_key: str | None = None
    model: str | None = None
    agent: str | None = None
    spent_from: float | None = None
    spent_until: float | None = None

    @property
    def reads_bills(self) -> bool:
        """Whether it needs the table `spend`, which format 1 lacks."""
        return bool(self._of_a_bill())

    def _of_a_bill(self) -> dict[str, Any]:
        tests = {
            "bill.model = ?": self.model,
            "bill.agent = ?": self.agent,
            "bill.hour >= ?": self.spent_from and int(self.spent_from // 3600),
            "bill.hour < ?": self.spent_until and int(self.spent_until // 3600),
        }
        return {test: value for test, value in tests.items() if value is not None}

    def as_sql(self) -> tuple[str, list[Any]]:
        """A condition on the table `runs`, and its parameters."""
        tests: list[str] = []
        params: list[Any] = []

        def require(test: str, *values: Any) -> None:
            tests.append(test)
            params.extend(values)

        if self.run_id is not None:
            require("runs.id = ?", self.run_id)
        for column in ("conversation_id", "caller", "batch_id", "name"):
            value = getattr(self, column)
            if value is not None:
                require(f"runs.{column} = ?", value)
        if self.in_no_batch:
            require("runs.batch_id IS NULL")
        if self.budget_key is not None:  # unlike LIKE, this minds letter case in both databases
            require("replace(runs.budgets, ?, '') <> runs.budgets", f'"key": {_as_json(self.budget_key)}')
        if of_a_bill := self._of_a_bill():
            line = " AND ".join(of_a_bill)
            require(f"EXISTS (SELECT 1 FROM spend bill WHERE bill.run = runs.key AND {line})", *of_a_bill.values())
        if self.statuses:
            require(f"runs.status IN ({marks(self.statuses)})", *map(storable, self.statuses))
        if self.started_since is not None:
            require("runs.created >= ?", self.started_since)
        for name, value in self.labels.items():
            require("runs.key IN (SELECT run FROM labels WHERE labels.name = ? AND labels.value = ?)", name, value)
        for like in patterns(self.search):
            in_words = "EXISTS (SELECT 1 FROM words WHERE words.run = runs.key AND folded LIKE ? ESCAPE '!')"
            require(f"(runs.status LIKE ? ESCAPE '!' OR {in_words})", like, like)
        return " AND ".join(tests) or "1 = 1", params


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
