"""Eight processes spend against one key, and the server's own bill is the judge."""

import itertools
import multiprocessing
import random
import re
import time

import pytest

import folkmoot
from tests.store import spender
from tests.support.programs import wait_until
from tests.support.server import Failure

LIMIT = 12_000
PRELOADED = [  # imported once, and not by each process
    "openai.resources.chat",
    "folkmoot.models.providers.openai_chat",
    "folkmoot.store.postgres",
    "tests.store.spender",
]


@pytest.mark.parametrize("kills", [0, 4])
def test_eight_processes_never_pass_one_keys_limit(place, scripted_server, kills):
    chance, numbers = random.Random(kills), itertools.count(1)
    killings, senders = sorted(chance.sample(range(10, 50), kills)), set()

    def reply(body):
        sender = int(re.search(r"process (\d)", str(body))[1])
        senders.add(sender)
        wait_until(lambda: len(senders) >= 8, "all eight to be spending")
        number = next(numbers)
        if number in killings:  # by turns, this call's process and any one, whatever it is doing
            processes[chance.randrange(8) if killings.index(number) % 2 else sender].kill()
        time.sleep(chance.uniform(0, 0.02))
        return Failure(429, headers={"Retry-After": "0.01"}) if number % 7 == 0 else "word " * chance.randrange(5, 40)

    def start(name):
        process = forks.Process(target=spender.spend_all, args=(place, server.url, name, LIMIT))
        process.start()
        return process

    def all_have_stopped():
        for name, process in enumerate(processes):
            if process.exitcode == -9:
                processes[name] = start(name)
        return all(process.exitcode not in (None, -9) for process in processes)

    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(PRELOADED)
    server = scripted_server(reply)
    processes = [start(name) for name in range(8)]
    try:
        wait_until(all_have_stopped, "the budget to run out", seconds=300)
    finally:
        for process in processes:
            process.kill()
            process.join()

    bill = folkmoot.spend(store=place, by=["customer"])["7",]
    assert [process.exitcode for process in processes] == [0] * 8
    assert len(server.requests) > max(killings, default=0)
    assert server.tokens <= bill.tokens <= LIMIT
    if kills:  # each may have cut off one call, which stands at its worst case
        assert bill.estimated
        assert 0 <= bill.requests - len(server.requests) <= kills
        assert bill.tokens - server.tokens <= kills * 1000
    else:
        assert (bill.requests, bill.tokens, bill.estimated) == (len(server.requests), server.tokens, False)
        assert server.tokens >= 0.9 * LIMIT
