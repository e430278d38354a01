"""Who spoke or ran, in what order, and who handed over to whom. The journal has turns, so edges are worked out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from folkmoot.chat.state import Pick
from folkmoot.events import RunStarted, Said, TurnStarted, parent_of, step_in
from folkmoot.journal.log import Log

_LOOK_BACK = 24  # how many of a graph's turns a node may have waited through

Edges = Counter[tuple[str, str]]


class Path(NamedTuple):
    """`rounds` has those who took turns at once. `allowed` are the transitions, if any were set."""

    rounds: list[list[str]]
    taken: Edges
    allowed: Mapping[str, Sequence[str]]


def path_of(log: Log) -> Path | None:
    """That of the outermost chat or graph, or the latest if there are several."""
    root = log.find(RunStarted, "")
    if root and root.of == "program" and log.said():  # another framework's program records messages, not turns
        names = [said.speaker for said in log.said()]
        return Path([[name] for name in names], Counter(pairwise(names)), {})
    turns: dict[str, dict[str, TurnStarted]] = defaultdict(dict)
    for event in log.events:
        if isinstance(event, TurnStarted):
            turns[parent_of(event.step)][event.step] = event
    if not turns:
        return None
    step = min(reversed(turns), key=lambda step: step.count(".") + bool(step))
    run = log.find(RunStarted, step)
    allowed = (run and run.edges) or {}
    if run and run.of == "graph":
        names = [turn.speaker for turn in turns[step].values()]
        return Path([[name] for name in names], _taken_in_graph(names, allowed), allowed)
    return Path(*_through_chat(log, step, list(turns[step].values())), allowed)


def _through_chat(log: Log, step: str, turns: Sequence[TurnStarted]) -> tuple[list[list[str]], Edges]:
    """Work goes out from a supervisor and back to it. Nobody hands over to a draft, nor does one of a crowd."""
    rounds: list[list[str]] = []
    taken: Edges = Counter()

    def add_leader(label: str) -> None:
        said = log.find(Said, step_in(step, label))
        if said:
            taken.update((name, said.speaker) for name in (rounds[-1] if rounds else ()))
            rounds.append([said.speaker])

    for together in _in_rounds(turns):
        first, names = together[0], [turn.speaker for turn in together]
        add_leader(f"orders{_number(first)}")
        if rounds and len(rounds[-1]) == 1 and not Pick(first.speaker, first.why).is_draft:
            taken.update((rounds[-1][0], name) for name in names)
        rounds.append(names)
    add_leader(f"answer{_number(turns[-1])}")
    return rounds, taken


def _number(turn: TurnStarted) -> str:
    return turn.step.rpartition(".")[2]


def _in_rounds(turns: Sequence[TurnStarted]) -> list[list[TurnStarted]]:
    """Turns that are taken at once begin with nothing between them in the journal."""
    rounds: list[list[TurnStarted]] = []
    for turn in turns:
        if rounds and turn.seq == rounds[-1][-1].seq + 1:
            rounds[-1].append(turn)
        else:
            rounds.append([turn])
    return rounds


def _taken_in_graph(path: Sequence[str], allowed: Mapping[str, Sequence[str]]) -> Edges:
    """After parallel branches the previous turn may be a sibling's.

    So a turn follows the latest one that has an edge to it, and also any such that has led nowhere yet, as at a join.
    """
    taken: Edges = Counter()
    followed: set[int] = set()
    for index, name in enumerate(path):
        recent = range(max(index - _LOOK_BACK, 0), index)
        possible = [at for at in recent if not allowed or name in allowed.get(path[at], ())]
        sources = [at for at in possible if at not in followed or at == possible[-1]]
        followed.update(sources)
        taken.update((path[at], name) for at in sources)
    return taken
