"""The lasting conversation of an agent that is an actor, and taking deleted runs out of it."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields

from folkmoot.messages import Message
from folkmoot.run.conversations import forget_parts
from folkmoot.store import Store
from folkmoot.store.base import save_record
from folkmoot.store.conversations import StoredConversation, StoredPart
from folkmoot.store.sql import Script, Sql


@dataclass(slots=True)
class History:
    """An agent actor's state. Its conversation is the `stored` parts in the store, and then the `latest`.

    A part waits here until the next message, so that it is committed with its own, or not at all. Format 1 kept the
    whole transcript here, as `messages`.
    """

    messages: list[Message] = field(default_factory=list)
    stored: int = 0
    latest: list[str] = field(default_factory=list)
    heard_in: str = ""  # the run that added the latest, with which `delete` removes it

    def hand_over(self) -> list[StoredPart]:
        """Give up the latest parts, as the rows that the caller must add to the store."""
        parts = [StoredPart(place, self.heard_in, data) for place, data in enumerate(self.latest, self.stored)]
        self.stored, self.latest, self.heard_in = self.stored + len(parts), [], ""
        return parts


def forget_in_actors(store: Store, run_ids: Collection[str]) -> Script[None]:
    """Remove the parts that these runs added."""
    parts = yield Sql("SELECT id, run_id FROM conversations WHERE id LIKE 'actor:%'")
    with_such_parts = {key for key, run_id in parts if run_id in run_ids}
    states = yield Sql(
        """SELECT key, version, value FROM records WHERE key LIKE 'actor:%' AND value LIKE '%"heard_in"%'"""
    )
    for key, version, value in states:
        history = _as_history(value)
        if not history or not (key in with_such_parts or history.heard_in in run_ids):
            continue
        conversation = StoredConversation(store, key.removeprefix("actor:"), of_actor=True)
        for part in history.hand_over():
            yield conversation.adding(part)
        yield save_record(key, version, json.dumps(asdict(history)))
        yield from forget_parts(conversation, run_ids)


def _as_history(state: str) -> History | None:
    """None for the state of any other kind of actor. The store doesn't say which kind a state is of."""
    values = json.loads(state)
    is_history = isinstance(values, dict) and values.keys() == {one.name for one in fields(History)}
    return History(**values) if is_history else None
