"""The scripted model that every contender talks to. It also keeps the bill, so no framework marks its own work.

A token is four characters. It is built for throughput, whereas the tests' server is built for scripts.
"""

import asyncio
import json
import random
import re
import string
import sys

from aiohttp import web

from benchmarks.teams import MODEL, NAMES

SNAPSHOT = f"{MODEL}-2024-07-18"  # as OpenAI answers; AgentChat warns on every call otherwise


async def serve(latency=0.0, hang_on=None):
    """Answer each call after `latency` seconds, but never call number `hang_on`."""
    totals = {"calls": 0, "tokens": 0, "prompt_characters": 0}
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(5000)]

    async def complete(request):
        body = await request.json()
        totals["calls"] += 1
        number = totals["calls"]
        message = _answer(body, number, " ".join(chance.choices(words, k=170))[:499] + ".")
        written = message["content"] or json.dumps(message["tool_calls"])
        finish = "stop" if message["content"] else "tool_calls"
        cap = body.get("max_completion_tokens") or body.get("max_tokens")
        if cap and len(written) > 4 * cap:
            written, finish = written[: 4 * cap], "length"
            message = {"role": "assistant", "content": written}
        prompt = sum(len(_text(one)) for one in body["messages"])
        usage = {"prompt_tokens": prompt // 4 + 1, "completion_tokens": -(-len(written) // 4)}
        usage["total_tokens"] = sum(usage.values())
        totals["tokens"] += usage["total_tokens"]
        totals["prompt_characters"] += prompt

        await asyncio.sleep(3600 if number == hang_on else latency)
        choice = {"index": 0, "message": message, "finish_reason": finish}
        envelope = {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 1, "model": SNAPSHOT}
        if body.get("stream"):
            return await _stream(request, envelope, written, finish, usage)
        return web.json_response({**envelope, "choices": [choice], "usage": usage})

    async def report(request):
        return web.json_response(totals)

    app = web.Application(client_max_size=2**26)
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/totals", report)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", file=sys.__stdout__, flush=True)
    await asyncio.Event().wait()


async def _stream(request, envelope, text, finish, usage):
    """Prose, a token to a chunk."""
    deltas = [{"role": "assistant"}, *({"content": text[start : start + 4]} for start in range(0, len(text), 4))]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunks = [*({"choices": [choice]} for choice in choices), {"choices": [], "usage": usage}]
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for chunk in chunks:
        await response.write(f"data: {json.dumps(envelope | chunk | {'object': 'chat.completion.chunk'})}\n\n".encode())
    await response.write_eof(b"data: [DONE]\n\n")
    return response


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _answer(body, number, prose):
    """What an obliging model would say: tool calls if it has tools, a name if asked for one, and otherwise prose."""
    first, last = body["messages"][0], body["messages"][-1]
    if body.get("tools") and last["role"] != "tool":
        calls = [
            {"id": f"call_{number}_{index}", "type": "function", "function": _call(body["tools"][0]["function"], index)}
            for index in range(4)
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls}
    own = re.match(r"You are the (\w+)", _text(first))
    if schema := body.get("response_format", {}).get("json_schema"):
        fields = schema["schema"]["properties"].items()
        text = json.dumps({name: field["enum"][number // 2 % len(field["enum"])] for name, field in fields})
    elif not own:  # only a speaker selector has no role
        text = NAMES[number // 2 % len(NAMES)]
    elif "NEXT:" in _text(first) or "NEXT:" in _text(last):
        text = f"{prose}\nNEXT: {NAMES[(NAMES.index(own[1]) + 1) % len(NAMES)]}"
    else:
        text = prose
    return {"role": "assistant", "content": text}


def _call(tool, index):
    arguments = dict.fromkeys(tool["parameters"].get("required", ()), f"Look into part {index}.")
    return {"name": tool["name"], "arguments": json.dumps(arguments)}
