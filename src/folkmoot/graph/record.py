"""What the journal holds of a graph's walk: its rounds, each visit's update, and where each visit led."""

from __future__ import annotations

from folkmoot.events import Answered, Event, Recorded, RunEnded, RunStarted, TurnStarted
from folkmoot.graph.state import Update
from folkmoot.members.recorded import ending_of
from folkmoot.result import UNFINISHED
from folkmoot.run.scope import Scope


class WalkRecord:
    """The record as it was when this attempt began.

    Attributes:
        is_done: Whether the walk has finished, and so stays finished whatever edges have been added.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope, self._journal = scope, scope.journal
        ending = ending_of(scope)
        self.is_done = ending is not None and ending.reason == "done"
        self._starts: list[RunStarted] = []
        self._rounds: dict[int, dict[int, str]] = {}  # by the step before each
        visits: dict[int, str] | None = None
        step = 1
        for event in self._journal.under(scope.step):
            if isinstance(event, RunStarted) and event.step == scope.step:
                self._starts.append(event)
            if isinstance(event, TurnStarted) and event.step == scope.at(step):
                if visits is None or not self._joins(visits, event):
                    visits = self._rounds[step - 1] = {}
                visits[step] = event.speaker
                step += 1
        self._last_round = max(self._rounds, default=0)

    def _joins(self, visits: dict[int, str], started: TurnStarted) -> bool:
        """Whether `started` began before the round of `visits` was over."""
        scopes = [self._scope.labelled(step) for step in visits]
        if self._journal.is_format_1(started):  # there a round's first entries may lie apart, but never after its last
            return any(self._was_going(scope, started.seq) for scope in scopes)
        return self._journal.under(scopes[-1].step)[0].seq == started.seq - 1

    def _was_going(self, visit: Scope, seq: int) -> bool:
        ends = (
            self._journal.find(Recorded, visit.step)
            or self._journal.find(Answered, visit.at("approval"))
            or next((event for event in self._journal.under(visit.at(0)) if _finishes(event, visit.at(0))), None)
        )
        return ends is None or ends.seq > seq

    def round_after(self, step: int) -> dict[int, str]:
        """The node of each step in the round that follows `step`. It is empty past the record's end."""
        return self._rounds.get(step, {})

    def was_followed(self, visit: Scope) -> bool:
        """Whether the walk went on from this visit."""
        return self.is_done or int(visit.step.rpartition(".")[2]) <= self._last_round

    def update_of(self, visit: Scope) -> Update | None:
        """What a finished visit wrote. Format 1 stored that for functions only."""
        stored = self._journal.find(Recorded, visit.step) or self._journal.find(Recorded, visit.at("update"))
        return stored.value if stored else None

    def keep_update(self, visit: Scope, name: str, update: Update) -> None:
        """Record what a visit wrote, unless its node has, or the walk went on from it long ago."""
        if self.update_of(visit) is None and not self.was_followed(visit):
            self._journal.add(Recorded(visit.at("update"), name, "", update))

    def choice_after(self, step: int) -> tuple[str, ...]:
        """Where a condition led from `step`, if one has."""
        stored = self._journal.find(Recorded, self._scope.at(f"after{step}"))
        return tuple(stored.value) if stored else ()

    def keep_choice(self, step: int, name: str, targets: tuple[str, ...]) -> None:
        """Record where `step` leads."""
        self._journal.add_once(Recorded(self._scope.at(f"after{step}"), name, "", list(targets)))

    def edges_from(self, name: str, step: int, *, only_if_single: bool = False) -> tuple[str, ...]:
        """All that the edges from `name` led to at the time when `step` began."""
        began = self._journal.under(self._scope.at(step))[0].seq
        edges = next((start.edges for start in reversed(self._starts) if start.seq < began), None) or {}
        targets = tuple(edges.get(name, ()))
        return () if only_if_single and len(targets) > 1 else targets


def _finishes(event: Event, step: str) -> bool:
    return isinstance(event, RunEnded) and event.step == step and event.reason not in UNFINISHED
