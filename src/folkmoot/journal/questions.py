"""Asking a person. Questions and answers are journaled, so an answer can come from another process, days later."""

from __future__ import annotations

import asyncio
import re
import sys
from collections.abc import Mapping
from typing import Any

from folkmoot import loops
from folkmoot.errors import ConfigError, InputNeeded, quoted, suggest
from folkmoot.events import Answered, Asked
from folkmoot.journal.log import Log
from folkmoot.journal.writer import Asker, Journal
from folkmoot.messages import clip, encodable, printable
from folkmoot.result import Question

_YES = ("y", "yes", "ok", "true", "approve", "approved")
_OPENS_WITH_YES = re.compile(rf"\s*({'|'.join(_YES)})\b", re.IGNORECASE)


async def ask(journal: Journal, question: Question) -> str:
    """The recorded answer, or one given on the spot. Otherwise the run pauses. The question's id is its step."""
    step = question.id
    if answered := journal.find(Answered, step):
        if (asked := journal.find(Asked, step)) and asked.question != question:
            raise journal.mismatch(step, f'the question about "{question.about}"')
        return answered.answer
    journal.add_once(Asked(step, question))
    if journal.ask:
        await journal.commit()
        if (given := await journal.ask(question)) is not None:
            await journal.commit(Answered(step, answer := read_answer(question, given)))
            return answer
    raise InputNeeded(
        f'The run "{journal.info.id}" is waiting for a person. {clip(question.prompt, 400)}\n'
        f'Run it again with the same store and run_id, and answers={{"{step}": ...}}.'
    )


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


def terminal_asker() -> Asker | None:
    """Asks on standard error and reads a line, if a person is there to type one. End of input pauses the run."""
    if not (sys.stdin and sys.stderr and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    one_at_a_time = asyncio.Lock()

    async def ask_at_terminal(question: Question) -> str | None:
        options = "".join(f"\n  {number}. {option}" for number, option in enumerate(question.options, 1))
        prompt = question.prompt + options
        async with one_at_a_time:
            while True:
                print(printable(f"\n{prompt}\n{question.about}> "), end="", file=sys.stderr, flush=True)
                # Unbuffered, since a thread left waiting on the buffer's lock would abort Python's exit.
                if not (line := await loops.call(sys.stdin.buffer.raw.readline)):  # type: ignore[union-attr]
                    return None
                try:
                    return read_answer(question, line.decode(sys.stdin.encoding, "replace").rstrip("\r\n"))
                except ConfigError as error:
                    prompt = str(error)

    return ask_at_terminal
