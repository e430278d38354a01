"""What passes between a sender and an actor: an envelope that holds the message, and a receipt for it."""

from __future__ import annotations

import hashlib
import json
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from folkmoot.actors.addresses import ActorId
from folkmoot.actors.codec import codec_for, kinds_of
from folkmoot.actors.errors import ActorError, too_large
from folkmoot.budget import Budget, keyed, own_limits
from folkmoot.errors import FolkmootError
from folkmoot.journal.faults import dump_error, load_error
from folkmoot.store.letters import StoredEnvelope
from folkmoot.usage import Usage

_NOTHING = Usage()


@dataclass(slots=True, eq=False)
class Envelope:
    """A message on its way. With no `kinds` it is a task to run, and not a message for a handler.

    `chain` is the actors whose handlers wait for it. One that is `kept` has a row, and in the end a receipt, in the
    store. If its handler needs a journal, `id` is also the id of that run.
    """

    to: ActorId
    kinds: tuple[str, ...]
    body: bytes
    max_bytes: int
    id: str = ""
    kept: bool = False
    budget: Sequence[Budget] = ()  # its own limits, and the keyed budgets that it is charged to
    labels: Mapping[str, str] | None = None
    hooks: Sequence[str] = ()  # the classes of its sender's
    answers: Mapping[str, str | bool] | None = None
    chain: tuple[ActorId, ...] = ()
    one_way: bool = False
    trace: Mapping[str, str] | None = None
    attempt: int = 0  # the number of its latest claim, which fences out every earlier one
    deliveries: int = 0  # the claims since it was last sent
    state_version: int | None = None  # of its actor's stored state, when it was claimed
    in_hand: bool = False
    is_handled: bool = False  # so only its commit is left
    known_as: str = ""  # its fingerprint, where that is not the one of its whole body
    replaces: str = ""  # the head of the stored envelope that this is an amended copy of

    @classmethod
    def of(cls, message: object, to: ActorId, max_bytes: int, is_task: bool) -> Envelope:
        """Encode a message, or a task to run."""
        own: Any = type(message)
        kinds = () if is_task else kinds_of(own)
        if not (kinds or is_task):
            raise ActorError(f"A message is a dataclass, a pydantic model or text, not {own.__name__}.", "bad-message")
        try:
            envelope = cls(to, kinds, codec_for(Any if is_task else own).dump(message), max_bytes)
        except ValueError as error:
            raise ActorError(f'This {own.__name__} can\'t be sent to "{to}" as JSON: {error}', "bad-message") from None
        if len(envelope.body) > max_bytes:
            raise too_large("The task" if is_task else envelope.what, len(envelope.body), max_bytes)
        return envelope

    @property
    def fingerprint(self) -> str:
        """What tells this message from another that is sent under the same id."""
        if self.known_as:
            return self.known_as
        digest = hashlib.blake2b(json.dumps([self.to, self.kinds[:1]]).encode(), digest_size=8)
        digest.update(self.body)
        return digest.hexdigest()

    @property
    def what(self) -> str:
        """How errors and journals name it."""
        return f'{self.kinds[0]} to "{self.to}"' if self.kinds else f'the run "{self.id}"'

    def head(self) -> str:
        """All that is stored beside the body, as JSON."""
        names = ("to", "kinds", "max_bytes", "answers", "chain", "one_way", "trace", "labels")
        head = {name: getattr(self, name) for name in names} | {"budget": None}
        if self.hooks:
            head["hooks"] = self.hooks
        if self.budget:
            head |= {"budget": own_limits(self.budget), "keys": [one.to_dict() for one in keyed(self.budget)]}
        return json.dumps(head)

    @classmethod
    def read(cls, stored: StoredEnvelope) -> Envelope:
        """The envelope again. A damaged one raises `ValueError`, `LookupError`, `TypeError` or `RecursionError`."""
        head = json.loads(stored.head)
        return cls(
            ActorId(*head["to"]),
            tuple(head["kinds"]),
            (stored.body or "").encode(),
            head["max_bytes"],
            id=stored.id,
            kept=True,
            budget=[Budget(**one) for one in (head["budget"], *head.get("keys", ())) if one is not None],
            labels=head.get("labels"),
            hooks=head.get("hooks", ()),
            answers=head["answers"],
            chain=tuple(ActorId(*one) for one in head["chain"]),
            one_way=head["one_way"],
            trace=dict(head["trace"] or {}),
            attempt=stored.attempts,
            deliveries=stored.deliveries,
            state_version=stored.state_version,
            known_as=stored.fingerprint,
        )


handling: ContextVar[Envelope | None] = ContextVar("folkmoot_envelope", default=None)


@dataclass(slots=True)
class Receipt:
    """A reply as JSON with the name of its class, or an error. `usage` is None where nobody can say what was spent."""

    body: bytes = b"null"
    kind: str = ""
    error: Exception | None = None
    usage: Usage | None = None
    withdrawn: bool = False  # by a sender that gave up
    delivered: bool = True
    redact: Callable[[str], str] = field(default=str, repr=False)

    def text(self) -> str:
        """One line about it, then the body."""
        head = {"kind": self.kind, "withdrawn": self.withdrawn}
        if self.usage:
            head["usage"] = "{}" if self.usage == _NOTHING else codec_for(Usage).dump(self.usage).decode()
        if self.error:
            head["error"] = dump_error(self.error, self.redact)
            head["frames"] = "".join(traceback.format_tb(self.error.__traceback__, limit=-3))
        return f"{json.dumps(head)}\n{self.body.decode()}"

    @classmethod
    def read(cls, text: str) -> Receipt:
        """The receipt of which this is the `text`."""
        line, _, body = text.partition("\n")
        head = json.loads(line)
        receipt = cls(body.encode(), head["kind"], withdrawn=head["withdrawn"])
        if "usage" in head:
            receipt.usage = Usage() if head["usage"] == "{}" else codec_for(Usage).load(head["usage"].encode())
        if stored := head.get("error"):
            receipt.error = error = load_error(stored)
            if (name := stored["types"][0].rpartition(":")[2]) != type(error).__qualname__:
                error.args = (f"{name}: {stored['text']}",)  # this process has only a base of its class
            if head["frames"] and not isinstance(error, FolkmootError):
                error.add_note(f"Raised on a worker, at:\n{head['frames'].rstrip()}")
        return receipt
