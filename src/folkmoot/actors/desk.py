"""Handling one letter: bring its actor up to date, run the handler, and commit the new state with the receipt.

Both runtimes handle letters here. A handler that can be delivered again, or that has a budget, runs as a run of its own
under the letter's id, so a second delivery replays its steps. One whose sender is a run in this process joins that run.
"""

from __future__ import annotations

import asyncio
import json
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from folkmoot.actors.actor import Actor, handler_for
from folkmoot.actors.codec import codec_for
from folkmoot.actors.letter import ActorError, ActorId, Letter, Receipt, handling, too_large
from folkmoot.actors.residents import ActorType, Cell, Residents
from folkmoot.agent.conversational import Conversational
from folkmoot.errors import ConfigError, FolkmootError, RunFailed, StoreError
from folkmoot.journal.writer import Journal
from folkmoot.messages import Image
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope, current
from folkmoot.store import Store
from folkmoot.store.letters import ROUND, Letters
from folkmoot.usage import Usage

if TYPE_CHECKING:
    from folkmoot.actors.runtime import Runtime

log = logging.getLogger("folkmoot.actors")


class Superseded(StoreError):
    """The letter was withdrawn or taken by another, or the state has changed, so nothing was committed."""


class Desk:
    def __init__(self, runtime: Runtime, store: Store, durable: bool, max_bytes: int, most_idle: int | None) -> None:
        self.runtime, self.store, self.durable, self.max_bytes = runtime, store, durable, max_bytes
        self.letters = Letters(store)
        self.types: dict[str, ActorType] = {}
        self.residents = Residents(most_idle)
        self._states: dict[ActorId, bytes] = {}  # in place of a store

    async def handle(self, cell: Cell, letter: Letter, clock: asyncio.Timeout | None = None) -> Receipt:
        """Call it within `cell`. What the handler raises comes back in the receipt, unless the store failed."""
        kind, receipt, state = self.types[letter.to.type], Receipt(), None
        token, letter.in_hand = handling.set(letter), True
        try:
            try:
                self._admit(kind, letter)
                if letter.kinds:
                    state = await self._call(kind, cell, letter, receipt)
                else:
                    await self._run(letter, _submitted(kind, letter), receipt)
            except StoreError:
                raise
            except Exception as error:
                receipt.error = error
            if clock and clock.expired():
                raise TimeoutError  # the handler swallowed its cancellation
            if letter.kept or (state and self.durable):
                if clock:  # a commit is never cut short, so a message that timed out has surely taken no effect
                    clock.reschedule(None)
                await self._commit(cell, letter, receipt, state)
            if state:
                cell.saved, cell.version = state, cell.version + 1
                if not self.durable:
                    self._states[letter.to] = state
        except BaseException:
            _undo(cell)
            raise
        finally:
            letter.in_hand = False
            handling.reset(token)
        if receipt.error:
            _undo(cell)
            if letter.one_way and letter.kinds:
                log.error("Nobody waits for %s, and it failed.", letter.what, exc_info=receipt.error)
        return receipt

    def _admit(self, kind: ActorType, letter: Letter) -> None:
        if letter.attempt % ROUND > kind.max_attempts:
            raise ActorError(
                f"The worker was lost while handling {letter.what}, and max_attempts={kind.max_attempts} allows no "
                "further delivery. See why in the worker's log, then send it again.",
                "lost",
            )
        if len(letter.body) > self.max_bytes:
            raise too_large(f"For its worker, {letter.what}", len(letter.body), self.max_bytes)

    async def _call(self, kind: ActorType, cell: Cell, letter: Letter, receipt: Receipt) -> bytes | None:
        """Put the reply in `receipt`, and return the state if it has changed."""
        if not kind.make:
            raise ActorError(f'"{kind.name}" takes no messages. Give it a task with runtime.submit.', "no-handler")
        actor = cell.actor if cell.actor is not None and not self.durable else await self._wake(kind, cell, letter.to)
        kind.handlers = handlers = actor._handlers()
        if not (handler := handler_for(handlers, letter.kinds)):
            raise ActorError(
                f'"{letter.to}" has no handler for {letter.kinds[0]}. It takes {", ".join(handlers)}.', "no-handler"
            )
        try:
            message = handler.message.load(letter.body)
        except ValueError as error:
            raise ActorError(f"{letter.what} doesn't fit the handler's type: {error}.", "bad-message") from None

        may_come_again = letter.kept and kind.max_attempts > 1
        if may_come_again or letter.budget or actor._needs_journal or current.get():
            reply = await self._call_in_run(letter, lambda: handler.function(actor, message), receipt)
        else:
            reply = await handler.function(actor, message)

        try:
            receipt.body, receipt.kind = handler.reply.dump(reply), type(reply).__name__
        except ValueError as error:
            problem = f"The reply to {letter.what} doesn't fit the handler's return type, or can't be JSON: {error}"
            raise ActorError(problem, "bad-message") from None
        if (size := len(receipt.body)) > (limit := min(letter.max_bytes, self.max_bytes)):
            receipt.body = b"null"
            raise too_large(f"The reply to {letter.what}", size, limit)
        if actor._state_type is None:
            return None
        return None if (state := _dump_state(actor, cell.saved)) == cell.saved else state

    async def _wake(self, kind: ActorType, cell: Cell, id: ActorId) -> Actor[Any]:
        """The instance, with its latest state: another worker may have handled this key since we did."""
        if (actor := cell.actor) is None:
            actor = await kind.new_actor(id)
            actor.id, actor.runtime, cell.version = id, self.runtime, 0
            if actor._state_type is not None:
                if not hasattr(actor, "state"):
                    actor.state = _first_state(actor)
                cell.saved = _dump_state(actor, b"")
        if actor._state_type is not None:
            if self.durable:
                version, text = await self.store.load(_record(id))
                saved = text.encode() if text and version != cell.version else None
            else:
                version, saved = 0, self._states.get(id)
            if saved:
                try:
                    actor.state = codec_for(actor._state_type).load(saved)
                except ValueError as error:
                    advice = "Give new fields a default, and keep the types of old ones."
                    raise ActorError(
                        f'The stored state of "{id}" no longer fits: {error}. {advice}', "bad-state"
                    ) from None
                cell.saved, cell.version = saved, version
        cell.actor = actor
        return actor

    async def _call_in_run(self, letter: Letter, call: Callable[[], Awaitable[Any]], receipt: Receipt) -> Any:
        journal: Journal | None = None

        async def body(scope: Scope, result: Result[Any]) -> None:
            nonlocal journal
            journal = scope.journal
            result.output = await call()

        letter.id = letter.id or secrets.token_hex(12)
        shown = letter.body[:200].decode(errors="ignore")
        title = shown.strip('"') if letter.kinds[0] == "str" else f"{letter.kinds[0]} {shown}"
        failure = None
        try:
            result = await self._run(
                letter, Job(str(letter.to), "step", letter.mark, body, title, output=_none), receipt
            )
        except RunFailed as error:
            own = error.__cause__
            wraps = type(error) is RunFailed and isinstance(own, Exception) and not isinstance(own, FolkmootError)
            failure = own if wraps else error
        # Most handlers take no step, and their runs would only crowd the store.
        is_own = journal and not current.get()
        if journal and is_own and (not any(event.step for event in journal.events) or not (self.durable or failure)):
            await self.store.delete(journal.info)
        if failure:
            raise failure
        return result.output

    async def _run(self, letter: Letter, job: Job, receipt: Receipt) -> Result[Any]:
        async def body(scope: Scope, result: Result[Any]) -> None:
            receipt.redact = scope.journal.redact
            await job.body(scope, result)

        options = Options(letter.budget, answers=letter.answers)
        if not current.get():
            options.store, options.run_id, options.attempt = self.store, letter.id, letter.attempt
        try:
            result = await launch(replace(job, body=body), options)
        except FolkmootError as error:
            receipt.usage = error.result.usage if hasattr(error, "result") else None
            raise
        receipt.usage = result.usage
        return result

    async def _commit(self, cell: Cell, letter: Letter, receipt: Receipt, state: bytes | None) -> None:
        record = (_record(letter.to), cell.version, state.decode()) if state and self.durable else None
        if letter.kept:
            failed = receipt.error is not None
            if failed and receipt.usage is None and letter.attempt == 1:
                receipt.usage = Usage()  # it was refused before it could start
            lasting = failed and not letter.kinds  # a paused run can wait for months
            done = await self.letters.answer(
                letter.id, letter.attempt, receipt.text(), failed=failed, lasting=lasting, state=record
            )
        else:
            assert record
            done = await self.store.save({record[0]: record[1:]})
        if not done:
            raise Superseded(
                f"Another process got in ahead of {letter.what}, so it took no effect. "
                "Processes that share actors must connect to one Temporal server."
            )


def _record(id: ActorId) -> str:
    return f"actor:{id}"


def _none(_: object) -> None:
    return None


def _first_state(actor: Actor[Any]) -> Any:
    try:
        return actor._state_type()
    except (TypeError, ValueError):
        raise ConfigError(
            f"{type(actor).__name__} has no state to start from. Give its fields defaults, or set it in __init__."
        ) from None


def _dump_state(actor: Actor[Any], saved: bytes) -> bytes:
    codec = codec_for(actor._state_type)
    try:
        if (state := codec.dump(actor.state)) != saved:
            codec.load(state)  # or the key could never be woken again
    except ValueError as error:
        raise ActorError(
            f'The state of "{actor.id}" doesn\'t fit its type, so was not saved: {error}', "bad-state"
        ) from None
    return state


def _undo(cell: Cell) -> None:
    if (actor := cell.actor) is not None and actor._state_type is not None:
        actor.state = codec_for(actor._state_type).load(cell.saved)


def _submitted(kind: ActorType, letter: Letter) -> Job:
    if not kind.runnable:
        raise ActorError(f'"{kind.name}" is not an Agent, Chat, Graph or step, so it takes no runs.', "no-handler")
    task = json.loads(letter.body)
    if isinstance(kind.runnable, Conversational) and isinstance(task, list):
        with suppress(TypeError):  # then it is no task, and `job` says so
            task = [Image(**part) if isinstance(part, dict) else part for part in task]
    return kind.runnable.job(task)
