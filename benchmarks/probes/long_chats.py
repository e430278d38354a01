"""Measurements of folkmoot alone: long chats, and ways to pick the speaker."""

import time
import tracemalloc
from contextlib import suppress

from benchmarks.teams import TASK
from benchmarks.teams.with_folkmoot import members
from folkmoot import Budget, BudgetExceeded, Chat


async def all_but_the_last_turn(url, store, turns):
    agents = members(url)
    await Chat(agents, max_turns=4).run(TASK, store=f"{store}.warm")
    tracemalloc.start()
    with suppress(BudgetExceeded):
        await Chat(agents, max_turns=turns).run(TASK, store=store, run_id="chat", budget=Budget(requests=turns - 1))
    return {"allocated_mb": tracemalloc.get_traced_memory()[1] / 1e6}


async def resume(url, store, turns):
    agents = members(url)
    await Chat(agents, max_turns=4).run(TASK, store=f"{store}.warm")
    chat = Chat(agents, max_turns=turns)
    started = time.perf_counter()
    result = await chat.run(TASK, store=store, run_id="chat", budget=Budget(requests=turns))
    elapsed = time.perf_counter() - started
    if (len(result.messages) - 1, result.usage.requests) != (turns, turns):
        raise RuntimeError(f"The resumed chat is not {turns} turns at one call each.")
    return {"ms": elapsed * 1000}


async def with_speaker(url, speaker, turns):
    result = await Chat(members(url), speaker=speaker, max_turns=turns).run(TASK)
    return {"turns": len(result.messages) - 1}
