"""Asking a person. Questions and answers are journaled, so an answer can come from another process, days later."""

from __future__ import annotations

from folkmoot.errors import InputNeeded
from folkmoot.events import Answered, Asked
from folkmoot.messages import clip
from folkmoot.result import Question
from folkmoot.run.answers import read_answer
from folkmoot.run.scope import Scope


async def ask(scope: Scope, question: Question) -> str:
    """The recorded answer, or one given on the spot. Otherwise the run pauses. The question's id is its step."""
    journal, step, asker = scope.journal, question.id, scope.run.options.ask
    if answered := journal.find(Answered, step):
        if (asked := journal.find(Asked, step)) and asked.question != question:
            raise scope.run.mismatch(step, f'the question about "{question.about}"')
        return answered.answer
    journal.add_once(Asked(step, question))
    if asker:
        await journal.commit()
        if (given := await asker(question)) is not None:
            await journal.commit(Answered(step, answer := read_answer(question, given)))
            return answer
    raise InputNeeded(
        f'The run "{journal.info.id}" is waiting for a person. {clip(question.prompt, 400)}\n'
        f'Run it again with the same store and run_id, and answers={{"{step}": ...}}.'
    )
