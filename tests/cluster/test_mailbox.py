"""Mailboxes that are open during an upgrade are replayed by the new code, so it must agree with old histories.

To add a history, run `python -m tests.cluster.test_mailbox NAME`. Keep the old ones.
"""

import asyncio
import json
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from temporalio import activity, workflow
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from folkmoot.actors.temporal import mailbox
from folkmoot.actors.temporal.mailbox import DELIVER, Mailbox
from tests.support.temporal import start_temporal

HISTORIES = Path(__file__).with_name("histories")


def replay(path, definition=Mailbox):
    replayer = Replayer(workflows=[definition], workflow_runner=UnsandboxedWorkflowRunner(), build_id="test")
    return replayer.replay_workflow(WorkflowHistory.from_json("mailbox", path.read_text()))


async def drive(address, queue, ids):
    """Post the first id, then the rest at once, and wait for the mailbox to close. Its first delivery fails."""
    client, delivered, first = await Client.connect(address, identity="test"), [], asyncio.Event()

    @activity.defn(name=DELIVER)
    async def deliver(id: str) -> None:
        if id == ids[0] and activity.info().attempt == 1:
            raise OSError("The worker was lost.")
        delivered.append(id)
        first.set()

    runner = UnsandboxedWorkflowRunner()
    async with Worker(
        client, task_queue=queue, workflows=[Mailbox], activities=[deliver], workflow_runner=runner, build_id="test"
    ):
        opened = []
        for id in ids:
            options = {"id": queue, "task_queue": queue, "start_signal": "post", "start_signal_args": [id]}
            opened.append(await client.start_workflow(Mailbox.run, args=[queue, []], **options))
            await first.wait()
        await client.get_workflow_handle(queue).result()
    return delivered, await client.get_workflow_handle(queue, run_id=opened[0].result_run_id).fetch_history()


@pytest.mark.parametrize("path", sorted(HISTORIES.glob("*.json")), ids=lambda path: path.stem)
async def test_the_mailbox_replays_a_recorded_history(path):
    assert (await replay(path)).replay_failure is None


@workflow.defn(name="folkmoot.mailbox")
class Changed:
    @workflow.run
    async def run(self, task_queue: str, waiting: list[str]) -> None:
        await workflow.sleep(1)


async def test_a_changed_mailbox_fails_that_replay():
    with pytest.raises(workflow.NondeterminismError):
        await replay(HISTORIES / "first.json", Changed)


async def test_order_is_kept_when_the_mailbox_starts_a_new_history(temporal, monkeypatch):
    monkeypatch.setattr(mailbox, "_LETTERS_PER_HISTORY", 3)
    monkeypatch.setattr(mailbox, "_IDLE", timedelta(seconds=1))
    ids = list("abcdefgh")

    delivered, _ = await drive(temporal, "renewed", ids)

    assert delivered == ids


async def record(name):
    server = start_temporal()
    try:
        _, history = await drive(server.address, "recorded", list("abc"))
    finally:
        await server.stop()
    HISTORIES.mkdir(exist_ok=True)
    (HISTORIES / f"{name}.json").write_text(json.dumps(_anonymous(history.to_json_dict()), indent=1) + "\n")


def _anonymous(value):
    """Without the paths and host names of whoever recorded it."""
    if isinstance(value, dict):
        return {key: _anonymous(item) for key, item in value.items() if key not in ("stackTrace", "identity")}
    return list(map(_anonymous, value)) if isinstance(value, list) else value


if __name__ == "__main__":
    asyncio.run(record(sys.argv[1]))
