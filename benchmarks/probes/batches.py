"""One batch, under a budget that it doesn't reach."""

import time

from benchmarks.teams.with_folkmoot import members
from folkmoot import Budget


async def one_batch(url, store, items):
    agent = members(url)[0]
    await agent.run("Warm up.", store=store)
    tasks, done = {number: f"Sort ticket {number}." for number in range(items)}, 0
    started = time.process_time()
    async for _, result in agent.map(tasks, batch_id="b", store=store, budget=Budget(requests=items)):
        done += result.stop.reason == "done"
    if done != items:
        raise RuntimeError(f"Only {done} of {items} items finished.")
    return {"seconds": time.process_time() - started}
