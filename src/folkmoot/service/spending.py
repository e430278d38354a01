"""Where one caller's money went in a month, and how their keyed budgets and batches stand."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from folkmoot.budget import Budgets, keyed
from folkmoot.run.accounts import end_of_period
from folkmoot.run.batches import BUDGET_KEY
from folkmoot.run.labels import check_label_name
from folkmoot.service.callers import Access
from folkmoot.store import RunFilter, Store, accounts, batches, bills
from folkmoot.store.accounts import Amounts, Periods, Standing
from folkmoot.store.batches import Progress
from folkmoot.store.bills import Bill
from folkmoot.store.totals import EPOCH

GROUPINGS = ("day", "team", "model", "agent")


@dataclass(frozen=True, slots=True)
class KeyedUse:
    """A keyed budget in its present period. `share` is how much is used of the limit that is nearest."""

    standing: Standing
    resets_at: datetime | None
    share: float


class Spending:
    """Staff see all that the store holds. Anyone else sees their own runs' bills, and the budgets in `own_budget`."""

    def __init__(self, store: Store, access: Access, own_budget: Budgets) -> None:
        self._store, self._access, self._own_budget = store, access, own_budget
        self._where = RunFilter(caller=access.only_caller)

    async def in_month(self, month: date) -> dict[str, dict[str, Bill]]:
        """For each of `GROUPINGS`, what each of its groups used in the month that begins on that day."""
        tables: dict[str, dict[str, Bill]] = {name: defaultdict(Bill) for name in GROUPINGS}
        groups = await bills.bills(self._store, GROUPINGS, self._where, *_bounds(month))
        for (day, *others), bill in groups.items():
            for name, group in zip(GROUPINGS, [str(EPOCH + timedelta(days=day)), *others], strict=True):
                tables[name][group] = tables[name][group].plus(bill)
        return tables

    async def by_label(self, month: date, name: str) -> dict[str, Bill]:
        """The same for each value of a label. The runs that lack it are under ""."""
        check_label_name(name)
        groups = await bills.bills(self._store, [bills.Label(name)], self._where, *_bounds(month))
        return {value or "": bill for (value,), bill in groups.items()}

    async def label_names(self) -> list[str]:
        """Those that the caller's runs have."""
        return await bills.label_names(self._store, self._access.only_caller)

    async def budgets(self) -> list[KeyedUse]:
        """The fullest first."""
        if not await self._store.is_migrated():
            return []
        now = Periods.at(datetime.now(UTC).timestamp())
        if self._access.is_staff:
            found = [one for one in await accounts.in_use(self._store, now) if not one.key.startswith(BUDGET_KEY)]
        else:
            found = []
            for budget in keyed(self._own_budget):
                key, period = str(budget.key), now.of(budget.per)
                used, _ = await accounts.balance(self._store, key, period)
                found.append(Standing(key, budget.per, period, budget.limits(), used))
        return sorted((_use_of(one) for one in found if one.limits), key=lambda use: (-use.share, use.standing.key))

    async def batches(self, limit: int) -> list[tuple[Progress, Amounts]]:
        """The latest, each with what all of its attempts have used."""
        if not (self._access.is_staff and await self._store.is_migrated()):  # no caller has a batch
            return []
        found = [
            await batches.progress(self._store, one) for one in await batches.latest_batches(self._store, limit=limit)
        ]
        return [(one, (await accounts.balance(self._store, BUDGET_KEY + one.id, ""))[0]) for one in found if one]


def _use_of(standing: Standing) -> KeyedUse:
    shares = (getattr(standing.used, name) / most if most else 1.0 for name, most in standing.limits.items())
    return KeyedUse(standing, end_of_period(standing.per), max(shares))


def _bounds(month: date) -> tuple[float, float]:
    start = datetime(month.year, month.month, 1, tzinfo=UTC)
    return start.timestamp(), (start + timedelta(days=31)).replace(day=1).timestamp()
