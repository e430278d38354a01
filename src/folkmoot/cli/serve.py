"""`folkmoot serve`."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING, Any

import click

from folkmoot.cli.options import budget_from, limit_options, model_option, on_change_option, shown_store, store_option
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
@store_option
@model_option
@on_change_option("continue")
@limit_options
def serve(
    teams: tuple[str, ...],
    host: str,
    port: int,
    token: str | None,
    max_runs: int,
    store: str,
    model: str | None,
    on_change: OnChange,
    **limits: Any,
) -> None:
    """Serve the HTTP API and the viewer.

    Every run in the store is shown. Each TEAM, a team file or file.py:name, can also be started, answered and resumed.
    The limits apply to each run, and a request can only lower them.
    """
    from folkmoot.otel import traced_from_environment
    from folkmoot.server import create_app
    from folkmoot.server.guard import is_loopback
    from folkmoot.server.hosting import host_app
    from folkmoot.teamfile import load_team

    if token is None and not is_loopback(host):
        raise ConfigError(
            f'Others could reach the server on "{host}" and spend your money, so it needs a token. '
            "Set FOLKMOOT_TOKEN to a long random text, or leave out --host."
        )
    loaded = [load_team(team, model) for team in teams]
    for team in loaded:
        if team.lacks:
            raise team.lacks[0]
    app = create_app(
        loaded, store=store, budget=budget_from(limits), token=token, max_runs=max_runs, on_change=on_change
    )
    names = ", ".join(app.state.service.teams.by_name) or "none, so it only shows runs"

    def announce(address: str) -> None:
        click.echo(printable(f"Serving on {address}\nStore: {shown_store(store)}\nTeams: {names}\nCtrl-C stops it."))

    # uvicorn raises the signal again once it has stopped. As Ctrl-C, that lets us close the store and send traces.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with traced_from_environment():
        host_app(app, host, port, announce)
