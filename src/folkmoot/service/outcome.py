"""How a run stands, as a client that wants one reply needs it: an answer, questions, or why there is neither."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from folkmoot.events import CallEnded, CallStarted, Repaid
from folkmoot.journal.log import Log, spend
from folkmoot.result import UNFINISHED, Question
from folkmoot.service.callers import Access
from folkmoot.service.refusals import Refused
from folkmoot.usage import Usage
from folkmoot.values import as_text


@dataclass(frozen=True, slots=True)
class Outcome:
    """A run as one caller sees it.

    Attributes:
        status: Its stop reason, or `running`, `crashed` or `ready`.
        output: Its output as plain JSON, once it has finished.
        text: The same as text. For a blocked run, what the hook said.
        questions: What it waits for that this caller may answer.
        in_review: What it waits for that only staff may answer.
        refusal: Why it has no answer, if it failed, was cancelled or ran out of budget.
    """

    status: str
    output: Any = None
    text: str = ""
    questions: tuple[Question, ...] = ()
    in_review: tuple[Question, ...] = ()
    refusal: Refused | None = None


def outcome_of(log: Log, access: Access) -> Outcome:
    """The run as `log` has it now."""
    status, ended = log.info.status, log.ended
    if status == "waiting":
        pending = log.pending()
        questions = tuple(question for question in pending if access.may_answer(question))
        in_review = tuple(question for question in pending if not access.may_answer(question))
        return Outcome(status, questions=questions, in_review=in_review)
    if status in UNFINISHED:
        return Outcome(status, refusal=_refusal(status, access.shown_id(log.info.id), ended.error if ended else ""))
    if not ended or ended.reason != status:
        return Outcome(status)
    if status == "blocked":
        return Outcome(status, ended.output, ended.detail or "")
    return Outcome(status, ended.output, "" if ended.output is None else as_text(ended.output))


def _refusal(status: str, run_id: str, error: str) -> Refused:
    if status == "budget":
        return Refused("budget", error)
    if status == "cancelled":
        return Refused("cancelled", f'The run "{run_id}" was cancelled.')
    return Refused("failed", f'The run "{run_id}" failed. {error}'.strip())


def as_asked(question: Question) -> str:
    """A question as one text, for a client that has no form to show."""
    if not question.options:
        return question.prompt
    return f"{question.prompt}\nAnswer with one of: {', '.join(question.options)}"


def usage_by_model(log: Log, after: int) -> dict[str, Usage]:
    """What the calls that ended past the event `after` used. So the replies of one run add up to its total."""
    usage: dict[str, Usage] = {}
    for event in log.events[after:]:
        if isinstance(event, CallEnded):
            call = log.find(CallStarted, event.step)
            usage.setdefault(call.model if call else "", Usage()).add(spend(event.tokens, event.usd))
        elif isinstance(event, Repaid):
            for model, part in event.usage.by_model.items():
                usage.setdefault(model, Usage()).add(part)
    return usage
