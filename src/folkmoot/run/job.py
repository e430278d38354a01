"""What can be run, and how."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from folkmoot.models import Model
from folkmoot.result import Result
from folkmoot.run.scope import Scope
from folkmoot.values import plain

MAX_DEPTH = 10


@dataclass(slots=True)
class Job:
    """Something to run. `body` fills in the result as it goes, so that a failure still has what came before.

    `fingerprint` covers its arguments. `input` is stored, to resume from. `models` are checked before anything starts.
    `output` turns the result's output into the JSON that is stored. `label` stands for its name in listings.
    """

    name: str
    of: str
    fingerprint: str
    body: Callable[[Scope, Result[Any]], Awaitable[None]]
    title: str = ""
    input: dict[str, Any] | None = None
    models: Sequence[Model] = ()
    edges: dict[str, list[str]] | None = None
    max_depth: int = MAX_DEPTH
    output: Callable[[Any], Any] = plain
    label: str = ""
