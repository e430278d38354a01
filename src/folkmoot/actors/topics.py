"""Who subscribes to each topic: actor types, whose key the publisher chooses, and single actors."""

from __future__ import annotations

import json

from folkmoot.actors.addresses import ActorId
from folkmoot.store import Store


async def set_subscribed(store: Store, topic: str, subscriber: str | ActorId, subscribed: bool) -> None:
    entry = subscriber if isinstance(subscriber, str) else list(subscriber)
    while True:
        version, text = await store.load(f"topic:{topic}")
        entries = json.loads(text or "[]")
        if (entry in entries) == subscribed:
            return
        entries = [*entries, entry] if subscribed else [one for one in entries if one != entry]
        if await store.save({f"topic:{topic}": (version, json.dumps(entries))}):
            return


async def subscribers(store: Store, topic: str, key: str) -> list[ActorId]:
    entries = json.loads((await store.load(f"topic:{topic}"))[1] or "[]")
    return list(dict.fromkeys(ActorId(one, key) if isinstance(one, str) else ActorId(*one) for one in entries))
