"""`host` and `worker`: the two kinds of process that a cluster adds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from folkmoot.cli.options import on_change_option

if TYPE_CHECKING:
    from folkmoot.actors import Runtime


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=7233, show_default=True, metavar="N", help="The port.")
@click.option("--ip", default="127.0.0.1", show_default=True, metavar="IP", help="The address to listen on.")
@click.option(
    "--data", default=".folkmoot/temporal.db", show_default=True, metavar="PATH", help="Where it keeps its queues."
)
def host(port: int, ip: str, data: str) -> None:
    """Start a Temporal server for development, with the "temporal" program on PATH.

    It has no TLS and no authentication, so anyone who can reach its port can use it.
    """
    import asyncio

    from folkmoot.actors.temporal.devserver import DevServer

    async def serve() -> None:
        server, stopped = DevServer(port, ip, data), asyncio.Event()
        _on_signal(stopped.set)
        server.start()
        try:
            await server.ready()
            click.echo(f"Temporal is listening on {server.address}, with its data in {data}.", err=True)
            while not stopped.is_set():
                server.check()
                await asyncio.sleep(0.2)
        finally:
            await server.stop()

    asyncio.run(serve())


@click.command()
@click.argument("references", metavar="FILE.py:NAME...", nargs=-1, required=True)
@click.option(
    "--address",
    envvar="TEMPORAL_ADDRESS",
    default="localhost:7233",
    metavar="HOST:PORT",
    help="The Temporal server. Default: TEMPORAL_ADDRESS, else localhost:7233.",
)
@click.option(
    "--store",
    metavar="PATH|URL",
    help="The senders' store. Default: FOLKMOOT_STORE, else the file that this machine's runtimes share.",
)
@click.option(
    "--namespace", envvar="TEMPORAL_NAMESPACE", default="default", metavar="NAME", help="Temporal's namespace."
)
@click.option("--tls/--no-tls", default=None, help="Connect over TLS. Default: only with a key in TEMPORAL_API_KEY.")
@click.option(
    "--max-message-bytes", type=int, default=64_000_000, show_default=True, metavar="N", help="The size limit."
)
@click.option("--drain-seconds", type=float, default=30, show_default=True, metavar="N", help="The wait on SIGTERM.")
@click.option(
    "--concurrency", type=click.IntRange(1), metavar="N", help="The most handlers and runs in flight. Default: no cap."
)
@on_change_option("continue")
def worker(references: tuple[str, ...], address: str, **settings: Any) -> None:
    """Serve actors and teams from a Temporal server.

    NAME is an Actor class, Agent, Chat, Graph or step, which is served under that name in lower case. It can also be an
    async function that is given the runtime, and registers what it likes.

    On SIGTERM or Ctrl-C the worker takes no more messages, and lets those in hand finish. A second signal hands them
    to other workers at once.
    """
    import asyncio
    import logging
    import os
    from contextlib import suppress

    from folkmoot.actors import Runtime
    from folkmoot.otel import traced_from_environment
    from folkmoot.teamfile import load_object

    runtime = Runtime(address, api_key=os.environ.get("TEMPORAL_API_KEY") or None, **settings)
    found = {reference: load_object(reference) for reference in references}
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")

    async def serve() -> None:
        async with runtime:
            for reference, one in found.items():
                await _register(runtime, reference.rpartition(":")[2].strip().lower(), one)
            _on_signal(runtime.stop)
            click.echo(f"Serving {', '.join(references)} from {address}, with the store {runtime.store}.", err=True)
            await runtime.serve()
            click.echo("Finishing the messages in hand.", err=True)
            if task := asyncio.current_task():
                _on_signal(task.cancel)

    with traced_from_environment(), suppress(asyncio.CancelledError):
        asyncio.run(serve())


async def _register(runtime: Runtime, name: str, found: Any) -> None:
    import inspect

    from folkmoot.errors import ConfigError

    if not inspect.isfunction(found):
        await runtime.register(name, found)
    elif inspect.iscoroutinefunction(found) and len(inspect.signature(found).parameters) == 1:
        await found(runtime)
    else:
        raise ConfigError(f'To set up a worker, write "async def {found.__name__}(runtime)" and call runtime.register.')


def _on_signal(act: Callable[[], object]) -> None:
    import asyncio
    import signal

    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(act))
