"""`migrate` and `delete`: looking after a store."""

from __future__ import annotations

import click

from folkmoot.cli.filters import label_option
from folkmoot.cli.options import shown_store, store_option
from folkmoot.errors import counted
from folkmoot.run import deletion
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


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--conversation-id", metavar="ID", help="Delete this conversation, and its runs.")
@label_option("Delete the runs with this label.")
@store_option
def delete(run_id: str | None, conversation_id: str | None, labels: dict[str, str], store: str) -> None:
    """Delete the runs that match all that is given, and their forks, leaving none of their text. There is no undo."""
    count = deletion.delete(store=store, run_id=run_id, conversation_id=conversation_id, labels=labels)
    click.echo(f"Deleted {counted(count, 'run')}.")
