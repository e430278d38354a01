"""What becomes of another framework's request within a run: it is replayed, sent through the gate, or refused."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from folkmoot.compat import program
from folkmoot.compat.bridge import start_on
from folkmoot.compat.metering.apis import Embeddings, Unknown
from folkmoot.compat.metering.bounds import Bound
from folkmoot.compat.metering.exchange import Exchange
from folkmoot.compat.metering.history import History, Sent, shared_ends
from folkmoot.compat.metering.matching import CHANGE_LABEL, Matcher, Place
from folkmoot.compat.metering.relay import RelayedCall
from folkmoot.compat.metering.response import Head
from folkmoot.compat.metering.transcript import Transcript
from folkmoot.errors import BudgetExceeded, ConfigError, FolkmootError, ModelError, ReplayMismatch, RunFailed, quoted
from folkmoot.events import CallEnded, Notice, RunStarted, ToolStarted, TurnStarted
from folkmoot.gates.call import is_gated
from folkmoot.journal.recording import Recording, request_at
from folkmoot.loops import running_loop
from folkmoot.models import Model
from folkmoot.run.scope import Scope
from folkmoot.usage import Price, Tokens

_CONTEXT = 60  # characters shown on each side of a difference
_MOST_SHOWN = 300
_RIVALS_COMPARED = 20
_ENDED = "The run has ended, so it makes no more calls."


@dataclass(slots=True)
class Settings:
    """What holds for the whole process. `exec` and the frameworks' own hooks fill it in.

    Attributes:
        may_rerun_tools: Whether a replayed reply may ask for a tool whose calls aren't journaled.
        journaled_tools: The names of those whose calls are.
        name_agent: Gives the name of the agent that is calling, where its framework says.
        on_refusal: Hears of each call that is refused because the run has stopped.
        on_stray: Hears of each paid call that is made outside any run.
    """

    may_rerun_tools: bool = True
    journaled_tools: set[str] = field(default_factory=set)
    name_agent: Callable[[], str | None] = lambda: None
    on_refusal: Callable[[], None] = lambda: None
    on_stray: Callable[[], None] = lambda: None


settings = Settings()

# The fingerprints of the latest request of this task or thread, and of the one before it.
_previous: ContextVar[tuple[str, str]] = ContextVar("folkmoot_previous_requests", default=("", "0"))


def metered_scope() -> Scope | None:
    """The step that a request made here is part of, or None if it is no business of ours."""
    if is_gated.get():
        return None
    scope = program.current_scope()
    if not scope:
        settings.on_stray()
    return scope


def submit(scope: Scope, exchange: Exchange) -> None:
    """Take a request, from any thread. Its response, or its refusal, is delivered through `exchange`."""
    latest, before = _previous.get()
    fingerprint = exchange.request.fingerprint
    after = before if latest == fingerprint else latest[:6] or "0"  # so a retry keeps its place
    _previous.set((fingerprint, after))
    if exchange.blocks_a_loop and running_loop() is scope.journal.loop:
        problem = "A sync call to a model would block the run that it is part of. Await the framework's async method"
        _refuse(exchange, scope.run.refuse(ConfigError(f"{problem} here, or make this a plain function.")))
    elif scope.journal.loop.is_closed():
        _refuse(exchange, RunFailed("This call was made by a task or thread that outlived its run."))
    else:
        handle = partial(_handle, scope, exchange, settings.name_agent(), after)
        exchange.step = start_on(scope.journal.loop, handle)
        exchange.step.add_done_callback(partial(_report_failure, exchange))


async def _handle(scope: Scope, exchange: Exchange, agent: str | None, after: str) -> None:
    while program.is_launched() and scope.is_closed:  # a task that a tool started is still part of the program
        if not scope.parent:
            raise RunFailed(_ENDED)
        scope = scope.parent
    scope.raise_if_over(exchange.request.name)
    await _Handling(scope, exchange, agent or _agent_at(scope) or exchange.request.name).handle(after)


def _report_failure(exchange: Exchange, step: Future[None]) -> None:
    if step.cancelled():  # by the end of the run, or by the program itself
        exchange.refuse(RunFailed(_ENDED))
    elif isinstance(error := step.exception(), FolkmootError):
        _refuse(exchange, error)
    elif isinstance(error, Exception):
        exchange.deliver(error)


def _refuse(exchange: Exchange, error: FolkmootError) -> None:
    is_an_inner_budget = isinstance(error, BudgetExceeded) and error.step
    if not is_an_inner_budget:
        settings.on_refusal()
    exchange.refuse(error)


def _agent_at(scope: Scope) -> str:
    """Who is billed for a call made in this step: the nearest member, tool's agent or nested run."""
    if run := scope.journal.find(RunStarted, scope.step):
        return "" if run.of == "program" else run.name
    if turn := scope.journal.find(TurnStarted, scope.step):
        return turn.speaker
    if tool := scope.journal.find(ToolStarted, scope.step):
        return tool.agent
    return _agent_at(scope.parent) if scope.parent else ""


class _Handling:
    """One request, on the run's loop."""

    def __init__(self, scope: Scope, exchange: Exchange, agent: str) -> None:
        self.scope, self.exchange, self.agent = scope, exchange, agent
        self.request, self.run, self.journal = exchange.request, scope.run, scope.journal
        self.journal.hide(self.request.secrets)
        self.text = self.journal.redact(self.request.text)
        self.history = self.run.shared(History, lambda: History(self.journal))
        self.matcher = self.run.shared((Matcher, scope.step), lambda: Matcher(self.journal, scope.step))
        self.earlier = self.history.carried_on_by(self.text)
        self.follows = self.earlier.step if self.earlier else ""
        self.transcript: Transcript | None = None
        picks_a_speaker = agent.endswith("GroupChatManager")  # as AgentChat names a team's selector
        is_talk = not (picks_a_speaker or isinstance(self.request.api, Embeddings | Unknown))
        if is_talk and program.is_launched() and not scope.step:
            self.transcript = self.run.shared(Transcript, lambda: Transcript(scope, settings.journaled_tools))

    async def handle(self, after: str) -> None:
        place = await self.matcher.claim(self.request.fingerprint, after)
        if place and place.recording:
            self._replay(place, place.recording)
            return
        if not place:
            await self._check_for_change()
            place = self.matcher.new_place(self.request.fingerprint, after)
        try:
            await self._send(place)
        finally:
            if not Recording.of(self.journal.find(CallEnded, self.scope.at(place.label))):
                self.matcher.release(place)

    def _replay(self, place: Place, recording: Recording) -> None:
        ended = self.journal.find(CallEnded, self.scope.at(place.label))
        assert ended
        would_rerun = [name for _, name, _ in ended.tool_calls if name not in settings.journaled_tools]
        if would_rerun and not settings.may_rerun_tools:
            raise self.run.refuse(
                ConfigError(
                    f"A recorded reply asks for {quoted(dict.fromkeys(would_rerun))}. The program runs its tools "
                    "itself, so a resume would run them again. If that is safe, add --rerun-tools."
                )
            )
        self._note_answer(place, ended)
        if not recording.is_whole:
            self.exchange.on_overrun = partial(self._discard, ended.step)
        self.exchange.deliver(
            Head(recording.status, [("content-type", recording.content_type)]), recording.content, None
        )

    def _discard(self, step: str) -> Exception:
        """The program wants more of a stream than it took the first time, and the rest was never received."""
        error = RunFailed(
            "The journal has only the start of this reply, as its stream was closed. Resume to ask again."
        )
        self.journal.loop.call_soon_threadsafe(self.journal.add, CallEnded(step, Tokens(), 0.0, error=str(error)))
        return error

    async def _check_for_change(self) -> None:
        rivals = await self.matcher.displaced_by(self.follows)
        if not rivals:
            return
        recorded = [request_at(self.journal, self.scope.at(rival.label)) for rival in rivals[:_RIVALS_COMPARED]]
        difference = _difference(max(recorded, key=lambda text: sum(shared_ends(text, self.text))), self.text)
        if self.run.on_change_at(self.scope.step) == "stop":
            option = "--on-change continue" if program.is_launched() else 'on_change="continue"'
            raise self.run.refuse(
                ReplayMismatch(
                    f'The run "{self.journal.info.id}" can\'t resume: a request to {self.request.name} is not the one '
                    f"that its journal recorded.\n{difference}\nUndo the change, or use {option} to pay for a new call."
                )
            )
        self.matcher.expect_nothing()
        label = f"{CHANGE_LABEL}{len(self.journal.events)}"
        text = f"A request is not the one that was recorded, so it is a new call.\n{difference}"
        self.journal.add(Notice(self.scope.at(label), "changed", text))

    async def _send(self, place: Place) -> None:
        model, bound = self._checked_model()
        step = self.scope.labelled(place.label)
        delta = self.history.delta(self.text, self.earlier)
        if self.transcript:
            new = self.request.messages[self.earlier.messages if self.earlier else 0 :]
            self.transcript.add_input(place.label, new, len(delta.new))
        call = RelayedCall(
            step,
            step.step,
            self.agent,
            self.request.fingerprint,
            setup=0,
            exchange=self.exchange,
            input_bound=bound,
            delta=delta,
            follows=self.follows,
        )

        async def attempt(_: Scope) -> None:
            try:
                await call.attempt(model)
            except ModelError as error:  # the program's to handle, in the form that its client gave it
                await self.journal.commit()
                self._pass_on_failure(call, error)
            else:
                ended = self.journal.find(CallEnded, step.step)
                assert ended
                self.history.note_held(ended)
                self._note_answer(place, ended)
                self._pass_on_response(call)

        self.scope.raise_if_over(self.request.name)
        await step.enter(attempt)

    def _checked_model(self) -> tuple[Model, int]:
        """The model and the request's input bound, unless a limit that holds here could not be kept."""
        try:
            model = self.request.model
        except ConfigError as error:
            raise self.run.refuse(error) from None
        bound = Bound(self.request, model, self.earlier, self.history.held)
        limits = {name for account in self.scope.accounts for name in account.limits}
        name, is_unknown = self.request.name, isinstance(self.request.api, Unknown)
        if (is_unknown or bound.unbounded) and limits & {"tokens", "usd"}:
            what = f'A call to "{name}"' if is_unknown else f"A request to {name} has {bound.unbounded[0]}, and so it"
            problem = f"{what} has no bound on its cost. Leave that out, or start a run that limits only requests."
            raise self.run.refuse(ConfigError(problem))
        if "usd" in limits and not self.run.shared((Price, model), lambda: model.price_at(0)):
            problem = f'A dollar limit needs a price, and none is known for "{name}" as it is called here.'
            raise self.run.refuse(ConfigError(f"{problem} Start a run that limits tokens instead."))
        return model, 0 if is_unknown else bound.tokens

    def _note_answer(self, place: Place, ended: CallEnded) -> None:
        counted = 0 if ended.estimated else ended.tokens.input
        self.history.add(Sent(ended.step, self.text, len(self.request.messages), counted), self.earlier)
        if self.transcript:
            self.transcript.add_reply(place.label, self.agent, ended)

    def _pass_on_response(self, call: RelayedCall) -> None:
        incoming = call.incoming
        assert incoming
        head = [] if incoming.is_stream else [incoming.head]
        self.exchange.deliver(*head, b"".join(incoming.withheld), None)

    def _pass_on_failure(self, call: RelayedCall, error: ModelError) -> None:
        if call.failure or not (call.incoming and call.incoming.is_complete):
            self.exchange.deliver(call.failure or error)
        else:
            self._pass_on_response(call)


def _difference(recorded: str, now: str) -> str:
    """Two lines that show where the requests part."""
    start, end = shared_ends(recorded, now)

    def excerpt(text: str) -> str:
        first, last = max(start - _CONTEXT, 0), min(len(text) - end + _CONTEXT, start + _MOST_SHOWN)
        return ("..." if first else "") + text[first:last].replace("\n", " ") + ("..." if last < len(text) else "")

    return f"  recorded: {excerpt(recorded)}\n  now:      {excerpt(now)}"
