"""Runs that were submitted to workers, from outside: carrying one on, watching it, and waiting for its end."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from folkmoot.actors.journaled import attach_result
from folkmoot.actors.letter import Letter
from folkmoot.actors.post import Outdated, Post
from folkmoot.budget import Budget
from folkmoot.errors import ConfigError
from folkmoot.events import Answered, Event, Finished
from folkmoot.journal.log import Log
from folkmoot.result import Result
from folkmoot.run.answers import check_answers
from folkmoot.run.manage import read_run
from folkmoot.run.options import check_run_id
from folkmoot.store.letters import StoredLetter


async def _letter_of(post: Post, run_id: str) -> StoredLetter:
    check_run_id(run_id)
    stored = await post.letters.find(run_id)
    if not stored or Letter.read(run_id, stored).kinds:
        raise ConfigError(f'No run "{run_id}" was submitted to {post.desk.store}, or it ended over a week ago.')
    return stored


async def resume(
    post: Post, run_id: str, answers: Mapping[str, str | bool] | None, budget: Budget | None, timeout: float | None
) -> None:
    letter = Letter.read(run_id, stored := await _letter_of(post, run_id))
    if answers:
        check_answers(log := await read_run(post.desk.store, run_id), answers)
        # Those of an earlier call may not have reached the journal yet.
        earlier = {id: answer for id, answer in (letter.answers or {}).items() if not log.find(Answered, id)}
        letter.answers = earlier | dict(answers)
    if not letter.body:  # it has finished
        return
    if answers or budget:  # a worker that still has it would never see them
        letter.replaces = stored.head
    letter.budget = Budget(**{**(letter.budget or Budget()).limits(), **(budget or Budget()).limits()})  # type: ignore[arg-type]
    try:
        await post.post(letter, timeout)
    except Outdated:  # someone else answered at the same moment, and theirs must count too
        await resume(post, run_id, answers, budget, timeout)


async def result(post: Post, run_id: str) -> Result[Any]:
    await _letter_of(post, run_id)
    if error := (await post.receipt(run_id)).error:
        await attach_result(error, post, run_id)
        raise error
    return (await read_run(post.desk.store, run_id)).result()


async def watch(post: Post, run_id: str) -> AsyncGenerator[Event, None]:
    store, log = post.desk.store, None
    end = asyncio.create_task(result(post, run_id))
    try:
        while True:
            has_ended = end.done()
            if not log and (info := await store.find(run_id)):
                log = Log(store, info)
            for event in await log.refresh() if log else ():
                yield event
            if has_ended:
                break
            if log and not log.ended:
                await store.wait_for_entries(log.info)
            else:
                await asyncio.wait([end], timeout=0.1)
        yield Finished("", end.result())
    finally:
        end.cancel()
        await asyncio.gather(end, return_exceptions=True)
