"""A reply as listeners hear it while it arrives.

The `Token` events of a step since its last `Retracted` always add up to the text of the reply that counts, less any
reasoning that opens it and the white space at its ends.
"""

from __future__ import annotations

import time

from folkmoot.events import Reasoning, Retracted, Token
from folkmoot.journal.writer import Journal
from folkmoot.messages import encodable
from folkmoot.models.thinking import ThinkingSplitter, split_thinking


class Draft:
    """What listeners have been told of one attempt at a call."""

    def __init__(self, journal: Journal, step: str, speaker: str) -> None:
        self._journal = journal
        self._step = step
        self._speaker = speaker
        self._origin = journal.origin(step)
        self._splitter = ThinkingSplitter()
        self._shown: list[str] = []
        self._has_reasoned = False

    def add_text(self, piece: str) -> None:
        """Tell of the next piece of the reply's text, which may be reasoning between tags."""
        reasoning, answer = self._splitter.feed(piece)
        self.add_reasoning(reasoning)
        self._show(answer)

    def add_reasoning(self, piece: str) -> None:
        """Tell of the next piece of reasoning."""
        if piece:
            self._has_reasoned = True
            self._tell(Reasoning, piece)

    def finish(self, text: str) -> None:
        """The reply counts, with this text. Put right whatever the stream left out or got wrong."""
        reasoning, answer = split_thinking(text)
        shown = "".join(self._shown).lstrip()
        if shown.rstrip() == answer:
            return
        if not answer.startswith(shown):
            self.retract()
            shown = ""
        if not self._has_reasoned:
            self.add_reasoning(reasoning)
        self._show(answer[len(shown) :])

    def retract(self) -> None:
        """Take back all that was told."""
        if self._shown or self._has_reasoned:
            self._tell(Retracted, "".join(self._shown))
        self._shown, self._has_reasoned = [], False

    def _show(self, piece: str) -> None:
        if piece:
            self._shown.append(encodable(piece))
            self._tell(Token, piece)

    def _tell(self, kind: type[Token | Reasoning | Retracted], text: str) -> None:
        self._journal.tell(kind(self._step, self._speaker, encodable(text), at=time.time(), origin=self._origin))
