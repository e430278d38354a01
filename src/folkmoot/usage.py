"""What a run used, and what that costs."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass, field
from typing import NamedTuple

from folkmoot.errors import ConfigError


class Tokens(NamedTuple):
    """One call's tokens. `cached` and `cache_written` are parts of `input`; `reasoning` is part of `output`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
    reasoning: int = 0


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars per million tokens, and per request. Cache reads and writes cost as much as `input` unless given."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    request: float = 0

    def __post_init__(self) -> None:
        for rate in (self.input, self.output, self.cached or 0, self.cache_write or 0, self.request):
            if not isinstance(rate, int | float) or not 0 <= rate < math.inf:
                raise ConfigError(f"A price is zero or more dollars per million tokens, not {astuple(self)}.")

    def of(self, tokens: Tokens) -> float:
        """What `tokens` cost. One that is counted both as read from the cache and as written to it was written."""
        written = min(tokens.cache_written, tokens.input)
        cached = min(tokens.cached, tokens.input - written)
        millionths = (
            (tokens.input - cached - written) * self.input
            + cached * (self.input if self.cached is None else self.cached)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + tokens.output * self.output
        )
        return round(millionths / 1e6 + self.request, 12)

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        """The cost if every input token is billed at the dearest input rate."""
        dearest = max(self.input, self.cached or 0, self.cache_write or 0)
        return round((input_tokens * dearest + output_tokens * self.output) / 1e6 + self.request, 12)


@dataclass(slots=True)
class Usage:
    """Totals for a run. `usd` is None when a model has no known price.

    `estimated` is true when a call was lost or came without usage, and so stands at its worst case.
    """

    requests: int = 0
    tokens: int = 0
    usd: float | None = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    tool_calls: int = 0
    estimated: bool = False
    by_agent: dict[str, Usage] = field(default_factory=dict)
    by_model: dict[str, Usage] = field(default_factory=dict)

    def add(self, other: Usage) -> None:
        self.requests += other.requests
        self.tokens += other.tokens
        self.usd = None if self.usd is None or other.usd is None else round(self.usd + other.usd, 12)
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cached_tokens += other.cached_tokens
        self.reasoning_tokens += other.reasoning_tokens
        self.tool_calls += other.tool_calls
        self.estimated |= other.estimated
        for mine, theirs in ((self.by_agent, other.by_agent), (self.by_model, other.by_model)):
            for name, part in theirs.items():
                mine.setdefault(name, Usage()).add(part)
