"""Asking a person. Questions and answers are journaled, so an answer can come from another process, days later."""

from __future__ import annotations

from folkmoot.errors import ConfigError, InputNeeded
from folkmoot.events import Answered, Asked
from folkmoot.messages import clip
from folkmoot.result import Question
from folkmoot.run.answers import read_answer
from folkmoot.run.scope import Scope


async def ask(scope: Scope, question: Question) -> str:
    """The recorded answer, or one given with this attempt or on the spot. Otherwise the run pauses.

    The question's id is its step. Its prompt may be reworded since it was asked, but not what it is about.
    """
    journal, run, step = scope.journal, scope.run, question.id
    asked, answered = journal.find(Asked, step), journal.find(Answered, step)
    if asked and (asked.question.kind, asked.question.about) != (question.kind, question.about):
        raise run.mismatch(step, f'the question about "{asked.question.about}"')
    if answered:
        return answered.answer

    journal.add_once(Asked(step, question))
    given = await run.answers.take(step)
    run.raise_if_refused()
    if given is None and run.options.ask:
        await journal.commit()
        given = await run.options.ask(question)
    if given is None:
        raise InputNeeded(
            f'The run "{journal.info.id}" is waiting for a person. {clip(question.prompt, 400)}\n'
            f'Resume it with the same store, and answers={{"{step}": ...}}.'
        )
    try:
        answer = read_answer(question, given)
    except ConfigError as error:  # its options are no longer those that it was asked with
        raise run.refuse(error) from None
    await journal.commit(Answered(step, answer))
    return answer
