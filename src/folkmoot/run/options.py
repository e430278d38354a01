"""A run's options: one value, made where the run is asked for and passed down.

To add one, give it a key in `RunOptions` and a field in `Options`. Every step of the run can then read it as
`scope.run.options`.
"""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypedDict, get_args

from folkmoot.budget import Budgets, check_budget, keyed_over
from folkmoot.errors import ConfigError, suggest
from folkmoot.journal.writer import Journal, Listener
from folkmoot.messages import Message, encodable
from folkmoot.result import Answer, Question
from folkmoot.run.labels import check_labels
from folkmoot.store import StoreSpec, Tags

MAX_CONVERSATION_ID = 500  # characters

OnChange = Literal["stop", "continue"]
Asker = Callable[[Question], Awaitable[str | None]]


class BatchOptions(TypedDict, total=False):
    """The options of `map`, which every run takes. `Runnable.run` says what each means."""

    budget: Budgets
    store: StoreSpec
    deps: Any
    on_change: OnChange | None
    labels: Mapping[str, str] | None


class ResumeOptions(BatchOptions, total=False):
    """The options of `resume`."""

    answers: Mapping[str, Answer] | None


class RunOptions(ResumeOptions, total=False):
    """The options of `run`: those of `resume`, and those that a resumed run takes from its journal."""

    run_id: str | None
    history: Sequence[Message] | None
    conversation_id: str | None


@dataclass(slots=True)
class Options:
    """How to run a job: the options of `run`, then those for the command line, the server and workers."""

    budget: Budgets = None
    store: StoreSpec = None
    run_id: str | None = None
    deps: Any = None
    answers: Mapping[str, Answer] | None = None
    _: KW_ONLY
    on_change: OnChange | None = None  # None is "stop", or for a nested run whatever holds around it
    labels: Mapping[str, str] | None = None
    conversation_id: str | None = None

    listener: Listener | None = None  # called with every event; replies are streamed when there is one
    on_stored: Callable[[Journal], None] | None = None  # called once this attempt has stored something new
    ask: Asker | None = None  # gets an answer on the spot, or None to pause
    source: dict[str, Any] | None = None  # how to load the job again
    attempt: int = 0  # a worker's later attempt takes the run even from a live earlier one
    caller: str | None = None  # the id of the server's caller who owns a new run
    batch_id: str | None = None
    distrusts_history: bool = False  # a client sent it, so whatever it says of its speakers, it is all input
    senders_hooks: Sequence[str] = ()  # the classes of those around the run that asked for this one

    def tags(self) -> Tags:
        """What a new run is filed under."""
        budgets = keyed_over((), self.budget)
        return Tags(
            labels=dict(self.labels or {}),
            conversation_id=self.conversation_id,
            budgets=budgets,
            caller=self.caller,
            batch_id=self.batch_id,
        )

    def check(self) -> None:
        """Refuse a value that no run could use."""
        check_budget(self.budget)
        check_labels(self.labels)
        if self.run_id is not None:
            check_run_id(self.run_id)
        if self.conversation_id is not None:
            check_conversation_id(self.conversation_id)
        if self.on_change is not None:
            check_on_change(self.on_change)


def new_run_id() -> str:
    """An id for a run that was given none."""
    return os.urandom(6).hex()


def check_run_id(run_id: object) -> None:
    """Refuse what can't name a run."""
    if not (isinstance(run_id, str) and run_id.strip() and run_id.isprintable() and len(run_id) <= 200):
        raise ConfigError(f"A run id is 1 to 200 printable characters, not {run_id!r}.")


def check_conversation_id(id: object) -> None:
    """Refuse what can't name a conversation in every store."""
    if not (isinstance(id, str) and 0 < len(id) <= MAX_CONVERSATION_ID and "\0" not in id and encodable(id) == id):
        raise ConfigError(
            f"A conversation id is text of 1 to {MAX_CONVERSATION_ID} characters, without NUL, not {id!r:.80}."
        )


def check_on_change(on_change: object) -> None:
    """Refuse anything but "stop" and "continue"."""
    if on_change not in get_args(OnChange):
        raise ConfigError(f"on_change={on_change!r} is not a choice. {suggest(str(on_change), get_args(OnChange))}")
