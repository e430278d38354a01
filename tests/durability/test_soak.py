"""Streamed chats under everything at once: rejections, cut streams, cancels and kills."""

import json
import random
import subprocess
import sys
from collections import Counter

import folkmoot
from tests.support import server as scripted
from tests.support.programs import running, wait_until
from tests.support.server import Failure

CHATS, TURNS, KILLS = 8, 25, 3

PROGRAM = """
import asyncio, json, random, sys
import psutil
from folkmoot import Agent, Budget, BudgetExceeded, Chat, ModelError

chats, turns = int(sys.argv[1]), int(sys.argv[2])
rng = random.Random(sys.argv[3])
chat = Chat([Agent(name, "openai:gpt-6-luna") for name in ("a", "b")], max_turns=turns)

async def follow(number):
    budget = Budget(requests=20, tokens=30_000) if number % 2 else Budget(tokens=2_000_000)
    async for _ in chat.stream(f"Chat {number}", store="runs.db", run_id=str(number), budget=budget):
        pass

async def see_through(number):
    while True:
        try:
            return await asyncio.wait_for(follow(number), rng.uniform(0.05, 3))
        except (TimeoutError, ModelError):
            pass
        except BudgetExceeded:
            return

async def main():
    await asyncio.gather(*map(see_through, range(chats)))
    await asyncio.sleep(0.1)  # for the generators that were cut off to close
    return len(asyncio.all_tasks()) - 1

tasks = asyncio.run(main())
print(json.dumps({"tasks": tasks, "sockets": len(psutil.Process().net_connections())}))
"""


def test_faults_lose_no_message_pass_no_limit_and_leak_nothing(scripted_server, tmp_path, monkeypatch):
    rng, requests, tokens = random.Random(0), Counter(), Counter()

    def reply(body):
        chat = body["messages"][1]["content"].split()[2]
        requests[chat] += 1
        if rng.random() < 0.15:
            return Failure(rng.choice([429, 500]), headers={"retry-after-ms": 5})
        heard = body["messages"][-1]["content"].split()[-1] if len(body["messages"]) > 2 or "a: " in str(body) else "0"
        text = f"Counting on to {int(heard) + 1}"
        tokens[chat] += scripted._completion(body, text, 0)["usage"]["total_tokens"]
        return text

    def send_or_cut(handler, status, text, headers, send=scripted._Handler.send):
        if status != 200 or rng.random() > 0.05:
            return send(handler, status, text, headers)
        send(handler, status, text[: len(text) // 2], {**headers, "Content-Length": len(text)})
        raise ConnectionAbortedError

    monkeypatch.setattr(scripted._Handler, "send", send_or_cut)
    monkeypatch.chdir(tmp_path)
    server = scripted_server(reply)
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", PROGRAM, str(CHATS), str(TURNS)]
    for kill in range(1, KILLS + 1):
        with running([*command, kill]):
            wait_until(lambda kill=kill: len(server.requests) >= 40 * kill, "some progress")

    last = subprocess.run([*command, "0"], capture_output=True, text=True, timeout=400)

    assert (json.loads(last.stdout), last.stderr) == ({"tasks": 0, "sockets": 0}, "")
    for number in range(CHATS):
        result, chat = folkmoot.load(str(number), store="runs.db"), str(number)
        said = [message.text for message in result.messages[1:]]
        assert said == [f"Counting on to {count}" for count in range(1, len(said) + 1)]
        assert requests[chat] <= result.usage.requests and tokens[chat] <= result.usage.tokens
        if number % 2:
            assert result.stop.reason == "budget" and result.usage.requests <= 20 and result.usage.tokens <= 30_000
        else:
            assert (result.stop.reason, len(said)) == ("max_turns", TURNS)
