"""Taking runs out of the lasting conversations of agents that are actors, when those runs are deleted.

Such an actor keeps its latest part in its own state until the next message, so that part is moved out first.
"""

from __future__ import annotations

import json
from collections.abc import Collection

from folkmoot.run.conversations import forget_parts
from folkmoot.store import Store
from folkmoot.store.base import save_record
from folkmoot.store.conversations import StoredConversation, StoredPart
from folkmoot.store.sql import Script, Sql


def forget_in_actors(store: Store, run_ids: Collection[str]) -> Script[None]:
    """Remove the parts that these runs added."""
    parts = yield Sql("SELECT id, run_id FROM conversations WHERE id LIKE 'actor:%'")
    with_such_parts = {key for key, run_id in parts if run_id in run_ids}
    states = yield Sql(
        """SELECT key, version, value FROM records WHERE key LIKE 'actor:%' AND value LIKE '%"heard_in"%'"""
    )
    for key, version, value in states:
        state = json.loads(value)
        is_an_agents = isinstance(state, dict) and state.keys() == {"messages", "stored", "latest", "heard_in"}
        if not is_an_agents or not (key in with_such_parts or state["heard_in"] in run_ids):
            continue
        conversation = StoredConversation(store, key.removeprefix("actor:"), of_actor=True)
        for place, data in enumerate(state["latest"], state["stored"]):
            yield conversation.adding(StoredPart(place, state["heard_in"], data))
        state |= {"stored": state["stored"] + len(state["latest"]), "latest": [], "heard_in": ""}
        yield save_record(key, version, json.dumps(state))
        yield from forget_parts(conversation, run_ids)
