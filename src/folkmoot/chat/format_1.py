"""Replies in format 1, which stored no votes, read as the release that wrote them read them.

Frozen: a better reading here would give a stored run a vote that it never had.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from folkmoot.agent.reading import answer_of, json_values
from folkmoot.chat.state import Stated
from folkmoot.events import Answered, CallEnded, Event, Recorded, RunEnded, Said, ToolEnded, ToolStarted, parent_of
from folkmoot.messages import Message
from folkmoot.run.scope import Scope

_HANDOFF = "hand_off_to_"
_VOTES = {
    "agree": ("agree", "agreed", "agrees", "i agree", "accept", "yes"),
    "object": ("object", "objection", "objects", "i object", "disagree", "i disagree", "no"),
    "propose": ("propose", "proposal", "proposed", "i propose", "revise", "revised"),
}


def recorded_turn(scope: Scope, said: Said) -> Stated:
    """What a finished turn stated. The lines that its message lacks are those that the chat had asked for."""
    handoffs = (call.name.removeprefix(_HANDOFF) for call in successful_calls(scope) if call.name.startswith(_HANDOFF))
    stated, source = Stated(), _source(scope)
    if source:
        for keys in (["VOTE", "NEXT", "STATUS"], ["VOTE"], ["NEXT"]):
            message, stated_so = _read(source, said.message, keys)
            if message.text == said.text:
                stated = stated_so
                break
    return replace(stated, handoff=next(handoffs, None))


def unrecorded_turn(scope: Scope, message: Message, keys: Collection[str]) -> tuple[Message, Stated] | None:
    """The message and what it stated, if format 1 stored the turn's reply but not yet its message."""
    if scope.run.format != 1:
        return None
    source = _source(scope)
    is_handoff = isinstance(source, CallEnded) and bool(source.tool_calls)
    if not source or is_handoff or not scope.journal.is_format_1(source):
        return None
    return _read(source, message, keys)


def successful_calls(scope: Scope) -> list[ToolStarted]:
    """The turn's own tool calls that gave no error, in the order they were made."""
    journal = scope.journal
    ends = (event for event in journal.under(scope.step) if isinstance(event, ToolEnded) and event.outcome == "ok")
    starts = [journal.find(ToolStarted, end.step) for end in ends if parent_of(end.step) == scope.step]
    return sorted(filter(None, starts), key=lambda call: int(call.step.rpartition(".")[2]))


def reports_no_progress(reply: str) -> bool:
    """Whether a supervisor's decision said so."""
    return bool(re.search(r'"progress"\s*:\s*false', reply))


def _source(scope: Scope) -> Event | None:
    """The entry with the turn's last words: a model's, a person's, a function's, an actor's or a nested chat's."""
    for event in reversed(scope.journal.under(scope.step)):
        holds_words = isinstance(event, CallEnded | Answered | RunEnded | Recorded)
        if holds_words and re.fullmatch(r"\.(\d+|message)", event.step.removeprefix(scope.step)):
            return event
    return None


def _words(source: Event, speaker: str) -> tuple[str, dict[str, str]]:
    """Its text, and any asides that came apart from that."""
    if isinstance(source, CallEnded):
        return answer_of(source.text).removeprefix(f"{speaker}:").lstrip(), {}
    value: Any = next(getattr(source, name) for name in ("answer", "output", "value") if hasattr(source, name))
    with suppress(ValueError, TypeError, LookupError):
        if isinstance(value, list):  # an actor's reply: its JSON and its type
            value = json.loads(value[0])
        if isinstance(value, dict):
            return value.get("message", value)["text"], value.get("heard", {})
    return value if isinstance(value, str) else "", {}


def _read(source: Event, message: Message, keys: Collection[str]) -> tuple[Message, Stated]:
    reply, apart = _words(source, message.speaker)
    text, asides = _split(reply, keys)
    if message.data is None:
        return replace(message, text=text), Stated(_vote(asides.get("VOTE", "")), asides.get("NEXT", ""))
    if isinstance(source, CallEnded):
        fields = next((value for value in json_values(text) if isinstance(value, dict)), {})
        apart = asides | {key: str(fields[key.lower()]) for key in keys if key.lower() in fields}
    return message, Stated(_vote(apart.get("VOTE", "")), apart.get("NEXT", ""), reply=reply)


def _split(text: str, keys: Collection[str]) -> tuple[str, dict[str, str]]:
    found: dict[str, str] = {}
    names = "|".join(keys)
    aside = re.compile(
        rf"(?:^[\s>#*_`-]{{0,8}}(?i:({names}))|(?<=[\s.!?。！？])[*_`]{{0,3}}({names}))[*_` ]{{0,4}}[:：]"
    )
    while len(found) < len(keys):
        before, _, line = text.rstrip().rpartition("\n")
        last = next(reversed(list(aside.finditer(line))), None)
        key = (last[1] or last[2]).upper() if last else ""
        if not last or key in found:
            break
        found[key] = line[last.end() :].strip(" \t*_`")
        text = f"{before}\n{line[: last.start()]}".strip()
    return text, found


def _vote(text: str) -> str | None:
    folded = re.sub(r"[\s_*`-]+", " ", unicodedata.normalize("NFKC", text[:200]).casefold().replace("\\", ""))
    opening, *rest = re.split(r"[.,:;!(。，！]", folded.strip().strip("\"'<>[] "), maxsplit=1)
    vote = next((vote for vote, words in _VOTES.items() if opening.strip() in words), None)
    return None if vote == "agree" and "".join(rest).strip() else vote
