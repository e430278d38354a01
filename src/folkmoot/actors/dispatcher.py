"""Handling one envelope: bring its actor up to date, run the handler, and commit the new state with the receipt.

Both runtimes handle envelopes here. A handler that can be delivered again, or that has a budget, is a run of its own
under the envelope's id, so a second delivery replays its steps. One whose sender is a run in this process joins it.
"""

from __future__ import annotations

import asyncio
import json
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from folkmoot.actors.addresses import ActorId
from folkmoot.actors.codec import codec_for
from folkmoot.actors.envelope import Envelope, Receipt, handling
from folkmoot.actors.errors import ActorError, Superseded, too_large
from folkmoot.actors.handlers import ActorBase, handler_for
from folkmoot.actors.instances import ActorType, Instance, InstanceCache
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
from folkmoot.store.letters import ROUND, Mail
from folkmoot.usage import Usage

log = logging.getLogger("folkmoot.actors")


class Dispatcher:
    def __init__(self, runtime: object, store: Store, durable: bool, max_bytes: int, most_idle: int | None) -> None:
        self.runtime, self.store, self.durable, self.max_bytes = runtime, store, durable, max_bytes
        self.mail = Mail(store)
        self.types: dict[str, ActorType] = {}
        self.instances = InstanceCache(most_idle)
        self._states: dict[ActorId, bytes] = {}  # in place of a store

    async def handle(self, instance: Instance, envelope: Envelope, clock: asyncio.Timeout | None = None) -> Receipt:
        """Call it within `instance`. What the handler raises comes back in the receipt, unless the store failed."""
        kind, receipt, state = self.types[envelope.to.type], Receipt(), None
        token, envelope.in_hand = handling.set(envelope), True
        try:
            try:
                self._admit(kind, envelope)
                if envelope.kinds:
                    state = await self._call(kind, instance, envelope, receipt)
                else:
                    await self._run(envelope, _submitted(kind, envelope), receipt)
            except StoreError:
                raise
            except Exception as error:
                receipt.error = error
            if clock and clock.expired():
                raise TimeoutError  # the handler swallowed its cancellation
            if envelope.kept or (state and self.durable):
                if clock:  # a commit is never cut short, so a message that timed out has surely taken no effect
                    clock.reschedule(None)
                await self._commit(instance, envelope, receipt, state)
            if state:
                instance.saved, instance.version = state, instance.version + 1
                if not self.durable:
                    self._states[envelope.to] = state
        except BaseException:
            _undo(instance)
            raise
        finally:
            envelope.in_hand = False
            handling.reset(token)
        if receipt.error:
            _undo(instance)
            if envelope.one_way and envelope.kinds:
                log.error("Nobody waits for %s, and it failed.", envelope.what, exc_info=receipt.error)
        return receipt

    def _admit(self, kind: ActorType, envelope: Envelope) -> None:
        if envelope.attempt % ROUND > kind.max_attempts:
            raise ActorError(
                f"The worker was lost while handling {envelope.what}, and max_attempts={kind.max_attempts} allows no "
                "further delivery. See why in the worker's log, then send it again.",
                "lost",
            )
        if len(envelope.body) > self.max_bytes:
            raise too_large(f"For its worker, {envelope.what}", len(envelope.body), self.max_bytes)

    async def _call(self, kind: ActorType, instance: Instance, envelope: Envelope, receipt: Receipt) -> bytes | None:
        """Put the reply in `receipt`, and return the state if it has changed."""
        if not kind.make:
            raise ActorError(f'"{kind.name}" takes no messages. Give it a task with runtime.submit.', "no-handler")
        actor = (
            instance.actor
            if instance.actor is not None and not self.durable
            else await self._wake(kind, instance, envelope.to)
        )
        kind.handlers = handlers = actor._handlers()
        if not (handler := handler_for(handlers, envelope.kinds)):
            raise ActorError(
                f'"{envelope.to}" has no handler for {envelope.kinds[0]}. It takes {", ".join(handlers)}.', "no-handler"
            )
        try:
            message = handler.message.load(envelope.body)
        except ValueError as error:
            raise ActorError(f"{envelope.what} doesn't fit the handler's type: {error}.", "bad-message") from None

        may_come_again = envelope.kept and kind.max_attempts > 1
        if may_come_again or envelope.budget or actor._needs_journal or current.get():
            reply = await self._call_in_run(envelope, lambda: handler.function(actor, message), receipt)
        else:
            reply = await handler.function(actor, message)

        try:
            receipt.body, receipt.kind = handler.reply.dump(reply), type(reply).__name__
        except ValueError as error:
            problem = f"The reply to {envelope.what} doesn't fit the handler's return type, or can't be JSON: {error}"
            raise ActorError(problem, "bad-message") from None
        if (size := len(receipt.body)) > (limit := min(envelope.max_bytes, self.max_bytes)):
            receipt.body = b"null"
            raise too_large(f"The reply to {envelope.what}", size, limit)
        if actor._state_type is None:
            return None
        return None if (state := _dump_state(actor, instance.saved)) == instance.saved else state

    async def _wake(self, kind: ActorType, instance: Instance, id: ActorId) -> ActorBase[Any]:
        """The instance, with its latest state: another worker may have handled this key since we did."""
        if (actor := instance.actor) is None:
            actor = await kind.new_actor(id)
            actor.id, actor.runtime, instance.version = id, self.runtime, 0
            if actor._state_type is not None:
                if not hasattr(actor, "state"):
                    actor.state = _first_state(actor)
                instance.saved = _dump_state(actor, b"")
        if actor._state_type is not None:
            if self.durable:
                version, text = await self.store.load(_record(id))
                saved = text.encode() if text and version != instance.version else None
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
                instance.saved, instance.version = saved, version
        instance.actor = actor
        return actor

    async def _call_in_run(self, envelope: Envelope, call: Callable[[], Awaitable[Any]], receipt: Receipt) -> Any:
        journal: Journal | None = None

        async def body(scope: Scope, result: Result[Any]) -> None:
            nonlocal journal
            journal = scope.journal
            result.output = await call()

        envelope.id = envelope.id or secrets.token_hex(12)
        shown = envelope.body[:200].decode(errors="ignore")
        title = shown.strip('"') if envelope.kinds[0] == "str" else f"{envelope.kinds[0]} {shown}"
        failure = None
        try:
            result = await self._run(
                envelope, Job(str(envelope.to), "step", envelope.fingerprint, body, title, output=_none), receipt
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

    async def _run(self, envelope: Envelope, job: Job, receipt: Receipt) -> Result[Any]:
        async def body(scope: Scope, result: Result[Any]) -> None:
            receipt.redact = scope.journal.redact
            await job.body(scope, result)

        options = Options(envelope.budget, answers=envelope.answers)
        if not current.get():
            options.store, options.run_id, options.attempt = self.store, envelope.id, envelope.attempt
        try:
            result = await launch(replace(job, body=body), options)
        except FolkmootError as error:
            receipt.usage = error.result.usage if hasattr(error, "result") else None
            raise
        receipt.usage = result.usage
        return result

    async def _commit(self, instance: Instance, envelope: Envelope, receipt: Receipt, state: bytes | None) -> None:
        record = (_record(envelope.to), instance.version, state.decode()) if state and self.durable else None
        if envelope.kept:
            failed = receipt.error is not None
            if failed and receipt.usage is None and envelope.attempt == 1:
                receipt.usage = Usage()  # it was refused before it could start
            lasting = failed and not envelope.kinds  # a paused run can wait for months
            done = await self.mail.answer(
                envelope.id, envelope.attempt, receipt.text(), failed=failed, lasting=lasting, state=record
            )
        else:
            assert record
            done = await self.store.save({record[0]: record[1:]})
        if not done:
            raise Superseded(
                f"Another process got in ahead of {envelope.what}, so it took no effect. "
                "Processes that share actors must connect to one Temporal server."
            )


def _record(id: ActorId) -> str:
    return f"actor:{id}"


def _none(_: object) -> None:
    return None


def _first_state(actor: ActorBase[Any]) -> Any:
    try:
        return actor._state_type()
    except (TypeError, ValueError):
        raise ConfigError(
            f"{type(actor).__name__} has no state to start from. Give its fields defaults, or set it in __init__."
        ) from None


def _dump_state(actor: ActorBase[Any], saved: bytes) -> bytes:
    codec = codec_for(actor._state_type)
    try:
        if (state := codec.dump(actor.state)) != saved:
            codec.load(state)  # or the key could never be woken again
    except ValueError as error:
        raise ActorError(
            f'The state of "{actor.id}" doesn\'t fit its type, so was not saved: {error}', "bad-state"
        ) from None
    return state


def _undo(instance: Instance) -> None:
    if (actor := instance.actor) is not None and actor._state_type is not None:
        actor.state = codec_for(actor._state_type).load(instance.saved)


def _submitted(kind: ActorType, envelope: Envelope) -> Job:
    if not kind.runnable:
        raise ActorError(f'"{kind.name}" is not an Agent, Chat, Graph or step, so it takes no runs.', "no-handler")
    task = json.loads(envelope.body)
    if isinstance(kind.runnable, Conversational) and isinstance(task, list):
        with suppress(TypeError):  # then it is no task, and `job` says so
            task = [Image(**part) if isinstance(part, dict) else part for part in task]
    return kind.runnable.job(task)
