"""Whatever is put in any field of a protocol's request, the reply is the protocol's own, and never a server's error."""

import copy
import json

import pytest

ODD = [None, True, -1, 1e308, "", " ", "@x:y", "a\x00b", "\ud800", "x" * 600, [], [None], {}, {"approve": {"": 1}}]
MCP_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
}
HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "A2A-Version": "1.0",
    "MCP-Protocol-Version": "2026-07-28",
    "Mcp-Method": "tools/call",
    "Mcp-Name": "desk",
}
QUESTION = "1.1.approval"


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


REQUESTS = {
    "v1/chat/completions": [
        {"model": "desk", "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}
    ],
    "ag-ui/desk": [
        {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi"}]},
        {
            "threadId": "c",
            "runId": "r",
            "messages": [],
            "resume": [
                {
                    "interruptId": f"{QUESTION}@waiting",
                    "status": "resolved",
                    "payload": {"approved": True, "editedArgs": {"amount": "lots"}},
                }
            ],
        },
    ],
    "a2a/desk": [
        rpc(
            "SendMessage", message={"messageId": "m", "contextId": "t", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
        ),
        rpc("GetTask", id="waiting", historyLength=1),
        rpc("ListTasks", contextId="c", pageSize=1, pageToken=""),
    ],
    "mcp": [
        rpc("tools/call", name="desk", arguments={"task": "Hi", "conversation_id": "t", "run_id": ""}, _meta=MCP_META),
        rpc(
            "tools/call",
            name="desk",
            requestState="waiting",
            inputResponses={QUESTION: {"action": "accept", "content": {"approve": "yes, but"}}},
            _meta=MCP_META,
        ),
    ],
}


def with_each_field_odd(body):
    def paths(value, path=()):
        yield path
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        for key in keys:
            if key not in ("_meta", "jsonrpc", "method"):  # the SDKs' own
                yield from paths(value[key], (*path, key))

    for path in paths([body]):
        for odd in ODD if path else ():
            place = holder = copy.deepcopy([body])
            for key in path[:-1]:
                place = place[key]
            place[path[-1]] = odd
            yield holder[0]


@pytest.mark.parametrize("path", REQUESTS)
def test_no_value_in_any_field_is_a_server_error(shop, path):
    client = shop.open()
    waiting = client.wait_for(client.start("A refund.", team="desk", run_id="waiting", conversation_id="c"), "waiting")
    assert waiting["pending"][0]["id"] == QUESTION

    for body in (odd for request in REQUESTS[path] for odd in with_each_field_odd(request)):
        response = client.post(path, content=json.dumps(body), headers=HEADERS)

        assert response.status_code < 500, body
        assert not any(sign in response.text for sign in ("-32603", "Traceback", '"failed"')), (body, response.text)
