"""The user's code fails only its own call and can't swallow a cancel, and a cancelled run can resume at once."""

import argparse
import asyncio
import concurrent.futures
import gc
import re
import sys
import threading
import warnings
from contextlib import suppress
from itertools import count
from typing import Annotated

import anyio
import pytest
from pydantic import BaseModel, field_validator

import folkmoot
from folkmoot import END, Agent, Budget, BudgetExceeded, Chat, Graph, Hooks, Model, RunFailed, loops, step, stop, tool
from folkmoot.testing import ScriptedModel, call
from tests.support.postgres import postgres, postgres_url  # noqa: F401


def parse(*ignored) -> str:
    argparse.ArgumentParser().parse_args(["--no-such-flag"])


async def parse_later(*ignored) -> str:
    parse()


async def parse_in_a_task(*ignored) -> str:
    await asyncio.gather(parse_later(), asyncio.sleep(0))


def meet_a_cancel(*ignored) -> str:
    future = concurrent.futures.Future()
    future.cancel()
    future.result()


async def meet_a_cancel_later(*ignored) -> str:
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


FAULTS = {
    **dict.fromkeys([parse, parse_later, parse_in_a_task], "sys.exit(2)"),
    **dict.fromkeys([meet_a_cancel, meet_a_cancel_later], "cancel"),
}


def as_tool(fault):
    async def later() -> str:
        return await fault()

    def now() -> str:
        return fault()

    return tool(later if asyncio.iscoroutinefunction(fault) else now, name="faulty")


def talker(*replies, name="talker", **settings):
    return Agent(name, ScriptedModel(list(replies or ["Hello."] * 3)), **settings)


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_tool_that_exits_or_meets_a_cancel_of_its_own_gives_an_error_result(fault):
    agent = talker([call("faulty"), call("faulty")], "I saw it fail.", tools=[as_tool(fault)])

    results = [event async for event in agent.stream("Go.") if event.kind in ("result", "finished")]

    assert [(event.outcome, FAULTS[fault] in event.text) for event in results[:2]] == [("error", True)] * 2
    assert results[2].result.output == "I saw it fail."


def guard(fault):
    return type("Guard", (Hooks,), {"on_reply": fault})()


def gated_tool(fault):
    return tool(lambda: "Paid.", name="pay", needs_approval=fault)


class Draft(BaseModel):
    text: str = ""


PLACES = {
    "member": lambda fault: Chat([fault], max_turns=1),
    "speaker": lambda fault: Chat([talker(), Agent("other", ScriptedModel([]))], speaker=fault, max_turns=2),
    "condition": lambda fault: Chat([talker()], until=stop.when(fault), max_turns=2),
    "instructions": lambda fault: talker(instructions=fault),
    "hook": lambda fault: talker(hooks=[guard(fault)]),
    "approval": lambda fault: talker([call("pay"), call("pay")], tools=[gated_tool(fault)]),
    "node": lambda fault: Graph(Draft, {"write": fault}, {"write": END}),
    "edge": lambda fault: Graph(Draft, {"write": lambda draft: {}}, {"write": {END: fault, "write": True}}),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("fault", FAULTS)
async def test_anywhere_else_it_fails_the_run_and_nothing_more(place, fault):
    with pytest.raises(RunFailed) as failure:
        await PLACES[place](fault).run({} if place in ("node", "edge") else "Go.")

    assert FAULTS[fault] in f"{failure.value} {failure.value.__cause__}"
    assert failure.value.result.stop.reason == "failed"


async def test_an_exit_in_a_validator_fails_the_run():
    class Plan(BaseModel):
        town: str
        check = field_validator("town")(lambda town: parse())

    with pytest.raises(RunFailed, match=r"sys\.exit\(2\)"):
        await talker({"town": "Bergen"}, output=Plan).run("Go.")


@pytest.mark.parametrize("fault", [parse, meet_a_cancel])
async def test_a_consensus_key_fails_the_run_and_nothing_more(fault):
    with pytest.raises(RunFailed, match=f"(?i){re.escape(FAULTS[fault])}"):
        await Chat([talker(), talker(name="other")], until=stop.consensus(fault), max_turns=2).run("Go.")


@pytest.mark.parametrize("fault", [parse, meet_a_cancel])
async def test_a_graphs_reducer_fails_only_its_own_item_of_a_batch(fault, tmp_path):
    class Notes(BaseModel):
        text: Annotated[str, lambda old, new: fault() if new == "bad!" else new] = ""

    graph = Graph(Notes, {"write": lambda notes: {"text": f"{notes.text}!"}}, {"write": END})
    tasks = {text: Notes(text=text) for text in ("bad", "good")}

    ends = {key: one.stop.reason async for key, one in graph.map(tasks, batch_id="notes", store=tmp_path / "runs.db")}

    assert ends == {"bad": "failed", "good": "done"}


async def test_only_the_tasks_that_the_users_code_starts_are_wrapped_and_a_loops_own_factory_stays():
    async def abandon() -> str:
        asyncio.create_task(asyncio.sleep(0)).cancel()  # which must leave no warning that it was never awaited
        return "Done."

    def own_factory(loop, work, **options):
        return asyncio.Task(work, loop=loop, **options)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        await talker(call("abandon"), "Good.", tools=[abandon]).run("Go.")
        gc.collect()
    task = asyncio.create_task(work := asyncio.sleep(0))
    assert task.get_coro() is work
    await task
    assert not [one for one in caught if "never awaited" in str(one.message)]

    asyncio.get_running_loop().set_task_factory(own_factory)
    await talker(call("abandon"), "Good.", tools=[abandon]).run("Go.")
    assert asyncio.get_running_loop().get_task_factory() is own_factory


async def test_an_exit_while_calls_run_side_by_side_stops_no_event_loop():
    class Order(BaseModel):
        size: int
        check = field_validator("size")(lambda size: parse())

    def place(order: Order) -> str:
        return "Placed."

    with pytest.raises(RunFailed, match=r"sys\.exit\(2\)"):
        await talker([call("place", order={"size": 1}), call("place", order={"size": 2})], tools=[place]).run("Go.")


async def test_a_result_that_exits_as_it_is_made_text_is_an_error_result():
    odd = tool(lambda: type("Odd", (), {"__str__": parse})(), name="odd")
    agent = talker([call("odd"), call("odd")], "I saw it fail.", tools=[odd])

    assert (await agent.run("Go.")).output == "I saw it fail."
    assert [item.is_error for item in agent.model.requests[-1].items[-2:]] == [True, True]


@pytest.mark.parametrize("fault", [parse_later, meet_a_cancel_later])
@pytest.mark.parametrize("speakers", [1, 2])
async def test_a_model_of_the_users_own_fails_the_run_and_nothing_more(fault, speakers):
    model = type("Own", (Model,), {"complete": fault})("own")
    chat = Chat([Agent("a", model), Agent("b", model)], until=stop.consensus() if speakers == 2 else None, max_turns=4)

    with pytest.raises(RunFailed, match=re.escape(FAULTS[fault])):
        await chat.run("Go.")


async def test_work_that_is_cancelled_before_it_can_begin_leaves_no_warning():
    gathering = asyncio.create_task(loops.gather_all([asyncio.sleep(0), asyncio.sleep(0)]))
    asyncio.get_running_loop().call_soon(gathering.cancel)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        await asyncio.wait([gathering])
        assert gathering.cancelled()
        del gathering
        gc.collect()

    assert not [one for one in caught if "never awaited" in str(one.message)]


def test_a_step_that_sync_code_calls_directly_can_still_exit():
    with pytest.raises(SystemExit) as leaving:
        step(lambda: sys.exit(7))()
    assert leaving.value.code == 7


@pytest.mark.parametrize("then", ["returns", "asks", "waits again"])
async def test_no_call_follows_a_cancel_that_a_tool_swallows(then, monkeypatch):
    monkeypatch.setattr("folkmoot.loops.CLEAN_UP_SECONDS", 0.01)
    began, helper = asyncio.Event(), talker()

    async def stubborn() -> str:
        began.set()
        with suppress(BaseException):
            await asyncio.Event().wait()
        if then == "asks":
            await helper.run("Help.")
        elif then == "waits again":
            await asyncio.Event().wait()
        return "Never mind."

    agent = talker(call("stubborn"), "Carrying on.", tools=[stubborn])
    running = asyncio.create_task(agent.run("Go."))
    await began.wait()
    running.cancel()

    with pytest.raises(asyncio.CancelledError):
        await running
    assert (len(agent.model.requests), helper.model.requests) == (1, [])


def test_a_time_limit_does_not_wait_for_a_tools_thread():
    released = threading.Event()

    async def stuck() -> str:
        await asyncio.to_thread(released.wait)

    try:
        with pytest.raises(BudgetExceeded, match="seconds"):
            talker(call("stuck"), tools=[stuck]).run_sync("Go.", budget=Budget(seconds=0.3))
    finally:
        released.set()


@pytest.mark.parametrize("way", ["run", "stream"])
async def test_whenever_anyio_cancels_a_run_it_can_resume_at_once(postgres_url, way):  # noqa: F811
    """FastAPI does that when a client hangs up. Each round cancels at a later call to the store."""
    from folkmoot.store import open_store

    async with open_store(postgres_url) as store:
        calls_left = 0

        def counted(method):
            async def wrapper(*args, **kwargs):
                nonlocal calls_left
                calls_left -= 1
                if calls_left == 0:
                    asyncio.get_running_loop().call_soon(cancel.cancel)
                return await method(*args, **kwargs)

            return wrapper

        for name in ("create", "find", "claim", "read", "append", "update"):
            setattr(store, name, counted(getattr(store, name)))

        for moment in count(1):
            options = {"store": store, "run_id": f"{way}{moment}"}
            chat = Chat([Agent("a", ScriptedModel(["Hello."] * 9))], max_turns=2)
            was_cancelled = False
            for _ in ("new", "resumed"):
                calls_left = moment
                with anyio.CancelScope() as cancel:
                    if way == "run":
                        await chat.run("Go.", **options)
                    else:
                        [event async for event in chat.stream("Go.", **options)]
                was_cancelled |= calls_left <= 0
                calls_left = 0
                stored = await store.find(options["run_id"])
                assert not stored or (stored.expires, stored.status == "running") == (0, False)

            assert (await chat.run("Go.", **options)).output == "Hello."
            if not was_cancelled:
                break

    assert moment > 4
    assert folkmoot.load(options["run_id"], store=postgres_url).usage.requests == 2
