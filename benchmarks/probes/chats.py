"""The same measurements for every contender's team. A short chat comes first, so that no lazy import is timed."""

import asyncio
import resource
import time

from benchmarks.teams import load


async def warmed_up(contender, url, store):
    chat = load(contender).team(url, store)

    async def hold(turns, name):
        if (taken := await chat(turns, name)) != turns:
            raise RuntimeError(f"{contender} took {taken} turns of {turns}.")

    await hold(4, "warm-up")
    return hold


async def cpu_per_turn(contender, url, store):
    hold = await warmed_up(contender, url, store)
    figures = {}
    for turns, chats in ((20, 5), (200, 1)):
        started = time.process_time()
        for number in range(chats):
            await hold(turns, f"{turns}-{number}")
        figures[f"ms_at_{turns}"] = (time.process_time() - started) * 1000 / (turns * chats)
    return figures


async def cpu_per_streamed_turn(contender, url, store, turns, characters):
    chat = load(contender).streamed(url, store)

    async def hold(turns):
        if (received := len("".join([text async for text in chat(turns)]))) != turns * characters:
            raise RuntimeError(f"{contender} streamed {received} characters of {turns * characters}.")

    await hold(4)
    started = time.process_time()
    await hold(turns)
    return {"ms": (time.process_time() - started) * 1000 / turns}


async def crowd(contender, url, store, chats, turns):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    hold = await warmed_up(contender, url, store)
    started, cpu_before = time.perf_counter(), time.process_time()
    await asyncio.gather(*(hold(turns, f"chat-{number}") for number in range(chats)))
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_before
    return {"turns_per_second": chats * turns / seconds, "cpu_ms": cpu_seconds * 1000 / (chats * turns)}


async def one_chat(contender, url, store, turns):
    return {"turns": await load(contender).team(url, store)(turns, "chat")}


async def into_limit(contender, scenario, url, limit):
    await getattr(load(contender), scenario)(url, **limit)
    return {}
