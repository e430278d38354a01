"""Sending from within a run. The send is a step, so a resumed run gets the same reply and sends nothing twice.

A handler in this process joins the run. One elsewhere has a run of its own, so it borrows budget, and its questions are
put to the person who answers ours.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from folkmoot.actors.addresses import ActorId
from folkmoot.actors.envelope import Envelope, Receipt
from folkmoot.actors.errors import ActorError
from folkmoot.actors.transport import Transport
from folkmoot.budget import COUNTED, Account, Budget, Budgets, as_list, keyed, own_limits
from folkmoot.errors import BudgetExceeded, ConfigError, FolkmootError, InputNeeded
from folkmoot.events import Answered, Caught, Recorded, RunStarted
from folkmoot.gates.allowance import keys_at, lend
from folkmoot.gates.question import ask
from folkmoot.journal.log import Log
from folkmoot.result import Question
from folkmoot.run.answers import changes_in
from folkmoot.run.hooks import class_names
from folkmoot.run.scope import Scope, current
from folkmoot.usage import Usage
from folkmoot.values import fingerprint

T = TypeVar("T")

Sending = Callable[[Scope | None], Coroutine[Any, Any, T]]


def start(envelope: Envelope, sending: Sending[T]) -> Coroutine[Any, Any, T]:
    """Call `sending` with the send's own step, or with None outside a run."""
    parent = current.get()
    return parent.start(envelope.what, envelope.fingerprint, sending) if parent else sending(None)


async def start_turn(transport: Transport, envelope: Envelope, sending: Sending[T]) -> T:
    """As `start`, for a turn in a chat. Format 1 fingerprinted our own wording too, so its word is taken for it."""
    parent = current.get()
    if not parent or parent.run.format > 1:
        return await start(envelope, sending)
    step, journal = parent.next_step(envelope.what, envelope.fingerprint), parent.journal
    joined = f"{step}.0"  # where a handler in this process ran
    earlier = journal.find(Recorded, step) or journal.find(Caught, step) or journal.find(RunStarted, joined)
    stored = await transport.mail.find(Scope(parent.run, step).context().idempotency_key)
    known_as = (earlier and earlier.fingerprint) or (stored and stored.fingerprint)
    if known_as and known_as != envelope.fingerprint:
        envelope.known_as = known_as
        parent.notice("unchecked", f"An older folkmoot recorded {envelope.what}, so its content was not compared.")
    return await sending(Scope(parent.run, step, parent, envelope.fingerprint))


async def run_id_for(parent: Scope, task: Envelope) -> str:
    """The id of a run that this one submits. A replay gets the same, and so submits no second one."""

    async def key_of(step: Scope) -> str:
        return step.context().idempotency_key

    return await parent.start(task.to.type, task.fingerprint if parent.run.format > 1 else "", key_of)


async def send(scope: Scope, transport: Transport, envelope: Envelope, timeout: float | None) -> Receipt:
    """Send as the step `scope`, or give the reply that it recorded. A failure is raised."""

    async def compute(scope: Scope) -> list[str]:
        _address(scope, transport, envelope)
        receipt = await (
            _send_away(scope, transport, envelope, timeout)
            if transport.is_remote
            else transport.send(envelope, timeout)
        )
        if receipt.error:
            raise receipt.error
        return [receipt.body.decode(), receipt.kind]

    body, kind = await scope.recorded(envelope.what, envelope.fingerprint, compute)
    return Receipt(body.encode(), kind)


async def post_to_all(
    scope: Scope,
    transport: Transport,
    envelope: Envelope,
    targets: Callable[[], Awaitable[list[ActorId]]],
    timeout: float | None,
) -> None:
    """No reply comes to give anything back, so each gets just the budget given for it, and that is spent for good."""
    limited = {name: 0 for name in COUNTED if any(name in account.limits for account in own_accounts(scope))}
    given: dict[str, Any] = limited | own_limits(envelope.budget)
    keys = keys_for(scope, transport, envelope.budget)
    mark_as_sent_from(scope, envelope)

    async def compute(scope: Scope) -> None:
        for to in await targets():
            one = replace(envelope, to=to)
            await scope.labelled(f"to{fingerprint(to)}").recorded(one.what, one.fingerprint, partial(post_one, one))

    async def post_one(envelope: Envelope, scope: Scope) -> None:
        async def work(allowance: Budget) -> None:
            await transport.post(replace(envelope, budget=[allowance, *keys] if allowance.limits() else keys), timeout)

        _address(scope, transport, envelope)
        await _lend(scope, work, Budget(**given))

    await scope.recorded(envelope.what, envelope.fingerprint, compute)


def own_accounts(scope: Scope) -> list[Account]:
    """The budgets at `scope` that only this process knows of, and so must lend from."""
    return [account for account in scope.accounts if account.key is None]


def keys_for(scope: Scope, transport: Transport, given: Budgets) -> list[Budget]:
    """The keyed budgets for work that has a run of its own: those that bind its sender, and those that it was given."""
    ours, theirs = scope.journal.store, transport.dispatcher.store
    keys = keys_at(scope)
    if keys and ours is not theirs:
        raise ConfigError(
            f'The budget with the key "{keys[0].key}" is counted in the store {ours}, but the runtime would count its '
            f"actors' calls in the store {theirs}. Give the run and the runtime the same one."
        )
    check_keys(transport, given)
    return keyed([*keys, *as_list(given)])


def check_keys(transport: Transport, given: Budgets) -> None:
    """Refuse a keyed budget that the runtime could count only in its own memory."""
    keys = keyed(given)
    if keys and not transport.dispatcher.durable:
        raise ConfigError(
            f'The budget with the key "{keys[0].key}" is counted in a store, and this runtime has none. '
            'Give it one, such as Runtime(store="actors.db").'
        )


def mark_as_sent_from(scope: Scope, envelope: Envelope) -> None:
    """What a run has its actors do is filed under its labels too, and needs hooks like its own."""
    envelope.labels = dict(scope.journal.info.tags.labels) or None
    envelope.hooks = sorted({*class_names(scope.hooks), *scope.run.options.senders_hooks})


async def _lend(scope: Scope, work: Callable[[Budget], Awaitable[Usage | None]], most: Budget | None) -> None:
    """As `lend`, but an envelope that was refused before it could be stored costs nothing."""
    before, refusals = scope.journal.usage(scope.step), []

    async def attempt(allowance: Budget) -> Usage | None:
        try:
            return await work(allowance)
        except ActorError as error:
            if error.code not in ("mailbox-full", "other-store", "unknown-type"):
                raise
            refusals.append(error)
            return before

    await lend(scope, attempt, most)
    if refusals:
        raise refusals[0]


def _address(scope: Scope, transport: Transport, envelope: Envelope) -> None:
    envelope.id = envelope.id or scope.context().idempotency_key
    envelope.kept |= transport.dispatcher.durable


async def _send_away(scope: Scope, transport: Transport, envelope: Envelope, timeout: float | None) -> Receipt:
    most, receipt, before = Budget(**own_limits(envelope.budget)), Receipt(), Usage()
    keys = keys_for(scope, transport, envelope.budget)
    mark_as_sent_from(scope, envelope)

    async def work(allowance: Budget) -> Usage | None:
        nonlocal receipt
        envelope.budget = [allowance, *keys]
        receipt = await transport.send(envelope, timeout)
        return receipt.usage if receipt.delivered else before

    edited: list[Question] = []
    while True:
        before = scope.journal.usage(scope.step)
        await _lend(scope, work, most)
        if edited and isinstance(receipt.error, ConfigError):
            raise scope.run.refuse(receipt.error)
        for question in edited:
            await ask(scope, question)  # which records its answer
        if not isinstance(error := receipt.error, InputNeeded):
            break
        await attach_result(error, transport, envelope.id)
        if not (pending := error.result.pending):
            break
        ours = {one.id: replace(one, id=scope.at(f"ask{fingerprint(one.id)}")) for one in pending}
        # Only the actor can check changed arguments, so those go ahead, and are recorded once it has taken them.
        edits = {id: edit for id, question in ours.items() if (edit := _unrecorded_edit(scope, question))}
        edited = [ours[id] for id in edits]
        envelope.answers = edits or {id: await ask(scope, question) for id, question in ours.items()}
    if isinstance(error, BudgetExceeded):
        receipt.error = _as_ours(error, scope, most, envelope.budget[0])
    return receipt


def _unrecorded_edit(scope: Scope, question: Question) -> str | None:
    """The answer that came with this attempt, if it changes a call's arguments."""
    answer = scope.run.answers.peek(question.id)
    is_edit = question.kind == "approval" and answer and changes_in(answer)
    return answer if is_edit and not scope.journal.find(Answered, question.id) else None


def _as_ours(error: BudgetExceeded, scope: Scope, most: Budget, allowance: Budget) -> BudgetExceeded:
    """Name the budget that really ran out: the caller may carry on from the send's own, but not from one above it."""
    name = error.limit
    if error.key is not None:
        given_at = [account.step for account in scope.accounts if account.key == error.key and not error.step]
        error.step = given_at[0] if given_at else scope.step
        return error
    above = [account for account in own_accounts(scope) if name in account.limits]
    if above and not error.step and getattr(allowance, name) != getattr(most, name):
        return min(above, key=lambda one: one.deadline if name == "seconds" else one.left(name)).exceeded(name)
    error.step = scope.step
    return error


async def attach_result(error: Exception, transport: Transport, run_id: str) -> None:
    """Give an error that ended a run elsewhere what that run has to show."""
    store = transport.dispatcher.store
    if isinstance(error, FolkmootError) and not hasattr(error, "result") and (info := await store.find(run_id)):
        await (log := Log(store, info)).refresh()
        error.result = log.result()
