"""The actors whose state, conversations and mail are kept in `stores/`. Like `scenarios.py`, it only grows."""

from contextlib import suppress
from dataclasses import dataclass, field

from temporalio.client import Client

from folkmoot import Actor, ActorId, Budget, InputNeeded, Runtime, handler
from folkmoot.testing import call

ALICE, BOB = ActorId("tally", "alice"), ActorId("tally", "bob")
ASSISTANT, DESK = ActorId("assistant", "alice"), ActorId("desk", "alice")


@dataclass
class Add:
    amount: int


@dataclass
class Amounts:
    seen: list[int] = field(default_factory=list)


class Tally(Actor[Amounts]):
    @handler
    async def add(self, message: Add) -> list[int]:
        self.state.seen.append(message.amount)
        return self.state.seen


async def register(runtime, world):
    """Return the assistant, whose model shows what it has been asked."""

    async def weigh(item: str) -> str:
        """Weigh something."""
        return await world.do(f"weigh {item}")

    replies = "Hello, Alice.", call("weigh", item="tea"), "It is light.", "Noted.", "Goodbye."
    assistant = world.agent("assistant", *replies, tools=[weigh])
    await runtime.register("tally", Tally)
    await runtime.register("assistant", assistant)
    await runtime.register("desk", world.booker("desk", "Booked for you."))
    await runtime.register("team", world.booker("team", "Booked by the team."))
    await runtime.register("poet", world.agent("poet", "A poem."))
    return assistant


async def leave_work_behind(world, address, store):
    """Some messages are handled and two pause. Then the worker stops, and more mail arrives."""
    async with Runtime(address, store=store) as runtime:
        await register(runtime, world)
        await runtime.subscribe("sales", "tally")
        await runtime.send(Add(1), ALICE, message_id="first")
        await runtime.send(Add(2), ALICE)
        await runtime.send("I am Alice.", ASSISTANT)
        await runtime.send("Weigh my tea.", ASSISTANT)
        with suppress(InputNeeded):
            await runtime.send("A room, please.", DESK, message_id="room")
        with suppress(InputNeeded):
            await runtime.result(await runtime.submit("team", "A room, please.", run_id="paused-job"))
    async with Runtime(address, store=store) as runtime:
        for amount in (3, 4, 5):
            await runtime.post(Add(amount), ALICE, message_id=f"waiting-{amount}")
        await runtime.publish(Add(6), "sales", key="bob")
        await runtime.post("It is green tea.", ASSISTANT, budget=Budget(requests=1))
        await runtime.submit("poet", "Write.", run_id="waiting-job")


async def open_mailboxes(address):
    """What format 1 keeps in Temporal: for each actor, a workflow that has been signalled with its messages' ids."""
    client, mailboxes = await Client.connect(address), []
    async for workflow in client.list_workflows("WorkflowType = 'folkmoot.mailbox' AND ExecutionStatus = 'Running'"):
        events = (await client.get_workflow_handle(workflow.id).fetch_history()).events
        arguments = events[0].workflow_execution_started_event_attributes.input.payloads
        signals = [one for event in events for one in event.workflow_execution_signaled_event_attributes.input.payloads]
        mailboxes.append(
            {
                "id": workflow.id,
                "task_queue": workflow.task_queue,
                "arguments": await client.data_converter.decode(arguments),
                "posted": await client.data_converter.decode(signals),
            }
        )
    return sorted(mailboxes, key=lambda one: one["id"])


async def restore_mailboxes(address, mailboxes):
    """Make the calls that the senders made. The id of a message that has been handled does no harm."""
    client = await Client.connect(address)
    for mailbox in mailboxes:
        for message_id in mailbox["posted"]:
            await client.start_workflow(
                "folkmoot.mailbox",
                args=mailbox["arguments"],
                id=mailbox["id"],
                task_queue=mailbox["task_queue"],
                start_signal="post",
                start_signal_args=[message_id],
            )
