"""The store's formats. Each is made from the one before, and a new store goes through them all.

A released migration is never edited: a change to the tables is a new file here, and a new line in `MIGRATIONS`.
"""

from __future__ import annotations

from collections.abc import Callable

from folkmoot.store.migrations import format_1, format_2
from folkmoot.store.sql import Dialect, Script

Migration = Callable[[Dialect], Script[list[str]]]
"""Yields its statements, and returns a sentence for each thing that it did."""

MIGRATIONS: tuple[Migration, ...] = (format_1.migrate, format_2.migrate)
FORMAT_VERSION = len(MIGRATIONS)
