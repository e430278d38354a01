"""Conversations held through the OpenAI SDK, alone or under `folkmoot exec`."""

import asyncio
import json
import sys
import time

from openai import AsyncOpenAI, OpenAI

from benchmarks.teams import KEY, MODEL, NAMES, instructions


async def converse(post, turns, topic):
    messages = [{"role": "system", "content": instructions(NAMES[0])}]
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Say more of {topic}, part {turn}."})
        reply = await post("/chat/completions", cast_to=object, body={"model": MODEL, "messages": messages})
        messages.append(reply["choices"][0]["message"])


async def main(url, mode, conversations, turns):
    client = (AsyncOpenAI if mode == "async" else OpenAI)(base_url=url, api_key=KEY)

    async def blocking_post(*args, **kwargs):
        return client.post(*args, **kwargs)

    post = client.post if mode == "async" else blocking_post
    await converse(post, 3, "warming up")  # so that no lazy import is timed
    started = time.process_time()
    for number in range(conversations):
        await converse(post, turns, f"topic {number}")
    print(json.dumps({"ms": (time.process_time() - started) * 1000 / conversations / turns}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3], *map(int, sys.argv[3:])))
