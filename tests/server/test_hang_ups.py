"""A client that hangs up leaves nothing behind, and its run is cancelled only where that is the protocol's way."""

import asyncio

import pytest

from folkmoot import step
from tests.server.test_protocol_input import HEADERS, MCP_META, rpc
from tests.support.programs import wait_until


def requests(text):
    said = {"role": "user", "content": text}
    return {
        "v1/chat/completions": {"model": "desk", "messages": [said], "stream": True},
        "ag-ui/desk": {"threadId": text, "runId": text, "messages": [{"id": "m", **said}]},
        "mcp": rpc("tools/call", name="desk", arguments={"task": text}, _meta=MCP_META | {"progressToken": 1}),
        "a2a/desk": rpc(
            "SendStreamingMessage", message={"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]}
        ),
    }


@pytest.mark.parametrize("path", requests(""))
def test_a_client_that_hangs_up_leaves_no_task_behind(shop, path):
    loops = []

    async def where_am_i(task: str) -> None:
        loops.append(asyncio.get_running_loop())

    client = shop.open(step(where_am_i))
    client.wait_for(client.start(team="where_am_i"), "done")
    client.post(path, json=requests("First.")[path], headers=HEADERS)
    wait_until(lambda: not shop.app.state.service.runner.active)
    before = asyncio.all_tasks(loops[0])
    shop.model.held = True

    for number in range(3):
        with client.stream("POST", path, json=requests(f"Go {number}.")[path], headers=HEADERS) as response:
            next(response.iter_lines())

    status = "running" if path.startswith("a2a") else "cancelled"
    wait_until(lambda: shop.statuses()[:3] == [status] * 3)
    shop.model.held = False
    wait_until(lambda: asyncio.all_tasks(loops[0]) <= before, "the requests' tasks to end", seconds=30)
