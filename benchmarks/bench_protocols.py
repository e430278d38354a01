"""The protocols.

200 clients at once each stream one message from `folkmoot serve` on SQLite, through one way in. The team is a lone
agent, where a request's own cost weighs most, or a chat of 5 turns. A scripted model in the server writes each reply
in 10 pieces. Each client's answer is its own, and counts as whole only if it is exact. The CPU is the server's, from
after a first request that loads the protocol. Through our own API a client starts a run in a new conversation, as the
protocols do, and follows its events.
"""

import asyncio
import json
import subprocess
import sys
from functools import partial

import aiohttp
import psutil

from benchmarks.harness import ROOT, alternate, scratch
from benchmarks.probes.protocols import CHAT_TURNS, CLIENTS, WARM_UP, answer_to
from benchmarks.report import at_least, at_most, table, targets

MAX_REPEATS = 3
TURNS = {"agent": 1, "chat": CHAT_TURNS}


async def events(request):
    async with request as response:
        response.raise_for_status()
        if response.content_type == "application/json":
            return [await response.json()]
        return [json.loads(line[6:]) async for line in response.content if line.startswith(b"data: {")]


def rpc(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


async def through_our_api(http, team, task):
    (run,) = await events(http.post("api/runs", json={"task": task, "conversation_id": task}))
    heard = await events(http.get(f"api/runs/{run['id']}/events"))
    return [event["text"] for event in heard if event["kind"] == "said"][-1]


async def through_openai(http, team, task):
    body = {"model": team, "messages": [{"role": "user", "content": task}], "stream": True}
    chunks = await events(http.post("v1/chat/completions", json=body))
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)


async def through_mcp(http, team, task):
    version, ours = "2026-07-28", "io.modelcontextprotocol"
    meta = {f"{ours}/protocolVersion": version, f"{ours}/clientCapabilities": {}, "progressToken": 1}
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": "tools/call", "Mcp-Name": team}
    headers["Accept"] = "application/json, text/event-stream"
    body = rpc("tools/call", {"name": team, "arguments": {"task": task}, "_meta": meta})
    return (await events(http.post("mcp", json=body, headers=headers)))[-1]["result"]["content"][0]["text"]


async def through_ag_ui(http, team, task):
    body = {"threadId": task, "runId": task, "messages": [{"id": "1", "role": "user", "content": task}]}
    pieces = [event for event in await events(http.post(f"ag-ui/{team}", json=body)) if "delta" in event]
    return "".join(piece["delta"] for piece in pieces if piece["messageId"] == pieces[-1]["messageId"])


async def through_a2a(http, team, task):
    body = rpc("SendStreamingMessage", {"message": {"messageId": task, "role": "ROLE_USER", "parts": [{"text": task}]}})
    heard = await events(http.post(f"a2a/{team}", json=body, headers={"A2A-Version": "1.0"}))
    updates = [event["result"]["artifactUpdate"] for event in heard if "artifactUpdate" in event["result"]]
    return "".join(update["artifact"]["parts"][0]["text"] for update in updates)


WAYS = {
    "Our API": through_our_api,
    "OpenAI": through_openai,
    "MCP": through_mcp,
    "AG-UI": through_ag_ui,
    "A2A": through_a2a,
}


async def crowd(url, server, way, team):
    tasks = [f"Item {number}." for number in range(CLIENTS)]
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as http:
        await way(http, team, WARM_UP)
        before = sum(server.cpu_times()[:2])
        answers = await asyncio.gather(*(way(http, team, task) for task in tasks))
        seconds = sum(server.cpu_times()[:2]) - before
    whole = sum(answer == answer_to(task) for task, answer in zip(tasks, answers, strict=True))
    return whole, 1000 * seconds / CLIENTS / TURNS[team]


def trial(way, team, wholes):
    with scratch() as store:
        served = f"{ROOT}/benchmarks/probes/protocols.py:{team}"
        command = [sys.executable, "-m", "folkmoot", "serve", served, "--store", store, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = process.stdout.readline().split()[-1]
                whole, ms = asyncio.run(crowd(url, psutil.Process(process.pid), way, team))
            finally:
                process.kill()
    wholes.append(whole)
    return {"ms": ms}


def run(repeats):
    wholes = []
    trials = {(name, team): partial(trial, way, team, wholes) for team in TURNS for name, way in WAYS.items()}
    ms = {key: figures["ms"] for key, figures in alternate(trials, repeats).items()}
    ratios = {(name, team): ms[name, team] / ms["Our API", team] for name, team in ms}
    rows = [[name, *(f"{ms[name, team]:.1f} ({ratios[name, team]:.2f}×)" for team in TURNS)] for name in WAYS]
    dearest = max(ratio for (name, _), ratio in ratios.items() if name != "Our API")
    return "\n\n".join(
        [
            table(["CPU for a turn, ms", "A lone agent", f"A chat of {CHAT_TURNS} turns"], rows),
            targets(
                at_least("Clients with their whole answer, in the worst trial", min(wholes), CLIENTS, unit=""),
                at_most("The dearest protocol's turn, against our API's", dearest, 1.5),
            ),
        ]
    )
