"""What runs have sent to actors, for deleting it with them.

A message that a run sends has the idempotency key of its step as its id, unless it was given one, and all of a run's
keys begin alike. The run of a handler has the id of its message.
"""

from __future__ import annotations

from collections.abc import Sequence

from folkmoot.errors import RunLocked
from folkmoot.store import RunInfo, Store
from folkmoot.store.runs import COLUMNS
from folkmoot.store.sql import Script, Sql
from folkmoot.values import fingerprint

_HELD_SECONDS = 60  # after this long with no word from a shard's owner, its handlers are not running


def runs_of_handlers(store: Store, runs: Sequence[RunInfo]) -> Script[list[RunInfo]]:
    """The runs that these have set off by their messages, those that they set off in turn, and so on."""
    found, senders = {run.id: run for run in runs}, list(runs)
    known = len(found)
    while senders:
        text = f"SELECT {COLUMNS} FROM runs WHERE id BETWEEN ? AND ?{store.row_lock}"
        for run in map(RunInfo.from_row, (yield Sql(text, [_ids_sent_by(senders.pop())]))):
            if run.id not in found:
                found[run.id] = run
                senders.append(run)
    return list(found.values())[known:]


def delete_mail(store: Store, runs: Sequence[RunInfo], id: str | None) -> Script[bool]:
    """Delete the messages that began these runs, those that they sent, and any with `id`, handled or not.

    Return whether one had that id.
    """
    is_in_hand = f"holder IN (SELECT id FROM shards WHERE seen > {store.dialect.now} - {_HELD_SECONDS})"
    text = f"DELETE FROM letters WHERE id = ? OR id BETWEEN ? AND ? RETURNING id, {is_in_hand}"
    wanted = [(run.id, *_ids_sent_by(run)) for run in runs] + ([(id, id, id)] if id else [])
    deleted = {}
    for params in wanted:
        deleted.update(dict((yield Sql(text, [params]))))
    for message_id, in_hand in deleted.items():
        if in_hand:
            raise RunLocked(
                f'A worker is handling "{message_id}", so nothing was deleted. Try again when it has ended.'
            )
    return id in deleted


def _ids_sent_by(run: RunInfo) -> tuple[str, str]:
    """The lowest and the highest."""
    start = fingerprint(run.id, run.created)
    return start + "0" * len(start), start + "f" * len(start)
