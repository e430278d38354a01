"""A piece of work that can be run: an agent's or chat's task, a graph's walk, or a call to a step."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from folkmoot.events import RunStarted
from folkmoot.journal.past import Past
from folkmoot.models import Model
from folkmoot.result import Result
from folkmoot.run.arguments import Arguments
from folkmoot.run.hooks import Hooks
from folkmoot.run.scope import Scope
from folkmoot.values import plain

MAX_DEPTH = 10


@dataclass(slots=True)
class Job:
    """Work that has been checked, and not yet started.

    Attributes:
        name: What the journal calls it.
        of: What kind of thing it is, such as "agent" or "step".
        fingerprint: Stands for its input. A replay with another one stops.
        body: Does the work. It fills in the result as it goes, so that a failure still has what came before.
        title: Its task, for listings.
        input: What is stored to resume it from.
        models: Checked before anything starts.
        edges: Who may follow whom, for the viewer.
        max_depth: How deeply agents and chats may nest under it.
        output: Turns the result's output into the JSON that is stored.
        label: Stands for its name in listings.
        arguments: A step's, from which its fingerprint came.
        task: Its text, if `on_input` hooks have yet to see it.
        hooks: Its own.
        added: What it adds to a conversation beside its messages. Its body fills this in.
        as_stored: Gives the job of another run of the same team. Only one that can hold a conversation has it.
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
    arguments: Arguments | None = None
    task: str | None = None
    hooks: Sequence[Hooks] = ()
    added: Past = field(default_factory=Past)
    as_stored: Callable[[str, RunStarted | None], Job] | None = None

    def fingerprint_in(self, format: int) -> str:
        """Its fingerprint, by the rule of the format in which the run began."""
        return self.arguments.format_1_fingerprint() if self.arguments and format == 1 else self.fingerprint
