"""Messages to actors, as stored in the table `letters`. An envelope waits until it gets its receipt, written once.

Each actor has a line, in which its envelopes have places. Only the first in line can be claimed, and only while no
other in that line is held. Whoever claims an envelope begins a new attempt, whose number is the `fencing_token`, and
can write the receipt only while that stands. A sender that gives up writes the receipt itself. So a late worker
commits nothing, nor does the handler of an envelope that was withdrawn. For example:

    sent                      holder NULL    attempt 0
    claimed by a shard        holder "a1"    attempt 1
    freed, as its owner died  holder FREED   attempt 1     it still blocks its line, and attempt 1 can't answer it
    claimed again             holder "a1"    attempt 2
    answered                  holder NULL    attempt 2     with a receipt, so the next in line can be claimed

Format 1 kept the order in Temporal, so the mail that it left is unsorted: it has no type until it is adopted.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from folkmoot.store.base import Store
from folkmoot.store.lines import HELD, IN_LINE, line_of
from folkmoot.store.sql import POSTGRES, Script, Sql, flat, marks, rows_of_marks

FREED = ""  # the holder of an envelope that must be delivered again
MAIL_CHANNEL = "folkmoot_mail"  # tells of "<type> <line>" when that line may have an envelope to claim
RECEIPT_CHANNEL = "folkmoot_receipts"  # tells of an envelope's id when it gets its receipt

UNSORTED = f"type IS NULL AND {IN_LINE}"

_IDS_PER_QUERY = 500
_FIRST_ADOPTED_PLACE = -(2**40)  # ahead of all new mail

_ABORT = Sql("SELECT 1 WHERE 1 = 0", guard=True)


class NewEnvelope(NamedTuple):
    """What a sender stores. `type` is whose workers may claim it, or empty if the sender's own process handles it."""

    id: str
    actor: str
    fingerprint: str
    head: str
    body: str
    type: str = ""


class Sent(NamedTuple):
    """What the store has under an id after a send: perhaps another message, or one that has its receipt."""

    fingerprint: str
    head: str
    waits: bool


class StoredEnvelope(NamedTuple):
    """`deliveries` counts the claims since it was last sent, and `state_version` is that of its actor's state."""

    id: str
    fingerprint: str
    head: str
    body: str | None  # dropped once it has been handled
    attempts: int
    deliveries: int
    line: int
    state_version: int
    receipt: str | None


class Held(NamedTuple):
    """An envelope that has been claimed, and has no receipt."""

    id: str
    type: str
    line: int
    holder: str
    attempts: int
    deliveries: int


class Answer(NamedTuple):
    """A receipt, with the actor's new state if it has one: a record's key, its old version, and the value.

    A failed envelope keeps its body, to be sent again, and a `lasting` one is never forgotten.
    """

    id: str
    attempt: int
    receipt: str
    failed: bool = False
    lasting: bool = False
    state: tuple[str, int, str] | None = None


_STORED = (
    "id, mark, head, body, fencing_token, deliveries, line, "
    "coalesce((SELECT version FROM records WHERE key = 'actor:' || letters.actor), 0), receipt"
)
_CLAIM = "UPDATE letters SET holder = ?, fencing_token = fencing_token + 1, deliveries = deliveries + 1"
_STILL_HELD = "letters.id = done.id AND fencing_token = done.attempt AND holder <> ? AND letters.receipt IS NULL"
_WRITE_RECEIPT = (
    "UPDATE letters SET receipt = done.receipt, failed = done.failed, holder = NULL, "
    "ended = CAST(done.ended AS DOUBLE PRECISION), body = CASE WHEN done.failed = 1 THEN letters.body END"
)
_IF_UNCHANGED = (
    "ON CONFLICT (key) DO UPDATE SET version = excluded.version, value = excluded.value "
    "WHERE records.version = excluded.version - 1"
)


def state_key(actor: str) -> str:
    """The key of the record that has an actor's state."""
    return f"actor:{actor}"


class Mail:
    """The envelopes in one store. What takes a list does all of it in one transaction."""

    def __init__(self, store: Store) -> None:
        self.store = store
        notifies = store.dialect is POSTGRES
        # Columns to return, for their effect.
        self._wake_worker = f", pg_notify('{MAIL_CHANNEL}', letters.type || ' ' || letters.line)" if notifies else ""
        self._wake_sender = f", pg_notify('{RECEIPT_CHANNEL}', letters.id)" if notifies else ""

    async def send(self, envelopes: Sequence[NewEnvelope], most_waiting: int, replaces: str = "") -> list[Sent | None]:
        """Put envelopes at the ends of their lines, in order. None stands for one whose line has `most_waiting`.

        An id that is already stored is left as it is, unless the same message has failed under it, or waits for a
        process of the other kind: that one joins the line afresh. Given the head that it `replaces`, it does so only
        while it has that head, but even if it is held, and its holder can then no longer answer it.
        """
        rows, ahead = [], Counter[str]()
        for one in envelopes:
            rows.append((*one, line_of(one.actor), ahead[one.actor]))
            ahead[one.actor] += 1
        may_reopen = "letters.failed = 1 OR (letters.receipt IS NULL AND letters.type <> excluded.type)"
        if replaces:
            may_reopen = "letters.head = ? AND (letters.failed = 1 OR letters.receipt IS NULL)"
        same_line = f"FROM letters WHERE type = sent.type AND line = sent.line AND {IN_LINE}"
        insert = f"""
            WITH sent (id, actor, mark, head, body, type, line, ahead) AS (VALUES {rows_of_marks(rows)})
            INSERT INTO letters
                (id, actor, mark, head, body, type, line, place, since, fencing_token, deliveries, failed)
            SELECT id, actor, mark, head, body, type, line,
                coalesce((SELECT place {same_line} AND place > 0 ORDER BY place DESC LIMIT 1), 0) + ahead + 1,
                {self.store.dialect.now}, 0, 0, 0
            FROM sent
            WHERE (SELECT count(*) {same_line}) + ahead < ? OR (SELECT 1 FROM letters WHERE id = sent.id) = 1
            ON CONFLICT (id) DO UPDATE
            SET head = excluded.head, type = excluded.type, line = excluded.line, place = excluded.place,
                since = excluded.since, fencing_token = letters.fencing_token + 1, deliveries = 0, holder = NULL,
                receipt = NULL, failed = 0, ended = NULL
            WHERE letters.mark = excluded.mark AND ({may_reopen})
            RETURNING id{self._wake_worker}"""
        params = [*flat(rows), most_waiting, *([replaces] if replaces else [])]
        written = {row[0] for row in await self.store.transact(Sql(insert, [params], is_repeatable=True)) or ()}
        found = {one.id: Sent(one.fingerprint, one.head, True) for one in envelopes if one.id in written}
        others = [one.id for one in envelopes if one.id not in written]
        text = "SELECT id, mark, head, receipt IS NULL FROM letters WHERE id IN ({})"
        for id, fingerprint, head, waits in await self._select_each(text, others):
            found[id] = Sent(fingerprint, head, bool(waits))
        return [found.get(one.id) for one in envelopes]

    async def find(self, id: str) -> StoredEnvelope | None:
        """The envelope with this id, whether or not it waits."""
        columns = _STORED if await self.store.is_migrated() else "id, mark, head, body, attempts, 0, 0, 0, receipt"
        rows = await self.store.select(f"SELECT {columns} FROM letters WHERE id = ?", id)
        return StoredEnvelope(*rows[0]) if rows else None

    async def claim(self, id: str) -> StoredEnvelope | None:
        """Hold an envelope for this process, wherever it is in line and whoever has it. None if it has its receipt."""
        text = f"{_CLAIM} WHERE id = ? AND receipt IS NULL RETURNING {_STORED}"
        rows = await self.store.transact(Sql(text, [("local", id)]))
        return StoredEnvelope(*rows[0]) if rows else None

    async def claim_next(self, shard: str, epoch: int, type: str, lines: range, most: int) -> list[StoredEnvelope]:
        """Hold the first envelope of each of the lowest `most` lines that are free, if the shard is still ours.

        It steps through the index from line to line, so a long line costs no more than a short one.
        """
        first_line = f"SELECT line FROM letters WHERE type = ? AND {IN_LINE} AND line {{}} ORDER BY line LIMIT 1"
        same_line = "FROM letters WHERE type = ? AND line = lines.line"
        text = f"""
            WITH RECURSIVE lines (line) AS (
                SELECT ({first_line.format(">= ?")})
                UNION ALL
                SELECT ({first_line.format("> lines.line")}) FROM lines WHERE line < ?
            )
            {_CLAIM}
            WHERE id IN (
                SELECT (SELECT id {same_line} AND {IN_LINE} ORDER BY place LIMIT 1) FROM lines
                WHERE line < ? AND (SELECT 1 {same_line} AND {HELD} LIMIT 1) IS NULL LIMIT ?
            )
            AND receipt IS NULL AND holder IS NULL
            AND (SELECT 1 FROM letters AS earlier WHERE line = letters.line AND {UNSORTED} LIMIT 1) IS NULL
            AND {self._is_owned}
            RETURNING {_STORED}"""
        params = (type, lines.start, type, lines.stop, shard, type, lines.stop, type, most, shard, epoch)
        # If a broken connection loses these rows, the worker finds them with `held_for`.
        rows = await self.store.transact(Sql(text, [params], is_repeatable=True))
        return [StoredEnvelope(*row) for row in rows or ()]

    async def claim_freed(self, shard: str, epoch: int, ids: Sequence[str]) -> list[StoredEnvelope]:
        """Hold those of these envelopes that wait to be delivered again, if the shard is still ours."""
        text = (
            f"{_CLAIM} WHERE id IN ({marks(ids)}) AND holder = ? AND receipt IS NULL AND {self._is_owned} "
            f"RETURNING {_STORED}"
        )
        rows = await self.store.transact(Sql(text, [(shard, *ids, FREED, shard, epoch)]))
        return [StoredEnvelope(*row) for row in rows or ()]

    @property
    def _is_owned(self) -> str:
        return f"EXISTS (SELECT 1 FROM shards WHERE id = ? AND epoch = ? AND retired = 0{self.store.row_lock})"

    async def held_for(self, worker: str) -> list[Held]:
        """The envelopes that the worker's shards hold, and those in its shards' lines that have been freed."""
        rows = await self.store.select(
            "SELECT letters.id, letters.type, line, holder, fencing_token, deliveries FROM shards JOIN letters "
            f"ON letters.type = shards.type AND line >= low AND line < high AND {HELD} "
            "WHERE worker = ? AND (holder = shards.id OR (holder = ? AND retired = 0))",
            worker,
            FREED,
        )
        return [Held(*row) for row in rows]

    async def free(self, held: Sequence[Held]) -> None:
        """Have these delivered again, unless they have changed since they were read."""
        text = "UPDATE letters SET holder = ? WHERE id = ? AND fencing_token = ? AND receipt IS NULL"
        await self.store.transact(Sql(text, [(FREED, one.id, one.attempts) for one in held]))

    async def answer(self, answers: Sequence[Answer]) -> list[bool]:
        """Write each receipt together with its state, or neither. Return which were written."""
        rows = [_receipt_row(one) for one in answers]
        update = f"""
            WITH done (id, attempt, receipt, failed, ended) AS (VALUES {rows_of_marks(rows)})
            {_WRITE_RECEIPT} FROM done WHERE {_STILL_HELD}
            RETURNING letters.id, fencing_token{self._wake_sender}"""

        def script() -> Script[list[Any]]:
            answered = {row[:2] for row in (yield Sql(update, [[*flat(rows), FREED]]))}
            states = sorted(one.state for one in answers if one.state and one[:2] in answered)
            if states and len((yield _save_states(states))) < len(states):
                yield _ABORT
            return list(answered)

        written = await self.store.transact(script)
        if written is None and len(answers) > 1:  # some state had changed, which must fail only its own envelope
            return [(await self.answer([one]))[0] for one in answers]
        answered = set(written or ())
        return [one[:2] in answered for one in answers]

    async def answer_at_once(self, answers: Sequence[Answer]) -> list[bool]:
        """As `answer`, in one round trip to PostgreSQL in place of four.

        After a broken connection it may deny an answer that it did write. So it is for a worker, whose senders go by
        the receipt.
        """
        if self.store.dialect is not POSTGRES:
            return await self.answer(answers)
        rows = [(*_receipt_row(one), *(one.state or (None, 0, None))) for one in answers]
        text = f"""
            WITH done (id, attempt, receipt, failed, ended, key, version, value) AS (VALUES {rows_of_marks(rows)}),
            held AS (SELECT done.* FROM done, letters WHERE {_STILL_HELD} FOR UPDATE OF letters),
            saved AS (
                INSERT INTO records (key, version, value)
                SELECT key, CAST(version AS BIGINT) + 1, value FROM held WHERE key IS NOT NULL ORDER BY key
                {_IF_UNCHANGED} RETURNING key
            )
            {_WRITE_RECEIPT} FROM held AS done
            WHERE letters.id = done.id AND (done.key IS NULL OR done.key IN (SELECT key FROM saved))
            RETURNING letters.id, fencing_token{self._wake_sender}"""
        written = await self.store.transact(Sql(text, [[*flat(rows), FREED]], is_repeatable=True))
        answered = {row[:2] for row in written or ()}
        return [one[:2] in answered for one in answers]

    async def withdraw(self, id: str, receipt: str) -> int | None:
        """Fail an envelope that still waits, and return how often it was delivered. None if it was not waiting."""
        text = (
            "UPDATE letters SET receipt = ?, failed = 1, ended = ?, holder = NULL WHERE id = ? AND receipt IS NULL "
            f"RETURNING deliveries"
            f"{self._wake_sender}{self._wake_worker}"
        )
        rows = await self.store.transact(Sql(text, [(receipt, time.time(), id)]))
        return rows[0][0] if rows else None

    async def receipts(self, ids: Sequence[str]) -> dict[str, str]:
        """The receipts of those that have one, by id."""
        text = "SELECT id, receipt FROM letters WHERE receipt IS NOT NULL AND id IN ({})"
        return dict(await self._select_each(text, ids))

    async def states(self, keys: Sequence[str]) -> list[tuple[int, str | None]]:
        """As `Store.load`, for many records at once."""
        rows = await self._select_each("SELECT key, version, value FROM records WHERE key IN ({})", keys)
        found = {key: (version, value) for key, version, value in rows}
        return [found.get(key, (0, None)) for key in keys]

    async def _select_each(self, text: str, values: Sequence[str]) -> list[Any]:
        rows = []
        for start in range(0, len(values), _IDS_PER_QUERY):
            some = values[start : start + _IDS_PER_QUERY]
            rows += await self.store.select(text.format(marks(some)), *some)
        return rows

    async def forget(self, ended_before: float) -> None:
        """Delete old envelopes with their receipts, a few at a time so that no writer waits long."""
        if not await self.store.is_migrated():  # this alone must not be what migrates a store
            return
        oldest = f"SELECT id FROM letters WHERE ended < ? ORDER BY ended LIMIT {_IDS_PER_QUERY}"
        some = Sql(f"DELETE FROM letters WHERE id IN ({oldest}) AND ended < ? RETURNING 1", [(ended_before,) * 2])
        while await self.store.transact(some):  # noqa: ASYNC110 - the pause is for other writers
            await asyncio.sleep(0.01)

    async def unsorted_actors(self) -> list[str]:
        """The actors for which mail of format 1 waits."""
        return [actor for (actor,) in await self.store.select(f"SELECT DISTINCT actor FROM letters WHERE {UNSORTED}")]

    async def unsorted(self, actor: str) -> list[str]:
        """The ids of an actor's mail of format 1, in the order that the migration guessed."""
        text = f"SELECT id FROM letters WHERE line = ? AND {UNSORTED} ORDER BY place"
        return [id for (id,) in await self.store.select(text, line_of(actor))]

    async def adopt(self, type: str, ids: Sequence[str]) -> None:
        """Put mail of format 1 in line, in this order: behind what was adopted before, and ahead of all new mail."""
        last_adopted = f"SELECT max(place) FROM letters AS ahead WHERE type = ? AND line = letters.line AND {IN_LINE}"
        text = (
            f"UPDATE letters SET type = ?, holder = NULL, place = 1 + coalesce(({last_adopted} AND place < 0), ?) "
            f"WHERE id = ? AND type IS NULL AND receipt IS NULL RETURNING 1{self._wake_worker}"
        )
        await self.store.transact(Sql(text, [(type, type, _FIRST_ADOPTED_PLACE, id) for id in ids]))


def _receipt_row(answer: Answer) -> tuple[object, ...]:
    return answer.id, answer.attempt, answer.receipt, int(answer.failed), None if answer.lasting else time.time()


def _save_states(states: Sequence[tuple[str, int, str]]) -> Sql:
    """It returns a row for each record that was still at its old version."""
    rows = list({key: (key, version + 1, value) for key, version, value in states}.values())
    text = f"INSERT INTO records (key, version, value) VALUES {rows_of_marks(rows)} {_IF_UNCHANGED} RETURNING 1"
    return Sql(text, [flat(rows)])
