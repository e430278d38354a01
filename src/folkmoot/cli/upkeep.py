"""`migrate`: looking after a store."""

from __future__ import annotations

import click

from folkmoot.cli.options import shown_store, store_option
from folkmoot.run.manage import on_store
from folkmoot.store.migrations import FORMAT_VERSION


@click.command()
@store_option
def migrate(store: str) -> None:
    """Bring a store to this release's format, as its first write would. Older releases can't use it afterwards."""
    old_format, done = on_store(store, lambda opened: opened.migrate())
    if old_format == FORMAT_VERSION:
        click.echo(f"{shown_store(store)} already has format {FORMAT_VERSION}. Nothing was changed.")
        return
    click.echo(f"Migrated {shown_store(store)} from format {old_format} to format {FORMAT_VERSION}.")
    for sentence in done:
        click.echo(f"  {sentence}")
