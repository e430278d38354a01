"""Another framework's request as a call through the gate, while the program's own HTTP client sends it."""

from __future__ import annotations

import asyncio
import sys
from dataclasses import dataclass, field
from functools import partial

from folkmoot.compat.metering.exchange import Exchange
from folkmoot.compat.metering.request import texts_in
from folkmoot.compat.metering.response import Incoming
from folkmoot.errors import BudgetExceeded, ModelError
from folkmoot.events import CallEnded
from folkmoot.gates.call import Call, Caps, Plan
from folkmoot.journal.recording import Delta, Recording, compress
from folkmoot.messages import encodable
from folkmoot.models import Item, Model, Reply, Request
from folkmoot.models.faults import connection_error
from folkmoot.models.providers.remote import Remote
from folkmoot.models.wire import OnText

_LISTEN_SECONDS = 0.1  # how often a stream's text goes to the run's listeners
_CHECK_SECONDS = 0.5
_REASONING_CAP = 16_384
_REASONING = ("reasoning", "reasoning_effort", "think")
_CUT_SHORT = "Its reply was cut off at the cap"


@dataclass(slots=True)
class RelayedCall(Call):
    """One attempt, since the program's SDK does its own retrying.

    Attributes:
        input_bound: The most input tokens that it can be billed for.
        delta: The request, as it is to be stored.
        follows: The step whose conversation it carries on.
        incoming: The response, once the request is sent.
        failure: What the program's HTTP client raised, if anything.
    """

    exchange: Exchange
    input_bound: int
    delta: Delta
    follows: str
    incoming: Incoming | None = field(default=None, init=False)
    failure: Exception | None = field(default=None, init=False)

    def caps(self, model: Model) -> Caps:
        request = self.exchange.request
        if not request.api.cap_paths:
            return Caps(None, 0, 0)
        usual = model.adapter.default_output_tokens
        if any(map(request.body.get, _REASONING)):
            usual = max(usual, _REASONING_CAP)
        usual = min(usual * 2 ** self._times_cut_short(), _most_output(model) or sys.maxsize)
        least = max(model.adapter.min_output_tokens, request.api.thinking_tokens(request.body) + 1)
        choices = request.choices
        asked = request.asked_cap and request.asked_cap * choices
        return Caps(asked, usual * choices, least * choices)

    def _times_cut_short(self) -> int:
        replies = (event for event in self.scope.journal.under(self.step) if isinstance(event, CallEnded))
        return sum(_CUT_SHORT in reply.error for reply in replies)

    def bound(self, model: Model) -> int:
        return self.input_bound

    @property
    def may_wait(self) -> bool:
        return not self.exchange.blocks_a_loop  # on which the calls that it would wait for may be running

    def request(self, model: Model, cap: int | None) -> Request:
        latest = encodable("\n".join(texts_in(self.exchange.request.messages[-1:])))
        return Request("", [Item("user", latest)], max_output_tokens=cap)

    async def send(self, model: Model, request: Request, on_text: OnText) -> Reply:
        exchange, asked = self.exchange, self.exchange.request
        cap = self._cap_for_each(request.max_output_tokens)
        adds_usage = asked.api.lacks_usage(asked.body, model)
        body = asked.edited(model, cap, add_usage=adds_usage)
        incoming = self.incoming = Incoming(asked, asked.api.reader(body, model), cap, adds_usage, exchange.deliver)
        transfer = asyncio.wrap_future(exchange.transfer(asked.encode(body), incoming))
        exchange.on_hang_up = partial(self.scope.journal.loop.call_soon_threadsafe, transfer.cancel)
        try:
            while not (transfer.done() or exchange.has_hung_up):
                await asyncio.wait([transfer], timeout=_LISTEN_SECONDS if incoming.is_stream else _CHECK_SECONDS)
                if exchange.is_stranded and self.scope.parent and self.scope.parent.is_closed:
                    raise ModelError("The program ended before its reply did.", "connection", billed=True)
                while incoming.is_stream and incoming.pieces:
                    on_text(incoming.pieces.popleft())
        finally:
            incoming.is_abandoned = True
            exchange.on_hang_up = None
            transfer.cancel()
        if transfer.cancelled() and exchange.has_hung_up:
            return incoming.reply_so_far()
        try:
            transfer.result()
        except Exception as error:
            self.failure = error
            raise connection_error(error, asked.host) from None
        return incoming.reply()

    def _cap_for_each(self, cap: int | None) -> int | None:
        return cap // self.exchange.request.choices if cap else None

    def judge(self, model: Model, plan: Plan, reply: Reply, ended: CallEnded) -> None:
        incoming, cap = self.incoming, self._cap_for_each(plan.cap)
        assert incoming and incoming.head
        is_our_cap = cap not in (None, self.exchange.request.asked_cap, _most_output(model))
        if is_our_cap and reply.finish == "length":
            raise plan.squeezed or BudgetExceeded(
                f"{_CUT_SHORT} of {cap:,} tokens, which we gave {model.name} since the request had none and a budget "
                "needs one. Resume to try twice that, or give the request a cap of its own."
            )
        is_whole = incoming.is_complete
        content = b"".join([*incoming.given, *(incoming.withheld if is_whole else ())])
        for secret in self.scope.journal.secrets:
            content = content.replace(secret.encode(), b"[key]")
        head = incoming.head
        recording = Recording(
            request=self.delta,
            follows=self.follows,
            status=head.status,
            content_type=head.get("content-type"),
            body=compress(content),
            is_whole=is_whole,
            ids=incoming.ids,
        )
        ended.native, ended.text = recording.as_native(), self.scope.journal.redact(ended.text)


def _most_output(model: Model) -> int:
    """The largest cap that the model takes, or 0 if that is unknown."""
    return model.adapter.facts.max_output if isinstance(model.adapter, Remote) else 0
