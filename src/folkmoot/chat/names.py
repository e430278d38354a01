"""Reading which member a model has named."""

from __future__ import annotations

from collections.abc import Iterable

from folkmoot.agent.reading import find_word, json_values, without_thinking
from folkmoot.members.labels import fold


def named_in(reply: str, names: Iterable[str]) -> str | None:
    """The one member that `reply` names, or None if it names none or several. The longest match wins."""
    by_fold = {fold(name): name for name in names}
    text = without_thinking(reply)
    for value in json_values(text):
        field = value.get("next") if isinstance(value, dict) else value
        if isinstance(field, str) and fold(field) in by_fold:
            return by_fold[fold(field)]
    text = fold(text)
    spans = sorted((start, -end, name) for word, name in by_fold.items() for start, end in find_word(text, word))
    found, covered = set(), 0
    for _, negative_end, name in spans:
        if -negative_end > covered:
            found.add(name)
            covered = -negative_end
    return found.pop() if len(found) == 1 else None
