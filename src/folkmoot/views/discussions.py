"""Where each of a run's discussions stands, as of its latest turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from folkmoot.events import Notice, RunEnded, RunStarted, Said, parent_of, step_in
from folkmoot.journal.log import Log
from folkmoot.result import Agreement


class Discussion(NamedTuple):
    """`name` is that of a nested chat, and is empty for the run itself."""

    name: str
    agreement: Agreement
    abstaining: tuple[str, ...]
    is_going: bool

    @property
    def verdict(self) -> str:
        """In words."""
        return "Reached" if self.agreement.reached else "Not reached yet" if self.is_going else "Not reached"


def discussions(log: Log) -> list[Discussion]:
    """In the order that they began. A chat that has met several times is there once, with its latest meeting."""
    turns: dict[str, list[Said]] = defaultdict(list)
    for event in log.events:
        if isinstance(event, Said) and event.turn and log.find(Said, event.step) is event:
            turns[parent_of(event.step)].append(event)
    found = {log.origin(step): _discussion(log, step, said) for step, said in turns.items()}
    return [one for one in found.values() if one]


def _discussion(log: Log, step: str, turns: Sequence[Said]) -> Discussion | None:
    started, ended = log.find(RunStarted, step), log.find(RunEnded, step) if step else log.ended
    if ended and ended.seq < turns[-1].seq:  # it was paused, and has gone on
        ended = None
    agreement = (ended and ended.agreement) or _by_votes(turns)
    if not agreement:
        return None
    latest = {said.speaker: said for said in turns}
    abstaining = tuple(name for name, said in latest.items() if log.find(Notice, step_in(said.step, "abstention")))
    is_going = log.info.status in ("running", "waiting") and (not ended or ended.reason == "waiting")
    return Discussion(started.name if started and step else "", agreement, abstaining, is_going)


def _by_votes(turns: Sequence[Said]) -> Agreement | None:
    """The count that `chat.consensus.Voting` keeps, which the journal has only once the chat has ended or paused."""
    proposal: Said | None = None
    agreed: list[str] = []
    objections: dict[str, str] = {}
    for said in (one for one in turns if one.vote):
        agreed = [name for name in agreed if name != said.speaker]
        if said.vote == "propose":
            proposal, agreed = said, []
        if said.vote == "object":
            objections[said.speaker] = said.text
        elif said.vote != "abstain":
            agreed.append(said.speaker)
            objections.pop(said.speaker, None)
    if not proposal:
        return None
    return Agreement(False, proposal.text if proposal.data is None else proposal.data, tuple(agreed), objections)
