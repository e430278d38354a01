"""A served team, driven by the official MCP client, in the current protocol and the one before it."""

import asyncio
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

from folkmoot import Agent, Budget, Chat, Human
from tests.server.serving import pair
from tests.server.shop import as_
from tests.support.programs import wait_until

both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])


@asynccontextmanager
async def connected(shop, mode="auto", name="nobody", **options):
    async with httpx2.AsyncClient(headers=as_(name), trust_env=False, timeout=120) as http:
        transport = streamable_http_client(f"{shop.client.url}mcp", http_client=http)
        async with Client(transport, mode=mode, **options) as client:
            yield client


def user_who(action, asked=None, **content):
    async def fill_in(_, form):
        if asked is not None:
            asked.append(form.message)
        return ElicitResult(action=action, content=content or None)

    return fill_in


@both_eras
async def test_a_team_is_a_tool_that_reports_progress_and_remembers_across_a_restart(shop, mode):
    shop.open(pair(turns=2))
    lines = []

    async def hear(progress, total, message):
        lines.append(message)

    async with connected(shop, mode) as client:
        tools = (await client.list_tools()).tools
        chatted = await client.call_tool("chat", {"task": "Go."}, progress_callback=hear)
        first = await client.call_tool("echo", {"task": "One."})
    shop.restart()
    async with connected(shop, mode) as client:
        conversation_id = first.structured_content["conversation_id"]
        second = await client.call_tool("echo", {"task": "Two.", "conversation_id": conversation_id})

    assert [tool.name for tool in tools] == ["echo", "desk", "chat"]
    assert (tools[0].description, tools[0].input_schema["required"]) == ("Repeats.", ["task"])
    assert (chatted.content[0].text, "bob is speaking." in " ".join(lines)) == ("Reply 2.", True)
    assert second.content[0].text == "Heard: One. | Two."


@both_eras
@pytest.mark.parametrize(
    ("action", "content", "paid", "status"),
    [
        ("accept", {"approve": True}, [(None, 80)], "done"),
        ("accept", {"approve": False}, [], "done"),
        ("decline", {}, [], "done"),
        ("cancel", {}, [], "waiting"),
    ],
)
async def test_an_approval_is_an_elicitation(shop, mode, action, content, paid, status):
    shop.open()
    asked = []

    async with connected(shop, mode, elicitation_callback=user_who(action, asked, **content)) as client:
        result = await client.call_tool("desk", {"task": "A refund, please."})

    assert (len(asked), "refund(" in asked[0]) == (1, True)
    assert (shop.refunds, result.structured_content["status"], result.is_error) == (paid, status, False)


async def test_an_elicitation_is_answered_after_a_restart(shop):
    shop.open()
    async with connected(shop, elicitation_callback=user_who("cancel")) as client:
        paused = await client.session.call_tool("desk", {"task": "A refund."}, allow_input_required=True)
    shop.restart()
    responses = dict.fromkeys(paused.input_requests, ElicitResult(action="accept", content={"approve": True}))

    async with connected(shop, elicitation_callback=user_who("cancel")) as client:
        for _ in range(2):
            result = await client.call_tool(
                "desk", {"task": "A refund."}, input_responses=responses, request_state=paused.request_state
            )

    assert (result.content[0].text, shop.refunds) == ("Result: Paid 80.", [(None, 80)])


async def test_with_no_elicitation_a_model_can_pass_on_a_person_s_message_but_never_approve(shop):
    shop.open(Chat([Agent("ann", shop.model), Human("you")], max_turns=3))

    async with connected(shop) as client:

        async def paused_then(tool, task, answer):
            paused = await client.call_tool(tool, {"task": task})
            return await client.call_tool(tool, {"task": answer, "run_id": paused.structured_content["run_id"]})

        assert "To Oslo." in (await paused_then("chat", "Plan a trip.", "To Oslo.")).content[0].text
        assert (await paused_then("desk", "A refund.", "yes")).structured_content["status"] == "waiting"
    assert shop.refunds == []


@both_eras
async def test_a_customer_is_never_asked_to_approve_their_own_refund(shop, mode):
    shop.open_to_callers()
    asked = []

    async with connected(shop, mode, "alice", elicitation_callback=user_who("accept", asked, approve=True)) as client:
        paused = await client.call_tool("desk", {"task": "A refund."})
        run_id = paused.structured_content["run_id"]
        assert ("waits for review" in paused.content[0].text, asked) == (True, [])
        question = shop.client.get(f"api/runs/{run_id}", headers=as_("alice")).json()["pending"][0]
        yes = {question["id"]: ElicitResult(action="accept", content={"approve": True})}
        unasked = await client.call_tool("desk", {"task": "A refund."}, input_responses=yes, request_state=run_id)
        assert (unasked.is_error, shop.refunds) == (True, [])

        shop.approve()
        result = await client.call_tool("desk", {"task": "Any news?", "run_id": run_id})

    assert (result.content[0].text, shop.refunds) == ("Result: Paid 80.", [("alice", 80)])


def test_a_session_of_the_older_protocol_serves_only_the_caller_who_opened_it(shop):
    client = shop.open_to_callers()
    accept = {"Accept": "application/json, text/event-stream"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "editor", "version": "1"}}
    opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    opened = client.post("mcp", json=opening, headers=accept | as_("alice"))
    session = accept | {"Mcp-Session-Id": opened.headers["mcp-session-id"]}
    ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}

    statuses = [client.post("mcp", json=ping, headers=session | as_(name)).status_code for name in ("bob", "alice")]

    assert statuses == [404, 200]


@both_eras
async def test_cancelling_the_call_cancels_the_run(shop, mode):
    shop.open()
    shop.model.held = True

    async with connected(shop, mode) as client:
        working = asyncio.Event()

        async def hear(*_):
            working.set()

        calling = asyncio.create_task(client.call_tool("echo", {"task": "Go."}, progress_callback=hear))
        await working.wait()
        calling.cancel()
        await asyncio.to_thread(wait_until, lambda: shop.statuses() == ["cancelled"])


async def test_each_failure_is_an_error_that_says_why(shop):
    shop.open(budget=Budget(requests=0))
    async with connected(shop) as client:
        with pytest.raises(MCPError, match='Did you mean "echo"'):
            await client.call_tool("eco", {"task": "Go."})
        malformed = await client.call_tool("echo", {"task": 5})
        spent = await client.call_tool("echo", {"task": "Go."})
    shop.model.held = True
    shop.open(max_runs=1).start(team="echo")
    async with connected(shop) as client:
        full = await client.call_tool("echo", {"task": "Go."})

    assert [(one.is_error, one.structured_content["status"]) for one in (malformed, spent, full)] == [
        (True, "invalid"),
        (True, "budget"),
        (True, "full"),
    ]


NOISY = """
from folkmoot import Agent, tool
from folkmoot.testing import ScriptedModel, call

print("A team that prints as it loads.")

@tool(needs_approval=True)
def refund() -> str:
    print("And as it works.")
    return "Paid."

desk = Agent("desk", ScriptedModel([call("refund"), lambda request: request.items[-1].text]), tools=[refund])
"""


@both_eras
async def test_serve_speaks_over_stdio_whatever_the_team_prints(store, tmp_path, mode, caplog):
    (tmp_path / "noisy.py").write_text(NOISY)
    arguments = ["-m", "folkmoot", "serve", f"{tmp_path}/noisy.py:desk", "--stdio", "--store", store]
    server = StdioServerParameters(command=sys.executable, args=arguments)

    async with Client(server, mode=mode, elicitation_callback=user_who("accept", approve=True)) as client:
        result = await client.call_tool("desk", {"task": "A refund."})

    assert (result.content[0].text, caplog.text) == ("Paid.", "")
