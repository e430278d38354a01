"""`folkmoot serve`."""

from __future__ import annotations

import asyncio
import signal
import sys
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from folkmoot.cli.budgets import budgets_from, key_options
from folkmoot.cli.options import limit_options, model_option, on_change_option, shown_store, store_option
from folkmoot.errors import ConfigError
from folkmoot.messages import printable

if TYPE_CHECKING:
    from folkmoot.run.options import OnChange


@click.command()
@click.argument("teams", nargs=-1, metavar="[TEAM]...")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs a token.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, show_default=True, metavar="N", help="0 takes a free one."
)
@click.option("--token", envvar="FOLKMOOT_TOKEN", help="What clients must send. Default: FOLKMOOT_TOKEN, else none.")
@click.option("--max-runs", type=int, default=200, show_default=True, metavar="N", help="Do at most N runs at once.")
@click.option("--stdio", is_flag=True, help="Speak MCP on standard input and output, and listen on no port.")
@store_option
@model_option
@on_change_option("continue")
@limit_options
@key_options
def serve(
    teams: tuple[str, ...],
    host: str,
    port: int,
    token: str | None,
    max_runs: int,
    stdio: bool,
    store: str,
    model: str | None,
    on_change: OnChange,
    **limits: Any,
) -> None:
    """Serve teams over the HTTP API, OpenAI's API, MCP, AG-UI and A2A, with the viewer.

    Every run in the store is shown. Each TEAM, a team file or file.py:name, can also be started, answered and resumed.
    The limits apply to each run, and a request can only lower them.
    """
    from folkmoot.otel import traced_from_environment
    from folkmoot.server import create_app
    from folkmoot.server.guard import is_loopback
    from folkmoot.server.hosting import host_app
    from folkmoot.teamfile import load_team

    if stdio and not teams:
        raise ConfigError("--stdio offers each team as a tool, so give it at least one.")
    if token is None and not is_loopback(host):
        raise ConfigError(
            f'Others could reach the server on "{host}" and spend your money, so it needs a token. '
            "Set FOLKMOOT_TOKEN to a long random text, or leave out --host."
        )
    with redirect_stdout(sys.stderr):  # programs read our output, and a team's code may print
        loaded = [load_team(team, model) for team in teams]
    for team in loaded:
        if team.lacks:
            raise team.lacks[0]
    app = create_app(
        loaded, store=store, budget=budgets_from(limits), token=token, max_runs=max_runs, on_change=on_change
    )
    names = list(app.state.service.teams.by_name)

    def announce(address: str) -> None:
        lines = [
            f"Serving on {address}",
            f"Store: {shown_store(store)}",
            f"Teams: {', '.join(names) or 'none, so it only shows runs'}",
            *(f"  {title:<8}{where}" for title, where in _ways_in(address, names)),
            "Ctrl-C stops it.",
        ]
        click.echo(printable("\n".join(lines)))

    # uvicorn raises the signal again once it has stopped. As Ctrl-C, that lets us close the store and send traces.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with traced_from_environment():
        if stdio:
            from folkmoot.server.protocols.mcp import over_stdio

            with suppress(KeyboardInterrupt):
                asyncio.run(over_stdio(app.state.service))
        else:
            host_app(app, host, port, announce)


def _ways_in(address: str, teams: list[str]) -> list[tuple[str, str]]:
    from folkmoot.server.protocols import PROTOCOLS

    ways = [("Viewer", address), ("API", f"{address}api")]
    team = quote(teams[0]) if len(teams) == 1 else "TEAM"
    for protocol in PROTOCOLS if teams else ():
        missing = f'off: in your clone, run pip install ".[{protocol.extra}]"'
        ways.append(
            (protocol.title, address + protocol.address.format(team=team) if protocol.is_installed else missing)
        )
    return ways
