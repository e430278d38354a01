"""Finding runs by words of their id, name or task.

The databases fold only some scripts' letter case, and each its own way, so both sides of a search are folded here.
"""

from __future__ import annotations

from unicodedata import normalize

from folkmoot.store.sql import Sql, short, storable

INSERT_WORDS = "INSERT INTO words (run, folded) VALUES (?, ?)"


def words(*texts: str) -> list[str]:
    """The distinct words of `texts`, with no trace of letter case, width or how an accent was typed."""
    folded = normalize("NFKC", storable(" ".join(texts))).casefold()
    return list(dict.fromkeys(folded.replace("ı", "i").replace("i\u0307", "i").split()))


def patterns(search: str) -> list[str]:
    """A pattern for `LIKE ... ESCAPE '!'` for each word of `search`."""
    return ["%" + word.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%" for word in words(search)]


def retitle(key: int, run_id: str, name: str, task: str) -> list[Sql]:
    """The statements that list a run under `task`, where that could not be stored when the run was created."""
    return [
        Sql("UPDATE runs SET task = ? WHERE key = ?", [(short(task), key)]),
        Sql("UPDATE words SET folded = ? WHERE run = ?", [(" ".join(words(run_id, name, task)), key)]),
    ]
