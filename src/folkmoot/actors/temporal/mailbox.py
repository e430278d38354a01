"""An actor's mailbox as format 1 had it: a workflow that holds envelopes' ids, and hands them over one at a time.

None is started now. Those that are open after an upgrade have the order of their mail, so workers still run them.
Temporal replays each from its history, so what it does must not change.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

DELIVER = "folkmoot.deliver"
_IDLE = timedelta(seconds=60)
_LETTERS_PER_HISTORY = 200  # a new worker replays the history before it can take over, so keep it short
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5))


@workflow.defn(name="folkmoot.mailbox")
class Mailbox:
    @workflow.init
    def __init__(self, task_queue: str, waiting: list[str]) -> None:
        self.waiting = deque(waiting)

    @workflow.signal
    def post(self, id: str) -> None:
        self.waiting.append(id)

    @workflow.run
    async def run(self, task_queue: str, waiting: list[str]) -> None:
        for _ in range(_LETTERS_PER_HISTORY):
            if not self.waiting:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: bool(self.waiting), timeout=_IDLE)
                if not self.waiting:
                    return
            await workflow.execute_activity(
                DELIVER,
                self.waiting[0],
                task_queue=task_queue,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=5),
                retry_policy=_RETRY,
            )
            self.waiting.popleft()
        workflow.continue_as_new(args=[task_queue, list(self.waiting)])
