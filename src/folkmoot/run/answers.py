"""Reading a person's answer, and holding it until the replay has shown that it can be used."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from folkmoot.errors import ConfigError, quoted, suggest
from folkmoot.events import Answered, Asked, Recorded, step_in
from folkmoot.journal.log import INPUT, Log
from folkmoot.journal.writer import Journal
from folkmoot.messages import clip, encodable
from folkmoot.result import Approve, Question
from folkmoot.run.outlines import fits_outline
from folkmoot.values import plain

_YES = ("y", "yes", "ok", "true", "approve", "approved")
_OPENS_WITH_YES = re.compile(rf"\s*({'|'.join(_YES)})\b", re.IGNORECASE)
_CATCH_UP_SECONDS = 1  # a branch may be held up, as by a semaphore, until another goes on


def is_yes(answer: str) -> bool:
    """Whether `answer` approves."""
    return answer.strip().rstrip(".!").casefold() in _YES or bool(changes_in(answer))


def changes_in(answer: str) -> dict[str, Any]:
    """The arguments that a stored answer approves a call with. Such an answer is `{"approve": {...}}`, in JSON."""
    approval = _as_approval(answer)
    return approval.changes if approval else {}


def _as_approval(given: object) -> Approve | None:
    if isinstance(given, str) and given.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if isinstance(given, Mapping) and list(given) == ["approve"] and isinstance(given["approve"], Mapping):
        return Approve(**given["approve"])
    return given if isinstance(given, Approve) else None


def _stored_approval(question: Question, approval: Approve) -> str:
    if question.kind != "approval" or (approval.changes and question.arguments is None):
        raise ConfigError(f'The question "{question.id}" has no tool call to approve with changes. Answer in words.')

    def refuse(name: str, value: object) -> None:
        raise ConfigError(f'The new value of "{name}" is a {type(value).__name__}, which has no form as JSON.')

    changes = {name: plain(value, partial(refuse, name)) for name, value in sorted(approval.changes.items())}
    return encodable(json.dumps({"approve": changes}, ensure_ascii=False)) if changes else "yes"


def read_answer(question: Question, given: Any) -> str:
    """The answer as it is stored. An option may be given in any letter case, or by its number."""
    approval = _as_approval(given) if question.kind == "approval" or not isinstance(given, str) else None
    if approval:
        return _stored_approval(question, approval)
    if isinstance(given, bool):
        given = "yes" if given else "no"
    if not isinstance(given, str):
        raise ConfigError(
            f'The answer to "{question.id}" must be text, True, False or Approve(...), not {given!r:.200}.'
        )
    if question.kind == "approval" and given.lstrip().startswith("{"):
        raise ConfigError(f'{clip(given, 80)} is unclear. To change arguments, write {{"approve": {{"name": value}}}}.')
    if question.kind == "approval" and _OPENS_WITH_YES.match(given) and not is_yes(given):
        raise ConfigError(
            f'"{clip(given, 80)}" could approve or decline. Say only "yes", or begin with "no" and say why.'
        )
    if not question.options:
        return encodable(given)
    choices = {str(number): option for number, option in enumerate(question.options, 1)}
    choices |= {option.casefold(): option for option in question.options}
    choice = choices.get(given.strip().casefold())
    if choice is None:
        raise ConfigError(f'"{given}" is not one of the options. {suggest(given, question.options)}')
    return choice


def check_answers(journal: Log, answers: Mapping[str, Any]) -> dict[str, str]:
    """Those of `answers` that are new to the journal. One that fits no question is an error."""
    new, waiting_for = {}, set(journal.pending())
    for step, given in answers.items():
        asked, earlier = journal.find(Asked, step), journal.find(Answered, step)
        if not asked:
            waiting = quoted(sorted(question.id for question in waiting_for)) or "nothing"
            raise ConfigError(f'This run has no question "{step}". It is waiting for {waiting}.')
        if not earlier and journal.is_withdrawn(asked):
            raise ConfigError(
                f'The question "{step}" was withdrawn when its run was cancelled. Resume it to have it asked again.'
            )
        if not earlier and asked.question not in waiting_for:
            raise ConfigError(f'The run has gone on, or ended, without an answer to "{step}".')
        answer = read_answer(asked.question, given)
        if not earlier:
            new[step] = answer
        elif not _is_the_same(journal, earlier, answer):
            raise ConfigError(f'The question "{step}" already has another answer. To change it, fork the run.')
    return new


def _is_the_same(journal: Log, earlier: Answered, answer: str) -> bool:
    """Whether `answer` is the `earlier` one, as it is stored or as it was before hooks changed it."""
    outline = journal.find(Recorded, step_in(earlier.step, INPUT))
    return answer == earlier.answer or (outline is not None and fits_outline(answer, outline.value, earlier.answer))


class GivenAnswers:
    """The answers that came with an attempt. None is recorded until the replay reaches its question."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._held: dict[str, str] = {}
        self._not_reached: set[str] = set()
        self._caught_up = asyncio.Event()

    def give(self, answers: Mapping[str, Any]) -> None:
        """Check `answers` against their questions, and hold them."""
        self._held |= check_answers(self._journal, answers)
        self._not_reached = {question.id for question in self._journal.pending()}

    def peek(self, step: str) -> str | None:
        """The answer to the question at `step`, whether held or recorded."""
        recorded = self._journal.find(Answered, step)
        return recorded.answer if recorded else self._held.get(step)

    async def take(self, step: str) -> str | None:
        """The held answer, once parallel branches have reached their questions too, and so have had their checks."""
        self._not_reached.discard(step)
        if not self._not_reached:
            self._caught_up.set()
        if step not in self._held:
            return None
        await asyncio.sleep(0)  # for branches that have yet to begin
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                await self._caught_up.wait()
        self._caught_up.set()
        return self._held.pop(step)

    def stop_waiting(self) -> None:
        """The attempt was refused, so no more branches will come."""
        self._caught_up.set()

    def record_the_rest(self) -> None:
        """The run has paused short of these questions. Keep the answers that no tool or hook has yet to check."""
        for question in self._journal.pending():
            answer = self._held.get(question.id)
            if answer is not None and question.kind != "message" and not changes_in(answer):
                self._journal.add(Answered(question.id, answer))
        self._held.clear()
