"""Reading a person's answer, and checking it against its question."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from folkmoot.errors import ConfigError, quoted, suggest
from folkmoot.events import Answered, Asked
from folkmoot.journal.log import Log
from folkmoot.journal.writer import Journal
from folkmoot.messages import clip, encodable
from folkmoot.result import Question

_YES = ("y", "yes", "ok", "true", "approve", "approved")


_OPENS_WITH_YES = re.compile(rf"\s*({'|'.join(_YES)})\b", re.IGNORECASE)


def is_yes(answer: str) -> bool:
    return answer.strip().rstrip(".!").casefold() in _YES


def read_answer(question: Question, given: Any) -> str:
    """The answer as it is stored. An option may be given in any letter case, or by its number."""
    if isinstance(given, bool):
        given = "yes" if given else "no"
    if not isinstance(given, str):
        raise ConfigError(f'The answer to "{question.id}" must be text, True or False, not {given!r}.')
    if question.kind == "approval" and _OPENS_WITH_YES.match(given) and not is_yes(given):
        raise ConfigError(
            f'"{clip(given, 80)}" could approve or decline. Say only "yes", or begin with "no" and say why.'
        )
    if not question.options:
        return encodable(given)
    choices = {str(number): option for number, option in enumerate(question.options, 1)}
    choices |= {option.casefold(): option for option in question.options}
    if (choice := choices.get(given.strip().casefold())) is None:
        raise ConfigError(f'"{given}" is not one of the options. {suggest(given, question.options)}')
    return choice


def check_answers(journal: Log, answers: Mapping[str, Any]) -> dict[str, str]:
    """Those of `answers` that are new to the journal. One that fits no question is an error."""
    new = {}
    for step, given in answers.items():
        if not (asked := journal.find(Asked, step)):
            waiting = quoted(question.id for question in journal.pending()) or "nothing"
            raise ConfigError(f'This run has no question "{step}". It is waiting for {waiting}.')
        answer = read_answer(asked.question, given)
        if not (earlier := journal.find(Answered, step)):
            new[step] = answer
        elif earlier.answer != answer:
            raise ConfigError(f'The question "{step}" already has another answer. To change it, fork the run.')
    return new


def record_answers(journal: Journal, answers: Mapping[str, Any]) -> None:
    for step, answer in check_answers(journal, answers).items():
        journal.add(Answered(step, answer))
