"""The batches in which a process writes to the store."""

import asyncio

import pytest

from folkmoot import StoreError
from folkmoot.actors.batching import MOST_BYTES, Batcher


class Work:
    def __init__(self):
        self.batches, self.began, self.go = [], asyncio.Event(), asyncio.Event()

    async def __call__(self, items):
        self.began.set()
        await self.go.wait()
        self.batches.append("".join(items))
        return [item.upper() for item in items]


async def test_a_batch_keeps_the_order_and_ends_at_a_repeated_key_or_a_large_item():
    batcher = Batcher(work := Work())
    work.go.set()

    results = await asyncio.gather(*(batcher.do(item, item, MOST_BYTES if item == "x" else 1) for item in "abacxd"))

    assert (work.batches, "".join(results)) == (["ab", "ac", "x", "d"], "ABACXD")


async def test_once_a_cancelled_caller_has_ended_its_item_has_been_done_or_never_will_be():
    batcher = Batcher(work := Work())
    begun = asyncio.create_task(batcher.do("a", "a"))
    await work.began.wait()
    queued, kept = (asyncio.create_task(batcher.do(item, item)) for item in "bc")
    await asyncio.sleep(0)

    begun.cancel()
    queued.cancel()
    await asyncio.wait([queued])
    assert not begun.done()
    work.go.set()

    assert await kept == "C"
    assert (begun.cancelled(), work.batches) == (True, ["a", "c"])


async def test_closing_fails_those_who_wait():
    batcher = Batcher(work := Work())
    callers = [asyncio.create_task(batcher.do("a", "a")) for _ in range(2)]
    await work.began.wait()

    await batcher.close()

    for caller in callers:
        with pytest.raises(StoreError, match="was closed"):
            await caller
