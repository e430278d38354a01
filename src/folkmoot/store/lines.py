"""Each actor's messages wait in a line, which has a number. A shard is a range of those numbers."""

import hashlib

LINES = 2**62

# The conditions of the partial indexes. A look-up by id leaves out `place`, which keeps it to the primary key.
IN_LINE = "receipt IS NULL AND place IS NOT NULL"
HELD = f"{IN_LINE} AND holder IS NOT NULL"


def line_of(actor: str) -> int:
    """Two actors that shared a line would only take turns."""
    return int.from_bytes(hashlib.blake2b(actor.encode(), digest_size=8).digest()) % LINES
