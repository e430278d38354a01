"""`status`: how a cluster is doing. All of it is in the store, so it needs no Temporal."""

from __future__ import annotations

from datetime import timedelta

import click

from folkmoot.actors.addresses import default_store
from folkmoot.cli.options import json_option
from folkmoot.cli.screen import Screen, print_json, table, text
from folkmoot.run.manage import on_store
from folkmoot.store import Store
from folkmoot.store.shards import Shards, TypeStatus


@click.command()
@click.option(
    "--address",
    envvar="TEMPORAL_ADDRESS",
    default="localhost:7233",
    metavar="HOST:PORT",
    help="The workers' Temporal server, which picks the default store.",
)
@click.option(
    "--store",
    metavar="PATH|URL",
    help="The workers' store. Default: FOLKMOOT_STORE, else the file that this machine's runtimes share.",
)
@json_option
def status(address: str, store: str | None, as_json: bool) -> None:
    """Show each actor type's workers, shards, backlog and oldest waiting message.

    The backlog is every message and submitted run that has not ended, and "in hand" is how many of them have begun.
    """

    async def read(opened: Store) -> tuple[str, list[TypeStatus]]:
        return str(opened), await Shards(opened).status()

    name, types = on_store(store or default_store(address), read)
    if as_json:
        print_json([one._asdict() for one in types])
        return
    screen = Screen()
    if not types:
        screen.print(text(f"No worker has registered a type on {name}."))
        return
    listing = table("type", "workers", "shards owned", "backlog", "in hand", "oldest", numbers=5)
    for one in types:
        listing.add_row(
            text(one.type, "bold"),
            text(f"{len(one.workers):,}", "" if one.workers else "red"),
            text(f"{one.owned_shards:,} of {one.shards:,}", "yellow" if one.owned_shards < one.shards else ""),
            text(f"{one.backlog:,}"),
            text(f"{one.in_hand:,}"),
            text("-" if one.oldest_seconds is None else str(timedelta(seconds=round(one.oldest_seconds)))),
        )
    screen.print_block(listing)
