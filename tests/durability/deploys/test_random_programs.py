"""Random programs, with random timing and crashes: each effect happens once, with its own arguments and result.

A crash is a copy of the store and of the world's ledger, taken at one instant, from which the next attempt starts.
Set RANDOM_PROGRAMS to try more of them.
"""

import asyncio
import copy
import itertools
import os
import random
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field

import pytest

from folkmoot import Agent, Context, InputNeeded, ReplayMismatch, step, tool
from folkmoot.testing import ScriptedModel, call

SEEDS = int(os.environ.get("RANDOM_PROGRAMS", 60))
CRASHES = 2
LEAVES = ("charge", "charge", "customer", "voucher", "voucher", "approval", "delegation", "bare_voucher")
GROUPS = ("in_turn", "gather", "gather", "task_group", "pool", "in_step")


def random_program(rng, names, depth):
    """A tree of `(kind, name, children)`."""
    if not depth or (depth < 3 and rng.random() < 0.3):
        return rng.choice(LEAVES), next(names), []
    return rng.choice(GROUPS), next(names), [random_program(rng, names, depth - 1) for _ in range(rng.randint(2, 3))]


def nodes(program):
    yield program
    for child in program[2]:
        yield from nodes(child)


@dataclass
class Ledger:
    """What the world has seen. An act is in flight until its caller has the result, and only then can't be repeated."""

    acts: Counter = field(default_factory=Counter)
    in_flight: set = field(default_factory=set)
    allowed_again: Counter = field(default_factory=Counter)
    vouchers_made: int = 0
    vouchers_sent: dict = field(default_factory=lambda: defaultdict(set))


class Customer:
    def __init__(self, email):
        self.email = email


@step
async def charge(name: str, context: Context) -> str:
    return await context.deps.act(f"charge {name}")


@step
async def charge_customer(customer: Customer, context: Context) -> str:
    return await context.deps.act(f"customer {customer.email}")


@step
async def new_voucher(context: Context) -> int:
    await context.deps.dawdle()
    context.deps.ledger.vouchers_made += 1
    return context.deps.ledger.vouchers_made


@step
async def email(name: str, voucher: int, context: Context) -> str:
    context.deps.ledger.vouchers_sent[name].add(voucher)
    return await context.deps.act(f"email {name}")


class Attempt:
    """One process's go at a program."""

    def __init__(self, ledger, rng, crash_at):
        self.ledger, self.rng, self.crash_at = ledger, rng, crash_at
        self.ticks, self.crash = 0, None

    async def run(self, program, store, answers):
        @step
        async def flow() -> list:
            return await self.perform(program)

        self.store = store
        try:
            return await flow.run(store=store, run_id="r", answers=answers, deps=self)
        finally:
            self.crash_at = None  # a branch that `gather` left behind must not crash the next attempt

    async def dawdle(self):
        for _ in range(self.rng.choice((0, 0, 1, 3, 10, 40))):
            await asyncio.sleep(0)
        self.ticks += 1
        if self.ticks == self.crash_at:
            self.crash = self.snapshot()

    def snapshot(self):
        """The attempt goes on afterwards, but in a world that is then thrown away."""
        store, ledger = f"{self.store}+", copy.deepcopy(self.ledger)
        with closing(sqlite3.connect(self.store)) as source, closing(sqlite3.connect(store)) as target:
            source.backup(target)
            with target:
                target.execute("UPDATE runs SET expires = 0")
        ledger.allowed_again.update(ledger.in_flight)
        ledger.in_flight.clear()
        return store, ledger

    async def act(self, what):
        await self.dawdle()
        self.ledger.acts[what] += 1
        self.ledger.in_flight.add(what)
        await self.dawdle()
        return what

    def received(self, result, expected):
        assert result == expected
        self.ledger.in_flight.discard(result)
        return [result]

    async def perform(self, node):
        kind, name, children = node
        await self.dawdle()
        return await getattr(self, kind)(name, *([children] if children else []))

    def agent(self, name, its_tool, argument):
        """It passes its task to its one tool, and answers with the result."""

        async def answer(request):
            last = request.items[-1]
            self.ledger.in_flight.discard(f"{name} begins {request.items[0].text}" if last.call else None)
            await self.act(f"{name} {'ends' if last.call else 'begins'} {request.items[0].text}")
            return last.text if last.call else call(request.tools[0].name, **{argument: last.text})

        return Agent(name, ScriptedModel(answer), tools=[its_tool], description="Pays.")

    def clerk(self):
        @tool(needs_approval=True)
        async def pay(name: str) -> str:
            """Pay someone."""
            await self.dawdle()
            self.ledger.acts[f"pay {name}"] += 1  # never in flight: after a crash, a person is asked
            await self.dawdle()
            return f"pay {name}"

        return self.agent("clerk", pay, "name")

    # Kinds of node

    async def charge(self, name):
        return self.received(await charge(name), f"charge {name}")

    async def customer(self, name):
        return self.received(await charge_customer(Customer(name)), f"customer {name}")

    async def voucher(self, name):
        looked_up = await self.charge(name)
        await self.dawdle()
        return looked_up + await self.bare_voucher(name)

    async def bare_voucher(self, name):
        """Only the call before it in its branch, if there is one, tells this voucher from another."""
        voucher = await new_voucher()
        await self.dawdle()
        return self.received(await email(name, voucher), f"email {name}")

    async def approval(self, name):
        output = (await self.clerk().run(name)).output
        self.ledger.in_flight.discard(f"clerk ends {name}")
        return self.received(output, f"pay {name}")

    async def delegation(self, name):
        output = (await self.agent("boss", self.clerk(), "task").run(name)).output
        self.ledger.in_flight -= {f"clerk ends {name}", f"boss ends {name}"}
        return self.received(output, f"pay {name}")

    async def in_turn(self, name, children):
        return [result for child in children for result in await self.perform(child)]

    async def gather(self, name, children):
        return list(itertools.chain(*await asyncio.gather(*map(self.perform, children))))

    async def task_group(self, name, children):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.perform(child)) for child in children]
        return [result for task in tasks for result in task.result()]

    async def pool(self, name, children):
        jobs, results = list(enumerate(children)), {}

        async def work():
            while jobs:
                place, child = jobs.pop(0)
                results[place] = await self.perform(child)

        await asyncio.gather(work(), work())
        return [result for place in sorted(results) for result in results[place]]

    async def in_step(self, name, children):
        @step
        async def part(name: str) -> list:
            return await self.gather(name, children)

        return await part(name)


def expected_results(program):
    made = {"voucher": ["charge", "email"], "bare_voucher": ["email"], "approval": ["pay"], "delegation": ["pay"]}
    return [
        f"{act} {name}" for kind, name, children in nodes(program) if not children for act in made.get(kind, [kind])
    ]


def answer_to(question, ledger):
    """A person approves, and looks up whether a payment that is in doubt was made."""
    if question.kind == "approval":
        return "yes"
    paid = [act for act in ledger.acts if act.startswith("pay ") and f'"{act.removeprefix("pay ")}"' in question.prompt]
    return paid[0] if paid else "retry"


def assert_nothing_went_wrong(ledger):
    repeated = {act: times for act, times in ledger.acts.items() if times > 1 + ledger.allowed_again[act]}
    assert not repeated, (repeated, ledger.vouchers_sent)
    assert all(len(vouchers) == 1 for vouchers in ledger.vouchers_sent.values()), ledger.vouchers_sent
    assert len(set().union(*ledger.vouchers_sent.values())) == len(ledger.vouchers_sent), ledger.vouchers_sent


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_each_effect_happens_once_or_the_run_refuses(seed, tmp_path):
    rng = random.Random(seed)
    program = random_program(rng, (f"n{number}" for number in itertools.count()), rng.choice((1, 2, 2, 3)))
    results = expected_results(program)
    store, ledger, answers, crashes = str(tmp_path / "s"), Ledger(), {}, 0

    for _ in range(100):
        attempt = Attempt(ledger, rng, rng.randint(1, 5 * len(results)) if crashes < CRASHES else None)
        try:
            outcome = await attempt.run(program, store, answers)
        except (InputNeeded, ReplayMismatch) as error:
            outcome = error
        if attempt.crash:
            (store, ledger), answers, crashes = attempt.crash, {}, crashes + 1
            continue
        assert_nothing_went_wrong(ledger)
        if isinstance(outcome, InputNeeded):
            ledger.in_flight.clear()  # a pause loses nothing
            answers = {question.id: answer_to(question, ledger) for question in outcome.result.pending}
        elif isinstance(outcome, ReplayMismatch):
            assert any(kind == "bare_voucher" for kind, _, _ in nodes(program)), outcome
            return
        else:
            assert outcome.output == results
            assert set(results) <= set(ledger.acts)
            return
    pytest.fail("The run never stopped asking.")
