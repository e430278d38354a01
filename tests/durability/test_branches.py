"""Parallel branches on a replay: a record goes only to the call that made it."""

import asyncio
import itertools
import threading
from contextlib import suppress

import pytest

import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, Chat, Human, InputNeeded, ReplayMismatch, step, tool
from folkmoot.run import branches
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent


@pytest.fixture
def run(tmp_path):
    return {"store": tmp_path / "runs.db", "run_id": "r"}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(branches, "PATIENCE_SECONDS", 0.05)


class Customer:
    def __init__(self, id):
        self.id = id


class SlottedCustomer:
    __slots__ = ("id",)

    def __init__(self, id):
        self.id = id


class ConnectedCustomer(Customer):
    def __init__(self, id):
        super().__init__(id)
        self.lock = threading.Lock()


class SealedCustomer:
    """Nothing of it can be read."""

    def __init__(self, id):
        self._id = lambda: id

    @property
    def id(self):
        return self._id()


class Race:
    """On the first attempt "ann" never starts, and the run is cut off after "bob". On later ones "ann" is ahead."""

    def __init__(self):
        self.is_first, self.bob_is_done = True, asyncio.Event()

    async def start(self, name):
        if self.is_first and name == "ann":
            await asyncio.Event().wait()
        if not self.is_first and name == "bob":
            await asyncio.sleep(0.02)

    async def cut_off(self, flow, run):
        task = asyncio.create_task(flow.run(**run))
        await self.bob_is_done.wait()
        task.cancel()
        await asyncio.wait([task])
        self.is_first = False

    def flow(self, serve):
        async def branch(name):
            value = await serve(name)
            self.bob_is_done.set()
            return value

        @step
        async def flow() -> list[str]:
            return await asyncio.gather(branch("ann"), branch("bob"))

        return flow


async def pause():
    await Chat([Human("me")]).run("Well?")


def charging(kind, race, charged):
    @step
    async def charge(customer) -> str:
        charged.append(customer.id)
        return customer.id

    async def serve(name):
        await race.start(name)
        return await charge(kind(name))

    return race.flow(serve)


@pytest.mark.parametrize("kind", [Customer, SlottedCustomer, ConnectedCustomer])
async def test_objects_with_no_json_form_are_each_charged_once(run, kind):
    race, charged = Race(), []
    await race.cut_off(flow := charging(kind, race, charged), run)

    assert (await flow.run(**run)).output == ["ann", "bob"]
    assert charged == ["bob", "ann"]


async def test_objects_that_cannot_be_told_apart_are_refused_before_any_effect(run):
    race, charged = Race(), []
    await race.cut_off(flow := charging(SealedCustomer, race, charged), run)

    with pytest.raises(ReplayMismatch, match="Make each branch a @step"):
        await flow.run(**run)
    assert charged == ["bob"]


async def test_one_client_serves_many_branches_though_its_state_drifts(run, impatient):
    class Client:
        def __init__(self):
            self.lock, self.calls = threading.Lock(), 0

        @step
        async def ping(self) -> int:
            self.calls += 1
            return self.calls

    client = Client()

    async def branch():
        return await client.ping()

    @step
    async def flow() -> None:
        await asyncio.gather(branch(), branch())
        await pause()

    for _ in range(3):
        with pytest.raises(InputNeeded):
            await flow.run(**run)
    assert client.calls == 2


@pytest.mark.parametrize("shown", [object.__repr__, lambda wallet: f"Wallet({wallet.address})"])
def test_an_object_with_other_attributes_is_other_input(run, shown):
    class Wallet:
        __repr__ = shown

        def __init__(self, address):
            self.address = address

    @step
    def balance(wallet) -> str:
        return wallet.address

    assert balance.run_sync(Wallet("0xAAA"), **run) == balance.run_sync(Wallet("0xAAA"), **run)
    with pytest.raises(ReplayMismatch, match="other input"):
        balance.run_sync(Wallet("0xBBB"), **run)


def test_an_agent_as_an_argument_counts_by_its_name_and_not_its_setup(run):
    @step
    async def ask(who) -> str:
        return (await who.run("Go.")).output

    ask.run_sync(agent("a", "Hi."), **run)

    assert ask.run_sync(agent("a", instructions="Be brief."), **run).output == "Hi."


def vouchers(race, sent, *, looks_up):
    numbers = itertools.count(1)

    @step
    async def look_up(name: str) -> None: ...

    @step
    async def new_voucher() -> int:
        return next(numbers)

    @step
    async def email(name: str, voucher: int) -> str:
        sent.append((name, voucher))
        return name

    async def serve(name):
        if looks_up:
            await look_up(name)
        await race.start(name)
        return await email(name, await new_voucher())

    return race.flow(serve)


async def test_a_record_waits_for_the_branch_that_replays_the_call_before_it(run):
    race, sent = Race(), []
    await race.cut_off(flow := vouchers(race, sent, looks_up=True), run)
    await flow.run(**run)

    assert sent == [("bob", 1), ("ann", 2)]


async def test_branches_that_began_alike_and_swapped_results_are_refused_before_any_effect(run, impatient):
    race, sent = Race(), []
    await race.cut_off(flow := vouchers(race, sent, looks_up=False), run)

    with pytest.raises(ReplayMismatch, match="swapped results"):
        await flow.run(**run)
    assert sent == [("bob", 1)]


async def test_a_swap_is_refused_also_in_the_branch_whose_new_record_had_nothing_after_it(run, impatient):
    numbers, sent, order = itertools.count(1), [], ["ann", "bob"]

    @step
    async def new_voucher() -> int:
        return next(numbers)

    @step
    async def email(name: str, voucher: int) -> None:
        sent.append((name, voucher))

    async def serve(name):
        await asyncio.sleep(0.02 * order.index(name))
        voucher = await new_voucher()
        if name == order[1] == "bob":
            raise OSError
        await email(name, voucher)

    @step
    async def flow() -> None:
        await asyncio.gather(serve("ann"), serve("bob"))

    with pytest.raises(folkmoot.RunFailed):
        await flow.run(**run)
    order.reverse()
    with pytest.raises(ReplayMismatch, match="swapped results"):
        await flow.run(**run)
    assert sent == [("ann", 1)]


async def test_a_changed_input_in_a_branch_stops_even_under_continue(run, impatient):
    writer = agent("writer")

    def flow(form):
        async def branch(topic):
            await writer.run(f"Research {topic}.")
            await writer.run(f"Write {form} on {topic}.")

        @step
        async def main() -> None:
            await asyncio.gather(branch("bees"), branch("ants"))
            await pause()

        return main

    with pytest.raises(InputNeeded):
        await flow("a poem").run(**run)
    with pytest.raises(ReplayMismatch, match="input has changed"):
        await flow("a memo").run(on_change="continue", **run)
    assert len(writer.model.requests) == 4


@pytest.mark.parametrize("slow", [0, 1])
async def test_a_pool_of_workers_at_a_queue_resumes_with_its_items_shared_out_anew(run, slow):
    done, delays = [], [0.004, 0.004]

    @step
    async def handle(item: int) -> None:
        done.append(item)

    async def worker(number, queue):
        while True:
            await handle(await queue.get())
            await asyncio.sleep(delays[number])
            queue.task_done()

    @step
    async def flow() -> None:
        queue = asyncio.Queue()
        for item in range(9):
            queue.put_nowait(item)
        workers = [asyncio.create_task(worker(number, queue)) for number in range(2)]
        await queue.join()
        for one in workers:
            one.cancel()
        await pause()

    for _ in range(2):
        with pytest.raises(InputNeeded):
            await flow.run(**run)
        delays[slow], delays[1 - slow] = 0.05, 0

    assert sorted(done) == list(range(9))


async def test_calls_in_a_branch_may_be_awaited_in_another_order_than_they_were_made(run):
    echo = Agent("echo", ScriptedModel(lambda request: request.items[0].text))

    async def branch():
        first, second = echo.run("One."), echo.run("Two.")
        return [(await second).output, (await first).output]

    @step
    async def flow() -> None:
        assert await asyncio.gather(branch()) == [["Two.", "One."]]
        await pause()

    for _ in range(2):
        with pytest.raises(InputNeeded):
            await flow.run(**run)
    assert len(echo.model.requests) == 2


@pytest.mark.parametrize("wrapped", [False, True])
async def test_four_approvals_in_a_task_group_take_one_pause(run, wrapped):
    paid = []

    @tool(needs_approval=True)
    def pay(who: str) -> str:
        paid.append(who)
        return "paid"

    async def reply(request):
        who = request.items[0].text
        await asyncio.sleep(0.005 * int(who))
        return call("pay", who=who) if len(request.items) == 1 else "Done."

    clerk = Agent("clerk", ScriptedModel(reply), tools=[pay])

    async def branch(who):
        return await clerk.run(who)

    @step
    async def flow() -> None:
        async with asyncio.TaskGroup() as group:
            for who in "0123":
                group.create_task(branch(who) if wrapped else clerk.run(who))

    with pytest.raises(InputNeeded) as waiting:
        await flow.run(**run)
    result = await flow.run(answers={one.id: True for one in waiting.value.result.pending}, **run)

    assert (sorted(paid), result.usage.requests, result.usage.estimated) == (list("0123"), 8, False)


async def test_a_budget_stop_in_a_task_group_lets_the_calls_in_flight_finish(run):
    async def slowly(request):
        await asyncio.sleep(0.01)
        return "Done."

    slow = Agent("slow", ScriptedModel(slowly))

    @step
    async def flow() -> None:
        async with asyncio.TaskGroup() as group:
            for task in "abc":
                group.create_task(slow.run(task))

    with suppress(BudgetExceeded):
        await flow.run(budget=Budget(requests=2), **run)

    assert (await flow.run(budget=Budget(requests=3), **run)).usage.requests == 3


async def test_a_race_that_comes_out_otherwise_is_named(run):
    async def reply(request):
        await asyncio.sleep(0.02 if request.items[0].text == "slow" else 0)
        return request.items[0].text

    echo, order = Agent("echo", ScriptedModel(reply)), ["quick", "slow"]

    @step
    async def flow() -> None:
        runs = {task: asyncio.ensure_future(echo.run(task)) for task in ("quick", "slow")}
        for task in order:  # as `as_completed` would give them
            await echo.run(f"Judge {(await runs[task]).output}")
        await pause()

    with pytest.raises(InputNeeded):
        await flow.run(**run)
    order.reverse()

    with pytest.raises(ReplayMismatch, match=r"race, as under asyncio\.as_completed"):
        await flow.run(**run)
    assert folkmoot.load(**run).stop.reason == "waiting"
