"""Runs that were submitted to workers, from outside: carrying one on, watching it, and waiting for its end."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from typing import Any

from folkmoot.actors.envelope import Envelope
from folkmoot.actors.journaled import attach_result
from folkmoot.actors.transport import Outdated, Transport
from folkmoot.budget import Budget, Budgets, keyed, keyed_over, own_limits
from folkmoot.errors import ConfigError
from folkmoot.events import Answered, Event, Finished
from folkmoot.journal.log import Log
from folkmoot.result import Result
from folkmoot.run.answers import check_answers
from folkmoot.run.manage import read_run
from folkmoot.run.options import check_run_id
from folkmoot.store.letters import StoredEnvelope

CHECK_SECONDS = 10


async def _envelope_of(transport: Transport, run_id: str) -> StoredEnvelope:
    check_run_id(run_id)
    stored = await transport.mail.find(run_id)
    if not stored or Envelope.read(stored).kinds:
        raise ConfigError(
            f'No run "{run_id}" was submitted to {transport.dispatcher.store}, or it ended over a week ago.'
        )
    return stored


async def resume(
    transport: Transport,
    run_id: str,
    answers: Mapping[str, str | bool] | None,
    budget: Budgets,
    timeout: float | None,
) -> None:
    """Put the run in line again, with these answers and limits beside those that it has."""
    envelope = Envelope.read(stored := await _envelope_of(transport, run_id))
    if answers:
        check_answers(log := await read_run(transport.dispatcher.store, run_id), answers)
        # Those of an earlier call may not have reached the journal yet.
        earlier = {id: answer for id, answer in (envelope.answers or {}).items() if not log.find(Answered, id)}
        envelope.answers = earlier | dict(answers)
    if not envelope.body:  # it has finished
        return
    if answers or budget:  # a worker that still has it would never see them
        envelope.replaces = stored.head
    keys = keyed_over([one.to_dict() for one in keyed(envelope.budget)], budget)
    envelope.budget = [Budget(**own_limits(envelope.budget) | own_limits(budget)), *(Budget(**one) for one in keys)]
    try:
        await transport.post(envelope, timeout)
    except Outdated:  # someone else answered at the same moment, and theirs must count too
        await resume(transport, run_id, answers, budget, timeout)


async def result(transport: Transport, run_id: str) -> Result[Any]:
    """Wait for the run to end."""
    receipt = None
    while not receipt:
        await _envelope_of(transport, run_id)  # again and again, since a deleted run never gets a receipt
        with suppress(TimeoutError):
            async with asyncio.timeout(CHECK_SECONDS):
                receipt = await transport.receipts.of(run_id)
    if receipt.error:
        await attach_result(receipt.error, transport, run_id)
        raise receipt.error
    return (await read_run(transport.dispatcher.store, run_id)).result()


async def watch(transport: Transport, run_id: str) -> AsyncGenerator[Event, None]:
    """The run's stored events, as they come."""
    store, log = transport.dispatcher.store, None
    end = asyncio.create_task(result(transport, run_id))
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
