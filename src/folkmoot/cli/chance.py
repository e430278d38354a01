"""How far an accuracy can be trusted, and whether a difference between two could be chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations
_LEVEL = 0.05


def interval(right: int, graded: int) -> tuple[float, float]:
    """Wilson's 95% interval for an accuracy. Unlike the usual one, it holds up on few tasks, and at 0% or 100%."""
    centre = right + _Z**2 / 2
    spread = _Z * math.sqrt(right * (graded - right) / graded + _Z**2 / 4)
    scale = graded + _Z**2
    return max((centre - spread) / scale, 0), min((centre + spread) / scale, 1)


@dataclass(frozen=True, slots=True)
class Difference:
    """Two rows on the tasks that both were graded on. It `won` those that it got right and the other got wrong."""

    policy: str
    against: str
    tasks: int
    won: int
    lost: int
    p: float
    could_be_chance: bool


def differences(marks: dict[str, dict[int, bool]], pairs: Sequence[tuple[str, str]]) -> list[Difference]:
    """Test each pair of rows that has tasks in common. `marks` says whether each row got each task right."""
    counts = {}
    for one, other in pairs:
        if both := [(marks[one][task], marks[other][task]) for task in marks[one] if task in marks[other]]:
            counts[one, other] = len(both), both.count((True, False)), both.count((False, True))
    adjusted = _holm([_mcnemar(won, lost) for _, won, lost in counts.values()])
    return [Difference(*pair, *counts[pair], p, p >= _LEVEL) for pair, p in zip(counts, adjusted, strict=True)]


def _mcnemar(won: int, lost: int) -> float:
    """The chance of a split this uneven, either way, if a coin had decided each task on which the two differ."""
    tosses = won + lost
    ways = exactly = 1
    for heads in range(min(won, lost)):
        exactly = exactly * (tosses - heads) // (heads + 1)
        ways += exactly
    return min(2 * ways / (1 << tosses), 1.0)


def _holm(chances: list[float]) -> list[float]:
    """Raise each chance for the number of tests made, since among many rows one will look good by luck."""
    adjusted, highest = list(chances), 0.0
    for rank, index in enumerate(sorted(range(len(chances)), key=chances.__getitem__)):
        highest = max(highest, chances[index] * (len(chances) - rank))
        adjusted[index] = min(highest, 1.0)
    return adjusted
