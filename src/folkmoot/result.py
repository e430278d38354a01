"""What a run gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

from folkmoot.messages import Message
from folkmoot.usage import Usage
from folkmoot.values import OPTIONAL, plain

T = TypeVar("T")

Reason = Literal[
    "done",
    "consensus",
    "max_turns",
    "max_rounds",
    "stalled",
    "dead_end",
    "budget",
    "waiting",
    "cancelled",
    "failed",
    "blocked",
]

UNFINISHED = ("budget", "waiting", "cancelled", "failed")  # the reasons from which a run can resume


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a run ended. `by` names the member, limit or hook that ended it.

    `detail` is why a hook blocked it or, for an item of a batch, the error that ended it.
    """

    reason: Reason
    by: str | None = None
    detail: str | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True, slots=True)
class Question:
    """What a paused run waits for. Answer it with `answers={question.id: ...}`.

    `about` is the human member, the tool or the chat. If there are `options`, the answer must be one of them.
    `arguments` are those of a tool call that waits for approval.
    """

    id: str
    kind: Literal["message", "speaker", "approval", "in_doubt"]
    about: str
    prompt: str
    options: tuple[str, ...] = ()
    arguments: dict[str, Any] | None = field(default=None, hash=False, metadata=OPTIONAL)


@dataclass(slots=True, init=False)
class Approve:
    """An answer that approves a tool call with some of its arguments changed, as in `Approve(amount=50)`."""

    changes: dict[str, Any]

    def __init__(self, /, **changes: Any) -> None:
        self.changes = changes


Answer = str | bool | Approve | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Agreement:
    """Where a discussion stands. Until it is `reached`, `answer` is only the leading proposal."""

    reached: bool
    answer: Any
    agreed: tuple[str, ...]
    objections: dict[str, str]

    def stored(self) -> Agreement:
        return replace(self, answer=plain(self.answer))


@dataclass(slots=True)
class Result(Generic[T]):
    """What a run gives back. An error that ends a run has one too, with all that came before it.

    Attributes:
        output: The answer: text, or the parsed object. For a graph, its last state.
        messages: The transcript. The task is from "user", after any earlier messages.
        stop: Why it ended.
        usage: What it used, with everything nested in it and every earlier attempt.
        run_id: The one given, or a new one.
        pending: The questions that it waits for.
        agreement: Where the discussion stands, under `stop.consensus`.
    """

    output: T
    messages: list[Message]
    stop: Stop
    usage: Usage
    run_id: str
    pending: list[Question] = field(default_factory=list)
    agreement: Agreement | None = None

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        fields: dict[str, Any] = plain(self)
        return fields
