"""Handling one envelope: bring its actor up to date, run the handler, and commit the new state with the receipt.

Both runtimes handle envelopes here. A handler that can be delivered again, or that has a budget, is a run of its own
under the envelope's id, so a second delivery replays its steps. One whose sender is a run in this process joins it.
"""

from __future__ import annotations

import asyncio
import json
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from folkmoot import loops
from folkmoot.actors.addresses import ActorId
from folkmoot.actors.agents import AgentActor
from folkmoot.actors.batching import Batcher
from folkmoot.actors.capacity import Capacity
from folkmoot.actors.codec import codec_for
from folkmoot.actors.envelope import Envelope, Receipt, handling
from folkmoot.actors.errors import ActorError, Superseded, too_large
from folkmoot.actors.handlers import ActorBase, handler_for
from folkmoot.actors.instances import ActorType, Instance, InstanceCache
from folkmoot.agent.conversational import Conversational
from folkmoot.errors import (
    BudgetExceeded,
    ConfigError,
    FolkmootError,
    InputNeeded,
    ReplayMismatch,
    RunFailed,
    StoreError,
)
from folkmoot.journal.stored import load_attachment
from folkmoot.journal.writer import Journal
from folkmoot.result import Result
from folkmoot.run.attempt import run_lazily
from folkmoot.run.hooks import Hooks
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import OnChange, Options
from folkmoot.run.scope import Scope, current
from folkmoot.store import Store
from folkmoot.store.letters import Answer, Mail, state_key
from folkmoot.usage import Usage

log = logging.getLogger("folkmoot.actors")

T = TypeVar("T")

# With no store, how many unfinished runs of handlers are kept in memory, to be carried on by sending again.
PAUSED_RUNS_KEPT = 1000
FAILED_RUNS_KEPT = 100


@dataclass(frozen=True, slots=True)
class Settings:
    """What the dispatcher needs of its runtime's settings. Without `durable`, the store lasts only as long as it."""

    durable: bool
    is_remote: bool
    max_bytes: int
    max_instances: int | None
    concurrency: int | None
    on_change: OnChange


class Dispatcher:
    """The actors of one runtime. `runtime` is only handed to them."""

    def __init__(self, runtime: object, store: Store, settings: Settings) -> None:
        self.runtime, self.store, self.settings = runtime, store, settings
        self.durable, self.max_bytes = settings.durable, settings.max_bytes
        self.mail = Mail(store)
        self.types: dict[str, ActorType] = {}
        self.instances = InstanceCache(settings.max_instances)
        self.capacity = Capacity(settings.concurrency)
        self._states: dict[ActorId, bytes] = {}  # in place of a store
        self._answers, self._loads = Batcher(self.mail.answer_at_once), Batcher(self.mail.states)
        self._failed_runs: dict[bool, dict[str, None]] = {True: {}, False: {}}  # by whether they only paused

    async def close(self) -> None:
        """Stop writing to the store."""
        await self._answers.close()
        await self._loads.close()

    async def handle(self, instance: Instance, envelope: Envelope, clock: asyncio.Timeout | None = None) -> Receipt:
        """Call it within `instance`. What the handler raises comes back in the receipt, unless the store failed."""
        kind, receipt, state = self.types[envelope.to.type], Receipt(), None
        token, envelope.in_hand = handling.set(envelope), True
        try:
            try:
                self._admit(kind, envelope)
                if envelope.kinds:
                    state = await _contained(self._call(kind, instance, envelope, receipt))
                else:
                    await self._run(envelope, _submitted(kind, envelope), receipt)
            except StoreError:
                raise
            except Exception as error:
                receipt.error = error
            envelope.is_handled = True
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
        if envelope.deliveries > kind.max_attempts:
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
        actor = instance.actor
        if actor is None or (self.durable and envelope.state_version != instance.version):
            actor = await self._wake(kind, instance, envelope)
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
        if may_come_again or envelope.budget or envelope.hooks or actor._needs_journal or current.get():
            hooks = actor.hooks_over(message) if isinstance(actor, AgentActor) else ()
            reply = await self._call_in_run(envelope, lambda: handler.function(actor, message), receipt, hooks)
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

    async def _wake(self, kind: ActorType, instance: Instance, envelope: Envelope) -> ActorBase[Any]:
        """The instance, with its latest state: another worker may have handled this key since we did."""
        id, actor = envelope.to, instance.actor
        if actor is None:
            actor = await kind.new_actor(id)
            actor.id, actor.runtime, instance.version = id, self.runtime, 0
            actor._store = self.store if self.durable else None
            if actor._state_type is not None:
                if not hasattr(actor, "state"):
                    actor.state = _first_state(actor)
                instance.saved = _dump_state(actor, b"")
        if actor._state_type is not None:
            if self.durable:
                version, text = await self._stored_state(envelope)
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

    async def _stored_state(self, envelope: Envelope) -> tuple[int, str | None]:
        key = state_key(str(envelope.to))
        if envelope.state_version == 0:
            return 0, None
        return await (self._loads.do(key, key) if self.settings.is_remote else self.store.load(key))

    async def _call_in_run(
        self, envelope: Envelope, call: Callable[[], Awaitable[Any]], receipt: Receipt, hooks: Sequence[Hooks]
    ) -> Any:
        """If `hooks` have yet to see the message, its run has neither its text as a title nor its digest."""
        journal: Journal | None = None

        async def body(scope: Scope, result: Result[Any]) -> None:
            nonlocal journal
            journal = scope.journal
            result.output = await call()

        # In one process, the first message that is kept under an id may carry on the run of one that was not.
        is_first_delivery = self.settings.is_remote and envelope.attempt == 1
        may_come_again = self.types[envelope.to.type].max_attempts > 1  # as it would, were there such a run after all
        is_new = not envelope.id or (is_first_delivery and may_come_again)
        envelope.id = envelope.id or secrets.token_hex(12)
        shown = envelope.body[:200].decode(errors="ignore")
        title = shown.strip('"') if envelope.kinds[0] == "str" else f"{envelope.kinds[0]} {shown}"
        failure: BaseException | None = None
        try:
            job = Job(str(envelope.to), "step", envelope.fingerprint, body, title, output=_none)
            job.task, job.hooks = title if hooks else None, hooks
            result = await self._run(envelope, job, receipt, is_new)
        except RunFailed as error:
            own = error.__cause__
            wraps = type(error) is RunFailed and isinstance(own, Exception) and not isinstance(own, FolkmootError)
            failure = own if wraps else error
        except (InputNeeded, BudgetExceeded, ConfigError, ReplayMismatch, ActorError) as error:
            failure = error
        if journal and not current.get():
            await self._tidy(journal, failure)
        if failure:
            raise failure
        return result.output

    async def _tidy(self, journal: Journal, failure: BaseException | None) -> None:
        """Delete a handler's run unless it is of use: most take no step, and would only crowd the store."""
        if journal.create:
            return
        has_paused = isinstance(failure, InputNeeded | BudgetExceeded)
        has_steps = any(event.step for event in journal.events)
        if not (has_steps or has_paused) or not (self.durable or failure):
            await self.store.delete(journal.info)
        elif not self.durable:
            for ids in self._failed_runs.values():
                ids.pop(journal.info.id, None)
            ids = self._failed_runs[has_paused]
            ids[journal.info.id] = None
            if len(ids) > (PAUSED_RUNS_KEPT if has_paused else FAILED_RUNS_KEPT):
                del ids[oldest := next(iter(ids))]
                if (run := await self.store.find(oldest)) and run.status != "running":
                    await self.store.delete(run)

    async def _run(self, envelope: Envelope, job: Job, receipt: Receipt, is_new: bool = False) -> Result[Any]:
        own_body = job.body

        async def body(scope: Scope, result: Result[Any]) -> None:
            receipt.redact = scope.journal.redact
            await _contained(own_body(scope, result))

        options = Options(
            envelope.budget, answers=envelope.answers, labels=envelope.labels, senders_hooks=envelope.hooks
        )
        is_nested = current.get() is not None
        if not is_nested:
            options.store, options.run_id, options.attempt = self.store, envelope.id, envelope.attempt
            options.on_change = self.settings.on_change
        job.body = body
        try:
            if is_new and not (is_nested or envelope.answers):
                result = await run_lazily(job, options, self.store, envelope.id)
            else:
                result = await launch(job, options)
        except FolkmootError as error:
            receipt.usage = error.result.usage if hasattr(error, "result") else None
            raise
        receipt.usage = result.usage
        return result

    async def _commit(self, instance: Instance, envelope: Envelope, receipt: Receipt, state: bytes | None) -> None:
        record = (state_key(str(envelope.to)), instance.version, state.decode()) if state and self.durable else None
        if envelope.kept:
            failed = receipt.error is not None
            if failed and receipt.usage is None and envelope.attempt == 1:
                receipt.usage = Usage()  # it was refused before it could start
            lasting = failed and not envelope.kinds  # a paused run can wait for months
            answer = Answer(envelope.id, envelope.attempt, receipt.text(), failed, lasting, record)
            if self.settings.is_remote:
                done = await self._answers.do(answer, envelope.id, len(answer.receipt) + len(state or b""))
            else:
                [done] = await self.mail.answer([answer])
        else:
            assert record
            done = await self.store.save({record[0]: record[1:]})
        if not done:
            raise Superseded(
                f"Another process got in ahead of {envelope.what}, so it took no effect. "
                "Processes that share actors must connect to one Temporal server."
            )


async def _contained(work: Awaitable[T]) -> T:
    """Await the user's code, such as a handler or a validator.

    Nothing that it raises may stop the process, or pass for a cancel of ours.
    """
    try:
        return await loops.without_exit(lambda: work)
    except loops.Exited as exited:
        raise RunFailed(f"The actor failed. {exited}") from exited
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise RunFailed("The actor awaited a task or future that had been cancelled.") from error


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
            task = [load_attachment(part) if isinstance(part, dict) else part for part in task]
    return kind.runnable.job(task)
