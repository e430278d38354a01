"""Asking a person. Questions and answers are journaled, so an answer can come from another process, days later."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from folkmoot.errors import ConfigError, InputNeeded
from folkmoot.events import Answered, Asked, Recorded, step_in
from folkmoot.gates.hooks import pass_input
from folkmoot.journal.log import INPUT
from folkmoot.messages import clip
from folkmoot.result import Question
from folkmoot.run.answers import read_answer
from folkmoot.run.outlines import outline_of
from folkmoot.run.scope import Scope


async def ask(scope: Scope, question: Question, check: Callable[[str], object] | None = None) -> str:
    """The recorded answer, or one given with this attempt or on the spot. Otherwise the run pauses.

    The question's id is its step. Its prompt may be reworded since it was asked, but not what it is about.
    `check` raises `ConfigError` for an answer that can't be used, which is then not recorded.
    """
    journal, run, step = scope.journal, scope.run, question.id
    asked, answered = journal.find(Asked, step), journal.find(Answered, step)
    if asked and (asked.question.kind, asked.question.about) != (question.kind, question.about):
        raise run.mismatch(step, f'the question about "{asked.question.about}"')
    if answered:
        return answered.answer

    if asked and journal.is_withdrawn(asked):
        journal.add(Asked(step, question))
    else:
        journal.add_once(Asked(step, question))
    answer = await _given(scope, question, check)
    if answer is None:
        answer = await _on_the_spot(scope, question, check)
    if answer is None:
        raise InputNeeded(
            f'The run "{journal.info.id}" is waiting for a person. {clip(question.prompt, 400)}\n'
            f'Resume it with the same store, and answers={{"{step}": ...}}.'
        )
    if question.kind == "message":
        given, answer = answer, await pass_input(scope, answer)
        if answer != given:  # so that the same words are known if they are sent again
            journal.add(Recorded(step_in(step, INPUT), "on_input", "", outline_of(given, answer)))
    await journal.commit(Answered(step, answer))
    return answer


async def _given(scope: Scope, question: Question, check: Callable[[str], object] | None) -> str | None:
    run = scope.run
    held = run.answers.peek(question.id)
    if held is not None:
        try:
            read_answer(question, held)  # its options may no longer be those that it was asked with
            if check:
                check(held)
        except ConfigError as error:
            raise run.refuse(error) from None
    answer = await run.answers.take(question.id)
    scope.raise_if_stopped()
    return answer


async def _on_the_spot(scope: Scope, question: Question, check: Callable[[str], object] | None) -> str | None:
    asker, shown = scope.run.options.ask, question
    if not asker:
        return None
    await scope.journal.commit()
    while (given := await asker(shown)) is not None:
        answer = read_answer(question, given)
        try:
            if check:
                check(answer)
            return answer
        except ConfigError as error:
            shown = replace(question, prompt=f"{error}\n{question.prompt}")
    return None
