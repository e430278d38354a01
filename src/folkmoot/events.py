"""What happens in a run. The journal stores these, and streams, the CLI, traces and totals all read them.

`step` places an event in the call tree: "3.0" is the first call within step "3", and "" is the run itself.
A stored field may gain siblings with defaults, but is never renamed or removed.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from folkmoot.documents import Document
from folkmoot.messages import Image, Message
from folkmoot.result import Agreement, Question, Reason, Result
from folkmoot.usage import Tokens, Usage

__all__ = [
    "Answered",
    "Asked",
    "CallEnded",
    "CallStarted",
    "Caught",
    "Event",
    "Finished",
    "Forked",
    "Lent",
    "Notice",
    "Reasoning",
    "Recorded",
    "Repaid",
    "Retracted",
    "RunEnded",
    "RunStarted",
    "Said",
    "Setup",
    "Token",
    "ToolEnded",
    "ToolStarted",
    "Trimmed",
    "TurnStarted",
    "Withdrawn",
]

FORMAT = 2  # the rules by which this release names and matches a run's steps


@dataclass(slots=True)
class Event:
    """One thing that happened in a run.

    Attributes:
        step: Its place in the call tree.
        at: When it happened, in seconds since 1970.
        seq: Its place in the journal, from 1.
        origin: The names of the nested runs that it came from, outermost first.
        replayed: Whether it happened before this run was resumed.
    """

    kind: ClassVar[str]
    step: str
    at: float = field(default=0, kw_only=True, compare=False, repr=False)
    seq: int = field(default=0, kw_only=True, compare=False, repr=False)
    origin: tuple[str, ...] = field(default=(), kw_only=True, compare=False)
    replayed: bool = field(default=False, kw_only=True, compare=False, repr=False)


@dataclass(slots=True)
class RunStarted(Event):
    """An agent, chat, graph or step began. The outermost one says so again each time it is resumed.

    Only the outermost has what it takes to resume: its `input`, the `source` that the CLI or server loaded, whether it
    `has_deps`, and the `format` of the entries that follow.
    """

    kind = "run"
    name: str
    of: str
    fingerprint: str
    budget: dict[str, Any] | None = None
    input: dict[str, Any] | None = None
    source: dict[str, Any] | None = None
    edges: dict[str, list[str]] | None = None
    has_deps: bool = False
    format: int = field(default=1, compare=False)


@dataclass(slots=True)
class RunEnded(Event):
    """A run or nested run ended. `reason`, `by` and `detail` are as in its result's `stop`."""

    kind = "end"
    reason: Reason
    by: str | None = None
    output: Any = None
    agreement: Agreement | None = None
    error: str = ""
    detail: str | None = None


@dataclass(slots=True)
class TurnStarted(Event):
    """A chat picked its next speaker, or a graph its next node. `why` gives the reason in words."""

    kind = "turn"
    speaker: str
    why: str


@dataclass(slots=True)
class Said(Event):
    """A message entered a transcript. `turn` counts members' turns, and is 0 for the task and a supervisor's words.

    It has what the chat made of the turn, which a replay goes by: the `vote` that was counted, the `nominee` whom it
    named or handed off to, and any `stop_words` that a typed reply had beside its JSON.
    """

    kind = "said"
    speaker: str
    text: str
    turn: int = 0
    data: Any = None
    images: tuple[Image, ...] = ()
    vote: str | None = None  # "agree", "object", "propose" or "abstain"
    nominee: str | None = None
    stop_words: tuple[str, ...] = ()
    documents: tuple[Document, ...] = field(default=(), kw_only=True)

    @property
    def message(self) -> Message:
        return Message(self.speaker, self.text, self.data, self.images, documents=self.documents)


@dataclass(slots=True)
class Setup(Event):
    """One version of what an agent's model is told beside the messages. A tool is its name, description and schema.

    `parts` has a fingerprint of each thing that the user set, which is what a replay compares. A version that a deploy
    brought has the `seq` of the one that it `replaces`.
    """

    kind = "setup"
    agent: str
    model: str
    fingerprint: str
    parts: dict[str, str]
    instructions: str = ""
    tools: tuple[tuple[str, str, dict[str, Any]], ...] = ()
    output: dict[str, Any] | None = None
    replaces: int = 0


@dataclass(slots=True)
class CallStarted(Event):
    """A request is about to be sent. It stands at this worst case, in tokens and dollars, until it ends.

    `setup` is the `seq` of its `Setup`, or 0 in format 1. Its `recipe` has what the rest of the journal doesn't tell of
    its messages, if anything.
    """

    kind = "call"
    agent: str
    model: str
    fingerprint: str
    input: int
    cap: int
    usd: float | None = None
    setup: int = 0
    recipe: dict[str, Any] | None = field(default=None, kw_only=True, compare=False, repr=False)


@dataclass(slots=True)
class CallEnded(Event):
    """A request was answered, or failed.

    With an `error` it is spend only, and a resumed run asks again. A tool call is its id, name and arguments.

    If it is `held` for `on_reply` hooks it has no text, which follows in a `Recorded` once it has passed them.
    """

    kind = "reply"
    tokens: Tokens
    usd: float | None = None
    estimated: bool = False
    text: str = ""
    tool_calls: tuple[tuple[str, str, str], ...] = ()
    native: Any = None
    error: str = ""
    held: bool = False


@dataclass(slots=True)
class ToolStarted(Event):
    """A tool is about to run. `attempt` rises each time that it is entered again."""

    kind = "tool"
    agent: str
    name: str
    arguments: str
    attempt: int = 1


@dataclass(slots=True)
class ToolEnded(Event):
    """A tool ended. An `unwound` one was left by a budget stop or a pause within it, and is entered again on resume."""

    kind = "result"
    text: str
    outcome: Literal["ok", "error", "unwound"] = "ok"
    images: tuple[Image, ...] = ()
    documents: tuple[Document, ...] = field(default=(), kw_only=True)


@dataclass(slots=True)
class Asked(Event):
    """A person was asked a question. The run waits until it is `Answered` or `Withdrawn`."""

    kind = "asked"
    question: Question


@dataclass(slots=True)
class Answered(Event):
    """A person answered the question at this step."""

    kind = "answered"
    answer: str


@dataclass(slots=True)
class Withdrawn(Event):
    """The run was cancelled while the question at this step waited. A resume asks it again."""

    kind = "withdrawn"


@dataclass(slots=True)
class Trimmed(Event):
    """An agent's view was cut to fit its model. The transcript stays whole.

    The `dropped` oldest messages, bar the task, gave way to `note`. If `clip` is set, the rest were cut to that size,
    the task among them unless it `spares_task`.
    """

    kind = "trimmed"
    agent: str
    dropped: int
    note: str
    clip: int | None = None
    spares_task: bool = False


@dataclass(slots=True)
class Notice(Event):
    """Something the user may want to know, such as a fallback. `code` is stable."""

    kind = "notice"
    code: str
    text: str


@dataclass(slots=True)
class Recorded(Event):
    """A value that could differ on replay, such as what a function member said."""

    kind = "value"
    name: str
    fingerprint: str
    value: Any = None


@dataclass(slots=True)
class Caught(Event):
    """The step failed and its caller carried on, so it replays as this error. None takes that back."""

    kind = "caught"
    fingerprint: str
    error: dict[str, Any] | None = None


@dataclass(slots=True)
class Lent(Event):
    """Part of the budget went to another process. It counts as spent until it is `Repaid`."""

    kind = "lent"
    allowance: Usage


@dataclass(slots=True)
class Repaid(Event):
    """The process that was `Lent` part of the budget has reported what it used."""

    kind = "repaid"
    usage: Usage


@dataclass(slots=True)
class Forked(Event):
    """The entries before this one were copied from another run, which paid for them."""

    kind = "forked"
    run_id: str
    turn: int


@dataclass(slots=True)
class Token(Event):
    """A piece of a reply's text as it arrives. Never stored."""

    kind = "token"
    speaker: str
    text: str


@dataclass(slots=True)
class Reasoning(Event):
    """A piece of a model's reasoning as it arrives, where its provider shows any. Never stored."""

    kind = "reasoning"
    speaker: str
    text: str


@dataclass(slots=True)
class Retracted(Event):
    """This step's `Token` and `Reasoning` events so far don't count, as when a stream breaks off. Never stored.

    `text` is what those `Token` events added up to.
    """

    kind = "retracted"
    speaker: str
    text: str


@dataclass(slots=True)
class Finished(Event):
    """The last event of a stream. Never stored."""

    kind = "finished"
    result: Result[Any]


def step_in(outer: str, label: str | int) -> str:
    """The id of the step `label` within `outer`."""
    return f"{outer}.{label}" if outer else str(label)


def parent_of(step: str) -> str:
    return step.rpartition(".")[0]


def within(step: str, outer: str) -> bool:
    return not outer or step == outer or step.startswith(outer + ".")
