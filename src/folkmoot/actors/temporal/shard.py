"""The workflow that finds a shard an owner, and another whenever that one falls silent.

Temporal replays it from its history, so a change to what it does breaks shards that are open during an upgrade, unless
the change is behind `workflow.patched`.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

OWN = "folkmoot.own"
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=1))


@dataclass
class Offer:
    """A worker that has a shard of the type already may pass this one on, up to `refusals` more times."""

    type: str
    shard: str
    refusals: int


@workflow.defn(name="folkmoot.shard")
class ShardWorkflow:
    """Its one long activity is the ownership. That returns True when the shard has ended, and False to refuse it."""

    @workflow.run
    async def run(self, offer: Offer) -> None:
        while not await workflow.execute_activity(
            OWN,
            offer,
            result_type=bool,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=5),
            retry_policy=_RETRY,
        ):
            offer.refusals -= 1
