"""A served team, driven by the official A2A client."""

import uuid
from contextlib import asynccontextmanager

import httpx2
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_data_part
from a2a.types import TaskState
from a2a.utils import errors
from fastapi import FastAPI

from folkmoot import Budget, step
from folkmoot.server import create_app
from tests.server.serving import TOKEN, hosted
from tests.server.shop import as_


@asynccontextmanager
async def connected(shop, team, name="nobody", **config):
    async with httpx2.AsyncClient(headers=as_(name), trust_env=False, timeout=120) as http:
        yield await create_client(f"{shop.client.url}a2a/{team}", ClientConfig(httpx_client=http, **config))


def request(part, **fields):
    parts = [types.Part(text=part) if isinstance(part, str) else part]
    fields.setdefault("message_id", uuid.uuid4().hex)
    return types.SendMessageRequest(message=types.Message(role=types.Role.ROLE_USER, parts=parts, **fields))


async def send(shop, team, part, name="nobody", polling=False, **fields):
    async with connected(shop, team, name, streaming=False, polling=polling) as client:
        (response,) = [response async for response in client.send_message(request(part, **fields))]
        return response.task


def answer_of(task):
    assert task.status.state == TaskState.TASK_STATE_COMPLETED
    return get_artifact_text(task.artifacts[0])


async def test_an_answer_streams_as_it_is_written(shop):
    shop.open()
    shop.model.held = True
    events = []

    async with connected(shop, "echo") as client:
        async for event in client.send_message(request("Hello.")):
            events.append(event)
            shop.model.held = shop.model.held and not event.HasField("artifact_update")

    pieces = [event.artifact_update for event in events if event.HasField("artifact_update")]
    assert events[0].task.status.state == TaskState.TASK_STATE_WORKING
    assert get_artifact_text(pieces[0].artifact) == "Heard:"
    assert "".join(get_artifact_text(piece.artifact) for piece in pieces) == "Heard: Hello."
    assert [piece.append for piece in pieces] == [False] + [True] * (len(pieces) - 1)
    assert (pieces[-1].last_chunk, events[-1].status_update.status.state) == (True, TaskState.TASK_STATE_COMPLETED)


async def test_a_context_is_one_conversation_through_an_edited_approval_and_a_restart(shop):
    shop.open()
    paused = await send(shop, "desk", "A refund.")
    assert paused.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    assert "refund(" in get_message_text(paused.status.message)
    shop.restart()

    paid = await send(shop, "desk", new_data_part({"approve": {"amount": 50}}), task_id=paused.id)
    later = await send(shop, "desk", "Thanks.", context_id=paused.context_id)

    assert (paid.id, "Paid 50." in answer_of(paid), shop.refunds) == (paused.id, True, [(None, 50)])
    assert answer_of(later).startswith("Heard: A refund. |")
    async with connected(shop, "desk") as client:
        first = await client.list_tasks(types.ListTasksRequest(context_id=paused.context_id, page_size=1))
        second = await client.list_tasks(types.ListTasksRequest(page_size=1, page_token=first.next_page_token))
    assert ([task.id for task in (*first.tasks, *second.tasks)], second.next_page_token) == ([later.id, paid.id], "")


async def test_a_message_that_is_sent_again_is_not_paid_for_or_acted_on_twice(shop):
    shop.open()

    for _ in range(2):
        paused = await send(shop, "desk", "One refund and another refund.", message_id="ask")
        await send(shop, "desk", "yes", task_id=paused.id, message_id="approve")

    assert (shop.refunds, len(shop.model.requests), shop.statuses()) == ([(None, 80)], 1, ["waiting"])


async def test_a_task_outlives_its_client_and_its_server_and_can_be_followed_again(shop):
    shop.open()
    shop.model.held = True
    task = await send(shop, "echo", "Hello.", polling=True)
    shop.restart()

    async with connected(shop, "echo") as client:
        async for event in client.subscribe(types.SubscribeToTaskRequest(id=task.id)):
            shop.model.held = False
            last = event
        assert last.status_update.status.state == TaskState.TASK_STATE_COMPLETED
        assert answer_of(await client.get_task(types.GetTaskRequest(id=task.id))) == "Heard: Hello."


async def test_a_working_or_a_paused_task_is_cancelled_for_good(shop):
    shop.open()
    paused = await send(shop, "desk", "A refund.")
    shop.model.held = True
    working = await send(shop, "desk", "Hello.", polling=True)

    async with connected(shop, "desk") as client:
        for task in (paused, working):
            cancelled = await client.cancel_task(types.CancelTaskRequest(id=task.id))
            assert cancelled.status.state == TaskState.TASK_STATE_CANCELED
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=paused.id))
    with pytest.raises(errors.UnsupportedOperationError):
        await send(shop, "desk", "yes", task_id=paused.id)
    assert shop.refunds == []


async def test_a_customer_cannot_approve_their_own_refund(shop):
    shop.open_to_callers()
    paused = await send(shop, "desk", "A refund.", "alice")

    for part in ("yes", new_data_part({"approve": {}})):
        still = await send(shop, "desk", part, "alice", task_id=paused.id)
        assert ("waits for review" in get_message_text(still.status.message), shop.refunds) == (True, [])
    shop.approve()
    shop.client.get(f"api/runs/{paused.id}/events", headers=as_("alice"))

    async with connected(shop, "desk", "alice") as client:
        assert answer_of(await client.get_task(types.GetTaskRequest(id=paused.id))) == "Result: Paid 80."


async def test_typed_output_is_data(shop):
    @step
    def shout(text: str) -> dict[str, str]:
        return {"loud": text.upper()}

    shop.open(shout)

    assert get_data_parts((await send(shop, "shout", "one")).artifacts[0].parts) == [{"loud": "ONE"}]


def test_a_client_of_version_0_3_is_served_too(shop):
    message = {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "Hello."}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}

    task = shop.open().post("a2a/echo", json=body).json()["result"]

    assert (task["status"]["state"], task["artifacts"][0]["parts"][0]["text"]) == ("completed", "Heard: Hello.")


def test_the_card_names_the_address_and_the_token_of_a_mounted_app(shop):
    site = FastAPI()
    site.mount("/teams", create_app({"my echo": shop.teams[0]}, store=shop.store, token=TOKEN))

    with hosted(site, "/teams") as client:
        card = client.get("a2a/my echo/.well-known/agent-card.json", headers=as_(TOKEN)).json()

    assert card["supportedInterfaces"][0]["url"] == f"{client.url}a2a/my%20echo"
    assert card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"]["scheme"] == "Bearer"


async def test_each_failure_is_the_protocol_s_own_error(shop):
    client = shop.open(budget=Budget(requests=0))

    assert client.post("a2a/echo", content=b"{").json()["error"]["code"] == -32700
    unknown = client.post("a2a/eco", json={})
    assert (unknown.status_code, 'Did you mean "echo"' in unknown.json()["error"]["message"]) == (404, True)
    with pytest.raises(errors.TaskNotFoundError):
        await send(shop, "echo", "yes", task_id="no-such-task")
    with pytest.raises(errors.InvalidParamsError):
        await send(shop, "echo", " ")
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await send(shop, "echo", types.Part(url="https://example.com/a.png"))
    spent = await send(shop, "echo", "Go.")
    assert (spent.status.state, spent.status.message.metadata["code"]) == (TaskState.TASK_STATE_FAILED, "budget")
    shop.model.held = True
    shop.open(max_runs=1).start(team="echo")
    with pytest.raises(errors.InternalError, match="limit of 1 runs"):
        await send(shop, "echo", "Go.")
