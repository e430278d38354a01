"""Senders, workers and servers that don't match, or aren't there."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from folkmoot import Actor, ActorError, ActorId, Budget, ConfigError, Runtime, handler, step
from folkmoot.actors.temporal.devserver import DevServer
from tests.actors.cast import ALICE, Add, Counter, Read, Tally, acting, until
from tests.support.programs import find_program, free_port, running
from tests.support.temporal import start_temporal


async def test_a_worker_on_another_store_is_named_and_takes_nothing(temporal, tmp_path, monkeypatch):
    monkeypatch.setattr("folkmoot.actors.temporal.transport.NEW_TYPE_SECONDS", 0)
    stray = ActorId("stray")
    async with (
        Runtime(temporal, store=tmp_path / "a.db") as wrong,
        Runtime(temporal, store=tmp_path / "b.db") as sender,
    ):
        await wrong.register("stray", Counter)
        await wrong.send(Read(), stray)

        with pytest.raises(ActorError, match=f"{os.getpid()}@.* uses another store than .*b.db") as raised:
            await sender.send(Add(amount=1), stray)
        assert raised.value.code == "other-store"

        await sender.register("stray", Counter)
        assert [await sender.send(Add(amount=1), stray) for _ in range(5)] == [1, 2, 3, 4, 5]
        assert await wrong.send(Read(), stray) == Tally()


async def test_a_sender_may_start_before_the_first_worker(temporal, tmp_path, monkeypatch):
    monkeypatch.setattr("folkmoot.actors.temporal.transport.NEW_TYPE_SECONDS", 120)
    async with Runtime(temporal, store=tmp_path / "a.db") as runtime:
        sending = asyncio.create_task(runtime.send(Add(amount=1), ALICE))
        await asyncio.sleep(0.2)
        await runtime.register("counter", Counter)

        assert await sending == 1


async def test_a_message_that_no_worker_took_costs_nothing_and_never_arrives(temporal, tmp_path):
    store = tmp_path / "a.db"
    async with Runtime(temporal, store=store) as gone:
        await gone.register("counter", Counter)

    async with Runtime(temporal, store=store) as runtime:

        @step
        async def flow() -> str:
            with pytest.raises(ActorError) as raised:
                await runtime.send(Add(amount=1), ALICE, timeout=2)
            return raised.value.code

        result = await flow.run(budget=Budget(requests=5))
        await runtime.register("counter", Counter)

        assert (result.output, result.usage.requests) == ("no-worker", 0)
        assert await runtime.send(Read(), ALICE) == Tally()


async def test_a_handler_that_blocks_the_loop_is_not_taken_for_dead(temporal, tmp_path):
    calls = []

    async def block(self, text):
        calls.append(text)
        if len(calls) == 1:
            time.sleep(12)  # past the server's limit on silence, and the SDK's own
        await asyncio.sleep(2)

    async with Runtime(temporal, store=tmp_path / "a.db", timeout=300) as runtime:
        await runtime.register("counter", acting(block))
        await runtime.send("once", ALICE)

    assert calls == ["once"]


async def test_a_full_mailbox_refuses_more(temporal, tmp_path, monkeypatch):
    monkeypatch.setattr("folkmoot.actors.transport.MAX_WAITING", 2)
    async with Runtime(temporal, store=tmp_path / "a.db", drain_seconds=0) as runtime:
        await runtime.register("counter", acting(lambda *_: asyncio.Event().wait()))
        await runtime.post("one", ALICE)
        for _ in range(2):
            await runtime.post("two", ALICE, message_id="counts once")

        with pytest.raises(ActorError, match="has 2 messages waiting"):
            await runtime.post("three", ALICE)


async def test_a_workers_own_size_limit_holds(temporal, tmp_path):
    store = tmp_path / "a.db"
    async with Runtime(temporal, store=store, max_message_bytes=10) as worker, Runtime(temporal, store=store) as sender:
        await worker.register("counter", Counter)

        with pytest.raises(ActorError, match=r"For its worker.* limit is 10"):
            await sender.send(Add(amount=1), ALICE)


async def test_an_exception_of_a_class_that_the_sender_lacks_keeps_its_name(temporal, tmp_path, monkeypatch):
    class SkuError(LookupError):
        pass

    class Shop(Actor):
        @handler
        async def buy(self, message: str) -> None:
            raise SkuError("bad sku")

    monkeypatch.setattr("folkmoot.journal.faults._subclasses", lambda _: [LookupError])
    async with Runtime(temporal, store=tmp_path / "a.db") as runtime:
        await runtime.register("shop", Shop)

        with pytest.raises(LookupError, match=r"SkuError: bad sku\n(?s:.*)in buy"):
            await runtime.send("x", ActorId("shop"))


async def test_a_missing_server_or_namespace_is_an_error_that_hides_the_key(temporal, tmp_path, monkeypatch):
    monkeypatch.setattr("folkmoot.actors.temporal.transport.CONNECT_SECONDS", 3)
    for address, settings, problem in (
        (f"127.0.0.1:{free_port()}", {"api_key": "sesame-123"}, "folkmoot host"),
        (temporal, {"namespace": "elsewhere"}, 'no namespace "elsewhere"'),
        (temporal, {"tls": True}, "TLS"),
    ):
        with pytest.raises(ActorError, match=problem) as raised:
            await Runtime(address, store=tmp_path / "a.db", **settings).__aenter__()

        assert raised.value.code == "unreachable"
        assert "sesame" not in str(raised.value)


async def test_while_the_server_restarts_each_message_takes_effect_once_in_order(tmp_path, capfd):
    server = start_temporal(file=tmp_path / "temporal.db")
    try:
        async with Runtime(server.address, store=tmp_path / "a.db", timeout=300) as runtime:
            await runtime.register("counter", Counter)
            await runtime.send(Add(amount=1), ALICE)
            await server.stop()
            while_it_is_away = await asyncio.gather(*(runtime.send(Add(amount=n), ALICE) for n in (2, 3)))
            server.start()
            await server.ready()

            assert while_it_is_away == [3, 6]
            assert await runtime.send(Read(), ALICE) == Tally(6, [1, 2, 3])
            assert not capfd.readouterr().out
    finally:
        await server.stop()


@pytest.mark.parametrize("ending", ["terminate", "kill"])
async def test_the_host_command_serves_on_loopback_and_takes_its_server_with_it(tmp_path, ending):
    path = os.pathsep.join([str(Path(find_program("temporal")).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "folkmoot", "host", "--port", port := free_port()]
    with running(command, cwd=tmp_path, env=os.environ | {"PATH": path}, stderr=subprocess.PIPE, text=True) as host:
        assert f"listening on 127.0.0.1:{port}" in host.stderr.readline()
        children = psutil.Process(host.pid).children()
        sockets = [one for child in children for one in child.net_connections() if one.status == psutil.CONN_LISTEN]
        assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}

        getattr(host, ending)()

        assert host.wait() == {"terminate": 0, "kill": -9}[ending]
        await until(lambda: not any(map(is_alive, children)))
    assert (tmp_path / ".folkmoot/temporal.db").exists()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_server_that_cannot_start_says_why(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(Path(find_program("temporal")).parent))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="Choose another port"):
        DevServer(taken.getsockname()[1]).start()

    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="temporalio-cli"):
        DevServer(free_port()).start()
