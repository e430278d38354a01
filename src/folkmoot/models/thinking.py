"""Reasoning that a model writes into its text, between `<think>` tags, when its server doesn't set it apart."""

from __future__ import annotations

import re

THINKING_TAG = re.compile(r"(?<!`)<(/?)think(?:ing)?>", re.IGNORECASE)
_OPENERS = ("<think>", "<thinking>")
_CLOSER = re.compile(r"(?<!`)</think(?:ing)?>", re.IGNORECASE)
_LONGEST_CLOSER = len("`</thinking>")


def answer_of(text: str) -> str:
    """A reply less the reasoning that opens it. A tag anywhere else is something that the model is talking about."""
    return split_thinking(text)[1]


def split_thinking(text: str) -> tuple[str, str]:
    """The reasoning that opens a reply, and the rest of it."""
    text = text.strip()
    tag = THINKING_TAG.search(text)
    if tag is None:
        return "", text
    if tag.start() == 0 and not tag[1]:
        closer = _CLOSER.search(text)
        return (text[tag.end() : closer.start()], text[closer.end() :].strip()) if closer else (text[tag.end() :], "")
    # Some templates write the opening tag themselves, and the reply has only a closing line.
    before, after = text[: tag.start()], text[tag.end() :]
    ends_line = not before or before.endswith("\n") or after.startswith("\n")
    return (before, after.strip()) if tag[1] and ends_line and "```" not in before else ("", text)


class ThinkingSplitter:
    """Tells reasoning from the answer in a stream of text, wherever its pieces break.

    It holds back only what may be the start of a tag. `<th`, `ink>Hm.</think>` and `\\n\\nYes.` give nothing, then the
    reasoning `Hm.`, then the answer `Yes.`.
    """

    def __init__(self) -> None:
        self._held = ""
        self._place = "start"  # then perhaps "thinking" and "after", and at last "answer"

    def feed(self, piece: str) -> tuple[str, str]:
        """The reasoning and the answer that the next piece adds."""
        if self._place == "answer":
            return "", piece
        text, self._held, reasoning = self._held + piece, "", ""
        if self._place == "start":
            opening = text.lstrip()[: len(_OPENERS[-1])].lower()
            if opening.startswith(_OPENERS):
                self._place, text = "thinking", text.partition(">")[2]
            elif any(opener.startswith(opening) for opener in _OPENERS):
                self._held = text
                return "", ""
        if self._place == "thinking":
            closer = _CLOSER.search(text)
            if closer is None:
                unsure = re.search(r"`?<[/a-zA-Z]*\Z|`\Z", text[-_LONGEST_CLOSER:])
                self._held = unsure[0] if unsure else ""
                return text.removesuffix(self._held), ""
            self._place, reasoning, text = "after", text[: closer.start()], text[closer.end() :]
        if self._place == "after":
            text = text.lstrip()
        if text:
            self._place = "answer"
        return reasoning, text
