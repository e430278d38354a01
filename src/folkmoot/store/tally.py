"""A run's bill by hour, agent and model, kept beside its journal so that adding up many runs reads no journals.

A call is on the bill at its worst case from the moment that it starts, as it is in `Result.usage`, so a crash hides
nothing. What a run lends to an actor is on the bill of the actor's own run, and so is not counted here.
"""

from __future__ import annotations

from typing import NamedTuple

from folkmoot.events import CallEnded, CallStarted, Event, Forked, ToolStarted
from folkmoot.store.sql import marks, short
from folkmoot.usage import Tokens


class Line(NamedTuple):
    """A row of the table `spend`. It holds totals, not changes, so writing it twice is harmless."""

    hour: int  # since 1970, in UTC
    agent: str
    model: str
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    tool_calls: int = 0
    usd: float = 0.0
    unpriced: int = 0  # how many of the requests had no price
    estimated: int = 0  # how many stand at their worst case


AMOUNTS = Line._fields[3:]
INSERT_LINES = f"INSERT INTO spend (run, {', '.join(Line._fields)})"
OR_REPLACE_LINES = (
    f"ON CONFLICT (run, hour, agent, model) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in AMOUNTS)}"
)
SAVE_LINE = f"{INSERT_LINES} VALUES (?, {marks(Line._fields)}) {OR_REPLACE_LINES}"

_Place = tuple[int, str, str]


class Tally:
    """Works out the lines from a run's events, which it must be given in order."""

    def __init__(self) -> None:
        self.lines: dict[_Place, Line] = {}
        self._in_flight: dict[str, tuple[_Place, CallStarted]] = {}
        self._models: dict[str, str] = {}  # each agent's latest, which its tool calls are put down to

    def add(self, event: Event) -> Line | None:
        """Count `event`, and return the line that it changed, if any."""
        if isinstance(event, CallStarted):
            self._models[event.agent] = event.model
            place = self._place(event.at, event.agent)
            self._in_flight[event.step] = place, event
            line = _with_call(self._line(place), 1, Tokens(event.input, event.cap), event.usd, estimated=True)
        elif isinstance(event, CallEnded) and event.step in self._in_flight:
            place, call = self._in_flight.pop(event.step)
            line = _with_call(self.lines[place], -1, Tokens(call.input, call.cap), call.usd, estimated=True)
            line = _with_call(line, 1, event.tokens, event.usd, estimated=event.estimated)
        elif isinstance(event, ToolStarted) and event.attempt == 1:
            place = self._place(event.at, event.agent)
            line = self._line(place)
            line = line._replace(tool_calls=line.tool_calls + 1)
        else:
            if isinstance(event, Forked):  # another run paid for all that came before
                self.lines.clear()
                self._in_flight.clear()
            return None
        self.lines[place] = line
        return line

    def _place(self, at: float, agent: str) -> _Place:
        return int(at // 3600), short(agent), short(self._models.get(agent, ""))

    def _line(self, place: _Place) -> Line:
        return self.lines.get(place) or Line(*place)


def _with_call(line: Line, sign: int, tokens: Tokens, usd: float | None, *, estimated: bool) -> Line:
    """`line` with one request added, or taken off if `sign` is -1."""
    return Line(
        line.hour,
        line.agent,
        line.model,
        requests=line.requests + sign,
        input_tokens=line.input_tokens + sign * tokens.input,
        output_tokens=line.output_tokens + sign * tokens.output,
        cached_tokens=line.cached_tokens + sign * tokens.cached,
        reasoning_tokens=line.reasoning_tokens + sign * tokens.reasoning,
        tool_calls=line.tool_calls,
        usd=round(line.usd + sign * (usd or 0), 12),
        unpriced=line.unpriced + sign * (usd is None),
        estimated=line.estimated + sign * estimated,
    )
