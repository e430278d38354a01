"""Hosts and workers on a real Temporal server: errors where AutoGen hangs, and what a host leaves behind."""

import asyncio
import os
import stat
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from folkmoot import ConfigError
from folkmoot.actors.temporal.devserver import DevServer
from folkmoot.compat.autogen_core import (
    AgentId,
    CancellationToken,
    DefaultTopicId,
    MessageContext,
    RoutedAgent,
    TypeSubscription,
    default_subscription,
    message_handler,
    try_get_known_serializers_for_type,
)
from folkmoot.compat.autogen_core.exceptions import UndeliverableException
from folkmoot.compat.autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime, GrpcWorkerAgentRuntimeHost, HostConnection
from tests.support.postgres import postgres  # noqa: F401
from tests.support.programs import find_program, free_port, running

SEND, RECEIVE = "grpc.max_send_message_length", "grpc.max_receive_message_length"
MB = 2**20

WORKER = """
    from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime

    @default_subscription
    class Remote(RoutedAgent):
        @message_handler
        async def on_text(self, message: Text, ctx: MessageContext) -> Text:
            mark(message.text)
            if message.text == "block":
                threading.Event().wait(9)
            elif message.text == "hang":
                await asyncio.Event().wait()
            return Text(await ask(message.text) if message.text == "ask" else "done")

    async def main():
        worker = GrpcWorkerAgentRuntime(sys.argv[1])
        await worker.start()
        await Remote.register(worker, "remote", lambda: Remote("Elsewhere."))
        mark("ready")
        await worker.stop_when_signal()

    asyncio.run(main())
"""


@dataclass
class Text:
    text: str


@default_subscription
class Clerk(RoutedAgent):
    def __init__(self):
        super().__init__("Does as the text says.")
        self.heard, self.go = [], asyncio.Event()

    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> Text:
        verb, _, rest = message.text.partition(" ")
        self.heard.append(verb[:10])
        if verb == "wait":
            await self.go.wait()
            self.heard.append("went")
        if verb == "grow":
            return Text("." * 5 * MB)
        target, _, rest = rest.partition(" ")
        return await self.send_message(Text(rest), AgentId.from_str(target)) if target else Text(self.id.key)


@pytest.fixture
def address(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(find_program('temporal')).parent}")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return f"localhost:{free_port()}"


@asynccontextmanager
async def hosting(address, config=None):
    host = GrpcWorkerAgentRuntimeHost(address, config)
    host.start()
    try:
        yield
    finally:
        await host.stop()


@asynccontextmanager
async def working(address, *types, config=None):
    worker = GrpcWorkerAgentRuntime(address, extra_grpc_config=config)
    await worker.start()
    try:
        worker.add_message_serializer(try_get_known_serializers_for_type(Text))
        for type in types:
            await Clerk.register(worker, type, Clerk)
        yield worker
    finally:
        await worker.stop()


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


async def clerk(worker, id):
    return await worker.try_get_underlying_agent_instance(AgentId.from_str(id), Clerk)


def send(worker, text, id, **options):
    return worker.send_message(Text(text), AgentId.from_str(id), **options)


async def test_a_message_over_any_limit_on_its_way_raises_and_names_the_limit(address, caplog):
    async with (
        hosting(address, [(RECEIVE, 8 * MB)]),
        working(address, "roomy", config=[(RECEIVE, -1)]) as roomy,
        working(address, "usual", config=[(SEND, 1000)]) as usual,
    ):
        for sender, text, recipient, limit in [
            (roomy, "." * 9 * MB, "roomy/a", f"{RECEIVE} on the host is 8,388,608"),
            (roomy, "." * 5 * MB, "usual/a", f'{RECEIVE} on the worker of "usual" is 4,194,304'),
            (usual, "." * 1000, "roomy/a", f"{SEND} on this worker is 1,000"),
            (usual, "grow", "roomy/a", f"The reply.*{RECEIVE} on this worker"),
            (roomy, "grow", "usual/a", f'The reply.*{SEND} on the worker of "usual"'),
        ]:
            with pytest.raises(UndeliverableException, match=limit):
                await send(sender, text, recipient)

        await roomy.publish_message(Text("." * 5 * MB), DefaultTopicId())
        await roomy.publish_message(Text("small"), DefaultTopicId())
        big, small = await clerk(roomy, "roomy/default"), await clerk(usual, "usual/default")
        await until(lambda: len(big.heard) == 2 and small.heard)
        assert (big.heard, small.heard) == (["." * 10, "small"], ["small"])
        assert f'{RECEIVE} on the worker of "usual"' in caplog.text
        with pytest.raises(UndeliverableException, match='worker of "usual"'):
            await roomy.publish_message(Text("." * 5 * MB), DefaultTopicId(), sender=big.id)


async def test_the_hosts_limit_holds_for_a_worker_that_reaches_its_server_first(address, monkeypatch):
    async def ready_late(server, ready=DevServer.ready):
        await ready(server)
        await asyncio.wait([sending], timeout=3)

    async def start_and_send():
        async with working(address, "clerk") as worker:
            await send(worker, "." * 1000, "clerk/a")

    monkeypatch.setattr(DevServer, "ready", ready_late)
    async with hosting(address, [(RECEIVE, 100)]):
        sending = asyncio.create_task(start_and_send())
        with pytest.raises(UndeliverableException, match=f"{RECEIVE} on the host is 100"):
            await sending


async def test_a_worker_on_another_store_than_its_host_says_so(address, monkeypatch, tmp_path):
    async with hosting(address), working(address):
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("FOLKMOOT_STORE", str(tmp_path / "other.db"))
            elsewhere.setattr("folkmoot.compat.autogen_ext.runtimes.grpc._line.CONNECT_SECONDS", 0.3)
            with pytest.raises(ConnectionError, match=r"other\.db.*the same FOLKMOOT_STORE"):
                await GrpcWorkerAgentRuntime(address).start()


async def test_sends_that_could_never_be_answered_raise(address):
    async with hosting(address), working(address, "left") as left, working(address, "right") as right:
        with pytest.raises(UndeliverableException, match=r'"rihgt"\. Did you mean "right"'):
            await send(left, "hi", "rihgt/a")
        with pytest.raises(Exception, match="one key handles one message at a time"):
            await send(left, "tell right/a tell left/a hi", "left/a")

        crossed = [send(left, "wait right/b hi", "left/b"), send(left, "wait left/b hi", "right/b")]
        outcomes = asyncio.gather(*crossed, return_exceptions=True)
        both = [await clerk(left, "left/b"), await clerk(right, "right/b")]
        await until(lambda: all(one.heard for one in both))
        for one in both:
            one.go.set()
        answered, refused = sorted(await outcomes, key=lambda outcome: isinstance(outcome, Exception))
        assert answered == Text("b")
        assert "waiting for the sender" in str(refused)

        with pytest.raises(Exception, match="Agent type left already registered"):
            await Clerk.register(right, "left", Clerk)


async def test_a_key_takes_one_message_at_a_time_and_a_token_leaves_its_handler_running(address):
    async with hosting(address), working(address, "clerk") as worker:
        token, busy = CancellationToken(), await clerk(worker, "clerk/a")
        first = asyncio.create_task(send(worker, "wait", "clerk/a", cancellation_token=token))
        await until(lambda: busy.heard)
        second = asyncio.create_task(send(worker, "next", "clerk/a"))
        token.cancel()

        with pytest.raises(asyncio.CancelledError):
            await first
        for key in ("", "a\nb", "k" * 600):
            assert await send(worker, "hi", f"clerk/{key}") == Text(key)
        busy.go.set()
        await second
        assert busy.heard == ["wait", "went", "next"]


async def test_a_blocked_worker_is_waited_for_but_a_killed_one_is_not_and_can_be_replaced(
    address, core_program, scripted_server
):
    server, program = scripted_server(), core_program(WORKER)
    command, quietly = program.command("--max-requests", 1, arguments=[address]), {"stderr": subprocess.DEVNULL}
    async with hosting(address), working(address) as sender:
        with running(command, cwd=program.folder, **quietly) as first:
            await until(lambda: program.marks)
            assert await send(sender, "block", "remote/a") == Text("done")
            hanging = asyncio.create_task(send(sender, "hang", "remote/a"))
            await until(lambda: "hang" in program.marks)
            first.kill()
            with pytest.raises(UndeliverableException, match="was lost"):
                await hanging

        with running(command, cwd=program.folder, **quietly) as second:
            await until(lambda: program.marks.count("ready") == 2)
            assert await send(sender, "ask", "remote/a") == Text("Reply 1.")
            with pytest.raises(Exception, match="budget of 1 request") as stopped:
                await send(sender, "ask", "remote/b")
            await until(lambda: second.poll() is not None)

    assert type(stopped.value) is Exception
    assert (second.returncode, len(server.requests)) == (3, 1)
    assert program.marks == ["ready", "block", "hang", "ready", "ask", "ask"]


async def test_a_new_host_on_the_same_address_inherits_nothing_and_old_workers_are_told(address, tmp_path):
    private, old = tmp_path / "state/folkmoot/autogen", GrpcWorkerAgentRuntime(address)
    private.mkdir(0o755, parents=True)
    async with hosting(address):
        await old.start()
        await Clerk.register(old, "clerk", Clerk)
        await old.add_subscription(TypeSubscription("news", "clerk"))
        assert stat.S_IMODE(private.stat().st_mode) == 0o700
        (store,) = private.glob("*/*.db")
        with pytest.raises(ConfigError, match="Choose another port"):
            GrpcWorkerAgentRuntimeHost(address).start()
        assert store.exists()
    assert not list(private.iterdir())

    store.parent.mkdir()
    store.write_text("as a killed host leaves it")
    async with hosting(address), working(address, "clerk") as new:
        await new.add_subscription(TypeSubscription("news", "clerk"))
        assert await send(new, "hi", "clerk/a") == Text("a")
        assert not store.exists()
        with pytest.raises(UndeliverableException, match=r"host at .* has gone"):
            await old.stop_when_signal()


async def test_a_named_store_replaces_the_default_and_forgets_an_earlier_host(address, monkeypatch, tmp_path, postgres):  # noqa: F811
    monkeypatch.setenv("FOLKMOOT_STORE", postgres.new_database())
    monkeypatch.setattr(HostConnection, "DEFAULT_GRPC_CONFIG", [(SEND, 100), (RECEIVE, 1)])
    old = GrpcWorkerAgentRuntime(address)
    async with hosting(address):
        await old.start()
        await Clerk.register(old, "clerk", Clerk)

    async with hosting(address), working(address, "clerk", config=[(RECEIVE, 1000)]) as new:
        assert await send(new, "hi", "clerk/a") == Text("a")
        with pytest.raises(UndeliverableException, match=f"{SEND} on this worker is 100"):
            await send(new, "." * 100, "clerk/a")
        with pytest.raises(UndeliverableException, match="no worker on postgresql://") as unknown:
            await send(new, "hi", "nobody/a")
        await old.stop()
    assert postgres.password not in str(unknown.value)
    assert not (tmp_path / "state").exists()


async def test_a_send_ends_when_its_own_worker_stops_or_the_host_has_gone(address, monkeypatch):
    monkeypatch.setattr("folkmoot.compat.autogen_ext.runtimes.grpc._session.SILENT_SECONDS", 6)
    worker = GrpcWorkerAgentRuntime(address)
    async with hosting(address):
        await worker.start()
        await Clerk.register(worker, "clerk", Clerk)
        busy = await clerk(worker, "clerk/a")
        async with working(address) as sender:
            waiting = asyncio.create_task(send(sender, "wait", "clerk/a"))
            await until(lambda: busy.heard)
        with pytest.raises(UndeliverableException, match="stopped before the answer"):
            await waiting
        busy.go.set()

    with pytest.raises(UndeliverableException, match="has gone"):
        async with asyncio.timeout(120):
            while await send(worker, "hi", "clerk/b"):  # no message passes through the host, so it is missed later
                await asyncio.sleep(0.2)
    await worker.stop()


def test_a_program_that_stops_nothing_still_ends_and_leaves_nothing(address, core_program, scripted_server, tmp_path):
    scripted_server()
    program = core_program("""
        from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime, GrpcWorkerAgentRuntimeHost

        async def main():
            GrpcWorkerAgentRuntimeHost(sys.argv[1]).start()
            await (worker := GrpcWorkerAgentRuntime(sys.argv[1])).start()
            await RoutedAgent.register(worker, "idle", lambda: RoutedAgent("Idles."))

        asyncio.run(main())
    """)

    ended = program.run(arguments=[address])

    assert ended.returncode == 0
    assert "Traceback" not in ended.stderr
    assert not list((tmp_path / "state/folkmoot/autogen").iterdir())


async def test_a_worker_with_no_host_gives_up_and_can_try_again(address, monkeypatch):
    monkeypatch.setattr("folkmoot.compat.autogen_ext.runtimes.grpc._session.CONNECT_SECONDS", 0.3)
    worker = GrpcWorkerAgentRuntime(address)

    for _ in range(2):
        with pytest.raises(ConnectionError, match="No host answered"):
            await worker.start()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"extra_grpc_config": [("grpc.keepalive_time_ms", 1)]}, f"grpc.keepalive_time_ms. Use only {SEND}"),
        ({"extra_grpc_config": [(SEND, "10MB")]}, "a number of bytes"),
        ({"payload_serialization_format": "application/x-protobuf"}, "x-protobuf. Use JSON"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(options, problem):
    with pytest.raises(ValueError, match=problem):
        GrpcWorkerAgentRuntime(f"localhost:{free_port()}", **options)
