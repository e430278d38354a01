"""Where tracing plugs in, so that the layers below it need not import it. Until it does, each probe does nothing."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from folkmoot.journal.writer import Journal
    from folkmoot.models import Reply, Request


class Probes:
    """The points at which a run tells a tracer what it is doing."""

    def within(self, journal: Journal, step: str, request: Request | None = None) -> AbstractContextManager[object]:
        """Surrounds a step's work, so that spans made by the user's code fall under that step's."""
        return nullcontext()

    def replied(self, journal: Journal, step: str, reply: Reply) -> None:
        """A model has replied. The journal leaves out what only a trace wants of that, such as the reply's id."""

    def outgoing(self) -> dict[str, str]:
        """The headers that carry the current trace to another task or process."""
        return {}

    def incoming(self, headers: Mapping[str, str]) -> AbstractContextManager[object]:
        """Surrounds work that came with such headers, so that it joins their trace."""
        return nullcontext()


probes = Probes()
