"""Crashes a run at every journal append, resumes it, and checks that it ends as an unbroken run does.

A scenario is `async def scenario(world, **options)`. It builds its agents afresh on `world.model(...)`, has its tools
report each effect with `world.did(...)`, and returns `await something.run(task, **options)`.
"""

import uuid
from collections import Counter, defaultdict
from contextlib import contextmanager

from folkmoot import InputNeeded, StoreError, Usage
from folkmoot.events import CallEnded, CallStarted, Recorded, RunEnded, ToolEnded, ToolStarted
from folkmoot.run.manage import read_run
from folkmoot.run.scope import current
from folkmoot.store import open_store
from folkmoot.testing import ScriptedModel


class World:
    """What outlives a crash: the requests that a provider has seen, and the effects that tools have had."""

    def __init__(self):
        self.requests = 0
        self.effects = Counter()
        self.places = defaultdict(set)  # the steps in which each effect happened
        self.doubts = []

    def model(self, answer, **settings):
        """`answer` must depend on the request alone, as the model is built again after each crash."""

        def counted(request):
            self.requests += 1
            return answer(request) if callable(answer) else answer

        return ScriptedModel(counted, **settings)

    def did(self, effect):
        self.effects[effect] += 1
        self.places[effect].add(current.get().step)


@contextmanager
def dying(store, appends, *, at_once):
    """Let `appends` more appends through, and then no write at all, as if the process had been killed.

    With `at_once` the last one is stored but never returns. Otherwise the run goes on as far as it can unrecorded.
    """
    append, transact, seen = store.append, store.transact, []

    async def dying_append(*args):
        await append(*args)
        seen.append(args)
        if at_once and len(seen) == appends:
            raise StoreError("killed")

    async def dying_transact(*statements, write=True):
        if len(seen) >= appends and write:
            raise StoreError("killed")
        return await transact(*statements, write=write)

    store.append, store.transact = dying_append, dying_transact
    try:
        yield seen
    finally:
        del store.append, store.transact


async def finish(scenario, world, store, run_id, answer):
    """Run to the end, answering each pause. A tool in doubt is retried."""
    answers = {}
    for _ in range(50):
        try:
            return await scenario(world, store=store, run_id=run_id, answers=answers)
        except InputNeeded as pause:
            assert pause.result.pending
            world.doubts += [question.id for question in pause.result.pending if question.kind == "in_doubt"]
            answers = {one.id: "retry" if one.kind == "in_doubt" else answer(one) for one in pause.result.pending}
    raise AssertionError("The run never stopped asking.")


async def crash_after_every_append(scenario, store=None, *, answer=lambda question: "yes", unsafe_tools=()):
    """Return the unbroken result. `unsafe_tools` names those that must pause the run if they were cut off."""
    async with open_store(store) as opened:
        calm = World()
        with dying(opened, float("inf"), at_once=False) as appends:
            expected = await finish(scenario, calm, opened, uuid.uuid4().hex, answer)
        assert len(appends) > 2
        for count in range(1, len(appends) + 1):
            for at_once in (True, False):
                await _crash_and_resume(scenario, opened, count, at_once, answer, unsafe_tools, expected, calm)
        return expected


async def _crash_and_resume(scenario, store, count, at_once, answer, unsafe_tools, expected, calm):
    world, run_id, where = World(), uuid.uuid4().hex, f"after append {count}, {at_once=}"
    with dying(store, count, at_once=at_once):
        try:
            await finish(scenario, world, store, run_id, answer)
        except StoreError as error:
            assert str(error) == "killed", where
    log = await read_run(store, run_id)
    await store.update(log.info, "running", Usage(), 0)  # the dead owner's lease
    calls = {event.step for event in log.events if isinstance(event, CallStarted)}
    lost_calls = [step for step in calls if not log.find(CallEnded, step)]
    tools = {event.step: event for event in log.events if isinstance(event, ToolStarted)}
    cut_off = [one for step, one in tools.items() if not (end := log.find(ToolEnded, step)) or end.seq < one.seq]

    result = await finish(scenario, world, store, run_id, answer)

    assert (result.messages, result.output, result.stop) == (expected.messages, expected.output, expected.stop), where
    assert calm.requests <= world.requests <= calm.requests + len(lost_calls), where
    assert world.requests <= result.usage.requests == expected.usage.requests + len(lost_calls), where
    assert result.usage.tool_calls == expected.usage.tool_calls, where
    assert set(world.effects) == set(calm.effects), where
    for effect, again in (world.effects - calm.effects).items():
        assert again <= sum(not _has_result(log, step) for step in world.places[effect]), f"{effect} {where}"
    in_doubt = [one.step for one in cut_off if one.name in unsafe_tools]
    assert sorted(step.rpartition(".")[0] for step in world.doubts) == sorted(in_doubt), where


def _has_result(log, step):
    tool, run = log.find(ToolEnded, step), log.find(RunEnded, step)
    return bool(log.find(Recorded, step) or (tool and tool.outcome != "unwound") or (run and run.reason == "done"))
