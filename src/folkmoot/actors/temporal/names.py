"""The names of task queues and workflows."""

from dataclasses import dataclass

from folkmoot.values import fingerprint


@dataclass(frozen=True, slots=True)
class Names:
    """Most include the store's id, so that a worker is never offered a shard of another store."""

    store_id: str

    def type_queue(self, type: str) -> str:
        """Every worker of the type polls it, whatever its store. Mailboxes of format 1 run on it."""
        return f"folkmoot/{type}"

    def shard_queue(self, type: str) -> str:
        """Where the type's shards are offered."""
        return f"folkmoot/{type}/{self.store_id}"

    @staticmethod
    def type_of(queue: str) -> str:
        """The type to which either queue belongs."""
        return queue.split("/")[1]

    def shard_workflow(self, type: str, shard: str) -> str:
        """The id of the workflow that keeps a shard owned."""
        return f"folkmoot/{self.store_id}/{type}/{shard}"

    def mailbox_workflow(self, type: str, key: str) -> str:
        """The id that format 1 gave an actor's mailbox."""
        return f"folkmoot/{self.store_id}/{type}/{key[:60]}/{fingerprint(key)}"
