"""Putting tool calls together from the deltas of a Chat Completions stream.

OpenAI opens a call with its index, id and name, and then sends pieces of its arguments under that index. Servers that
copy it also give every call one index or one id, or none; give each piece a new one; repeat the name; open with `{}`;
send all the arguments so far each time; and repeat the whole call at the end. However they do it, each call comes out
once. Arguments that make sense in none of these ways are left broken, for the model to be told.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from itertools import dropwhile, pairwise
from typing import Any

from folkmoot.models.formats import Json, new_call_id
from folkmoot.models.wire import ToolCall

_PLACEHOLDERS = ("{}", "null", '""')


@dataclass(slots=True)
class _Draft:
    """Deltas that surely belong together. A call is one draft or, on a server that renumbers, several."""

    index: int | None
    id: str
    name: str
    pieces: list[str] = field(default_factory=list)
    extra: Any = None  # Gemini's `extra_content`, which must go back on the same call

    @property
    def arguments(self) -> Json | None:
        return _arguments(self.pieces)

    @property
    def is_broken(self) -> bool:
        return self.arguments is None


class CallDeltas:
    """Takes the deltas of one reply's calls."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._at_index: dict[int | None, _Draft] = {}
        self._with_id: dict[str, _Draft] = {}

    def add(self, delta: Json, index: int | None) -> None:
        """Take the next delta, or a whole call."""
        function = delta.get("function") or {}
        call_id, name, arguments = str(delta.get("id") or ""), function.get("name") or "", function.get("arguments")
        piece = arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)
        draft = self._continued(index, call_id, name, piece)
        if draft is None:
            draft = _Draft(index, call_id, "")
            self._drafts.append(draft)
        self._at_index[index] = self._with_id[call_id] = draft
        if name != draft.name:
            draft.name += name
        if piece:
            draft.pieces.append(piece)
        draft.extra = delta.get("extra_content") or draft.extra

    def _continued(self, index: int | None, call_id: str, name: str, piece: str) -> _Draft | None:
        """The draft that a delta adds to, or None if it may open another call."""
        draft = self._at_index.get(index)
        namesake = self._with_id.get(call_id) if call_id else None
        if not name:
            if namesake and (draft is None or draft.id != call_id):
                return namesake
            if draft is None and not call_id and self._drafts:
                return self._drafts[-1]
            return draft
        if namesake and namesake.index == index:
            draft = namesake
        if draft is None or (call_id and call_id != draft.id):
            return None
        if name != draft.name:  # the rest of its name, or another call
            return draft if not draft.name or (draft.id and not call_id and not draft.pieces) else None
        # With no id to go by, a call is over once its arguments are whole and others begin.
        may_be_whole = not draft.id and draft.pieces and draft.pieces[-1].endswith(("}", '"'))
        return None if may_be_whole and piece[:1] in ("", "{") and draft.arguments else draft

    def calls(self) -> list[tuple[ToolCall, Any]]:
        """Each call, with its `extra_content`."""
        whole: list[_Draft] = []
        for draft in self._drafts:
            if not draft.name.strip() and draft.arguments == {}:  # Snowflake sends an empty call beside its text
                continue
            earlier = next((one for one in reversed(whole) if _is_same_call(one, draft, one is whole[-1])), None)
            if earlier:
                earlier.pieces += draft.pieces
                earlier.extra = earlier.extra or draft.extra
            else:
                whole.append(draft)
        return [(ToolCall(one.id or new_call_id(), one.name, _text(one.pieces)), one.extra) for one in whole]


def _is_same_call(earlier: _Draft, later: _Draft, are_neighbours: bool) -> bool:
    if later.name and later.name != earlier.name:
        return False
    shares_id = earlier.id == later.id and (later.id or earlier.index == later.index)
    if shares_id and (later.arguments in ({}, earlier.arguments) or not earlier.arguments):
        return True
    # Under a new id or index, only a piece that is no call by itself, or that completes one, goes with its neighbour.
    is_renumbered = are_neighbours and (shares_id or earlier.index == later.index or not later.name)
    return bool(is_renumbered and (earlier.is_broken or not later.name or (later.is_broken and not earlier.arguments)))


def _text(pieces: list[str]) -> str:
    """The arguments as the model wrote them if that is sound or can't be mended, and otherwise mended."""
    joined, arguments = "".join(pieces), _arguments(pieces)
    if arguments is None or isinstance(_decoded(joined), dict):
        return joined
    return json.dumps(arguments, ensure_ascii=False)


def _arguments(pieces: list[str]) -> Json | None:
    """The one object that `pieces` spell, or None."""
    as_sent = _decoded("".join(pieces))
    if isinstance(as_sent, dict):
        return as_sent
    pieces = list(dropwhile(lambda piece: piece.strip() in ("", *_PLACEHOLDERS), pieces))
    if not pieces:
        return {}
    readings = ["".join(pieces)]
    if pieces[::2] == pieces[1::2]:  # each piece came twice
        readings.append("".join(pieces[::2]))
    is_cumulative = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
    if is_cumulative or pieces[-1].startswith("".join(pieces[:-1])):
        readings.append(pieces[-1])
    return next((found for found in map(_one_object, readings) if found is not None), None)


def _one_object(text: str) -> Json | None:
    """The object in `text`, which may repeat it, build it up key by key, or encode it twice."""
    found: Json = {}
    decoder, position = json.JSONDecoder(), 0
    text = text.strip()
    while position < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except ValueError:
            return None
        value = _decoded(value) if value and isinstance(value, str) else value or {}
        if not isinstance(value, dict) or (value and not found.items() <= value.items()):
            return None
        found = value or found
        while text[position : position + 1].isspace():
            position += 1
    return found


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None
