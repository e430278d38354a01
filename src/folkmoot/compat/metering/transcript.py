"""A readable transcript of another framework's program, made from its requests and their replies."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

from folkmoot.compat.metering.request import texts_in
from folkmoot.events import CallEnded, Said
from folkmoot.messages import USER, Message, clip, encodable
from folkmoot.run.scope import Scope

_SHORTEST_CLIP = 400  # bytes


class Transcript:
    """Says each text once, though one agent's reply comes back as the next one's input.

    Args:
        journaled_tools: The tools whose calls are in the journal already, by name.
    """

    def __init__(self, scope: Scope, journaled_tools: Container[str]) -> None:
        self._scope = scope
        self._journaled_tools = journaled_tools
        said = scope.journal.said()
        self._heard = {one.text.strip() for one in said}
        self._turns = sum(1 for one in said if one.turn)
        self._shows_results = False

    def add_input(self, label: str, messages: Iterable[Any], new_size: int) -> None:
        """Say what is new in the messages of a request that is about to be sent.

        Only `new_size` characters of the request are new, so a longer message mostly repeats an earlier one, as a
        speaker selector's prompt does. It is clipped, or the transcript would grow with the square of its length.
        """
        for number, message in enumerate(messages):
            speaker = _speaker_of(message)
            if not speaker or (speaker == "tool" and not self._shows_results):
                continue
            text = self._scope.journal.redact(encodable("\n".join(texts_in(message)))).strip()
            is_mostly_old = len(text) > new_size
            text = clip(text, max(new_size, _SHORTEST_CLIP)) if is_mostly_old else text
            if text and (speaker == "tool" or text not in self._heard):
                self._heard.add(text)
                self._scope.say(f"{label}i{number}", Message(speaker, text))

    def add_reply(self, label: str, agent: str, ended: CallEnded) -> None:
        """Say a reply, live or replayed, with the tool calls that nothing else will show."""
        calls = [
            f"Asks for {name}({given})" for _, name, given in ended.tool_calls if name not in self._journaled_tools
        ]
        self._shows_results |= bool(calls)
        text = "\n".join(filter(None, [ended.text, *calls]))
        if text.strip() and not self._scope.journal.find(Said, ended.step):
            self._turns += 1
            self._heard.add(text.strip())
            self._scope.say(label, Message(agent, text), self._turns)


def _speaker_of(message: Any) -> str | None:
    """Who gave a model this input: the user or a tool. None for instructions, and for a model's own words."""
    if not isinstance(message, dict):
        return None
    parts = message.get("content") or message.get("parts")
    first = parts[0] if isinstance(parts, list) and parts and isinstance(parts[0], dict) else {}
    is_result = first.get("type") == "tool_result" or "functionResponse" in first
    if is_result or message.get("role") in ("tool", "function") or str(message.get("type")).endswith("_output"):
        return "tool"
    return USER if message.get("role") == "user" else None
