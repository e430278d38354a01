"""What each call's messages were made of, told from the journal rather than stored.

A prompt is a list of pieces: messages heard, the agent's own replies, tool results, cuts and folkmoot's cues. The
journal suggests that list. It is the pieces of the agent's previous call in that chat, its `base`, followed by that
call's reply, the results of its tools and what the others have said since. Most calls are just that, and store nothing.
Any other has a `recipe` that says how it departs:

    base        the `seq` of another call to build on, or 0 for none
    kept        how many of the suggested pieces it has, if not all
    added       the pieces that follow those
    names       the speakers' folded names, if its messages are labelled and they are not those of its base
    no_tools    it was told to answer in text

So a vote in a consensus has `{"added": [{"role": "user", "text": ["(The current proposal, by ..."]}]}`. A text is a
list of its paragraphs, of which the codec stores each once, however many pieces quote it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from folkmoot.events import CallStarted, Event, Said, ToolEnded, parent_of, step_in
from folkmoot.journal.log import Log
from folkmoot.journal.past import Past
from folkmoot.journal.stored import load_documents, load_images
from folkmoot.messages import Message
from folkmoot.models import Item, ToolCall
from folkmoot.models.prompt import Prompt, Source
from folkmoot.values import plain

Piece = dict[str, Any]

PAST_MESSAGES: Piece = {"past": "messages"}  # all that the conversation held before this run
PAST_VIEW: Piece = {"past": "view"}  # the same, as an earlier run's cuts left it to this agent


class Contents(NamedTuple):
    """A call's pieces, and the `names` with which its messages were labelled."""

    pieces: list[Piece]
    names: str | None


class _Described(NamedTuple):
    """A call of this attempt: its prompt, how many `sources` that had by then, and how many `pieces` they made."""

    call: CallStarted
    prompt: Prompt
    sources: int
    pieces: int


class Recipes:
    """Writes the recipes of a run's calls, and reads them back."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._indexed = 0
        self._usual_base: dict[int, CallStarted | None] = {}
        self._latest_in_chat: dict[tuple[str, str], CallStarted] = {}
        self._latest_anywhere: dict[str, CallStarted] = {}
        self._described: dict[tuple[str, str], _Described] = {}
        self._past_messages: set[int] = set()

    def note_past(self, past: Past) -> None:
        """These messages are stored with their conversation, so one piece stands for them all."""
        self._past_messages = set(map(id, past.messages))

    def write(self, call: CallStarted, prompt: Prompt) -> None:
        """Set the recipe of `call`, which is about to be added to the journal."""
        self._index()
        base, last = self._latest_in_chat.get(_seat(call)), self._described.get(_seat(call))
        if last and last.call is base and last.prompt is prompt:  # which has only grown
            pieces = self._pieces(call.agent, prompt.sources[last.sources :], are_first=False)
            recipe = _departures(list(self._since(base, call)), pieces, shared=last.pieces)
            count = last.pieces + len(pieces)
        else:
            pieces = self._pieces(call.agent, prompt.sources, are_first=True)
            recipe, count = self._from_scratch(call, base, Contents(pieces, join_names(prompt.names))), len(pieces)
        if not prompt.use_tools:
            recipe["no_tools"] = True
        call.recipe = recipe or None
        self._described[_seat(call)] = _Described(call, prompt, len(prompt.sources), count)

    def read(self, call: CallStarted) -> Contents:
        """What a recorded call was made of."""
        self._index()
        chain = [call]
        while base := self._base_of(chain[-1]):
            chain.append(base)
        pieces: list[Piece] = []
        names = None
        for one in reversed(chain):
            recipe = one.recipe or {}
            pieces += self._since(base, one)
            del pieces[recipe.get("kept", len(pieces)) :]
            pieces += recipe.get("added", ())
            base, names = one, recipe.get("names", names)
        return Contents(pieces, names)

    def _from_scratch(self, call: CallStarted, usual: CallStarted | None, contents: Contents) -> dict[str, Any]:
        """For a new prompt, as after a resume. A nested chat's has most in common with one from its previous turn."""
        best = self._against(usual, call, contents)
        elsewhere = self._latest_anywhere.get(call.agent)
        if not usual and elsewhere and "added" in best:
            other = self._against(elsewhere, call, contents)
            if len(other.get("added", ())) < len(best["added"]):
                return other | {"base": elsewhere.seq, "kept": len(contents.pieces) - len(other.get("added", ()))}
        if usual and best.get("kept") == 0:  # so that a reader need not follow a chain that gives it nothing
            return {"base": 0, "kept": 0, "added": contents.pieces, "names": contents.names}
        return best

    def _against(self, base: CallStarted | None, call: CallStarted, contents: Contents) -> dict[str, Any]:
        before = self.read(base) if base else Contents([], None)
        recipe = _departures([*before.pieces, *self._since(base, call)], contents.pieces)
        return recipe if contents.names == before.names else recipe | {"names": contents.names}

    def _index(self) -> None:
        for event in self._log.events[self._indexed :]:
            if isinstance(event, CallStarted) and event.setup:
                self._usual_base[event.seq] = self._latest_in_chat.get(_seat(event))
                self._latest_in_chat[_seat(event)] = self._latest_anywhere[event.agent] = event
        self._indexed = len(self._log.events)

    def _base_of(self, call: CallStarted) -> CallStarted | None:
        if not call.recipe or "base" not in call.recipe:
            return self._usual_base[call.seq]
        base = self._log.events[call.recipe["base"] - 1] if call.recipe["base"] else None
        assert base is None or isinstance(base, CallStarted)
        return base

    def _since(self, base: CallStarted | None, call: CallStarted) -> Iterator[Piece]:
        """What the journal gained between the two that the agent would hear of."""
        log, chat = self._log, _seat(call)[1]
        now = call.seq or len(log.events) + 1
        if base:
            yield from self._outcome(base, now)
        elif log.past and log.past.messages:
            yield PAST_MESSAGES
        for event in _between(log.under(chat), base.seq if base else 0, now):
            if isinstance(event, Said) and event.speaker != call.agent and parent_of(event.step) == chat:
                yield _message_piece(event)

    def _outcome(self, call: CallStarted, before: int) -> Iterator[Piece]:
        """The call's reply and the results of its tools, which take the places that follow its own."""
        reply = self._log.answer_at(call.step)
        if not reply or not call.seq < reply.seq < before:
            return
        calls = tuple(ToolCall(*one) for one in reply.tool_calls)
        yield _item_piece(Item("assistant", reply.text, tool_calls=calls))
        turn, _, place = call.step.rpartition(".")
        for number, asked in enumerate(calls if place.isdigit() else (), 1):
            events = _between(self._log.under(step := step_in(turn, int(place) + number)), call.seq, before)
            results = [event for event in events if isinstance(event, ToolEnded) and event.step == step]
            for end in results[-1:]:
                is_error = end.outcome == "error"
                item = Item("tool", end.text, end.images, call=asked, is_error=is_error, documents=end.documents)
                yield _item_piece(item)

    def _pieces(self, agent: str, sources: list[Source], *, are_first: bool) -> list[Piece]:
        pieces: list[Piece] = []
        for source in sources:
            if isinstance(source, Item):
                pieces.append(_item_piece(source))
            elif not isinstance(source, Message):
                pieces.append(source)
            elif id(source) not in self._past_messages:
                rounds = [one._replace(native=None) for one in source.tool_rounds if one.by == agent]
                pieces.append(_message_piece(source) | ({"rounds": plain(rounds)} if rounds else {}))
            elif are_first and not pieces:
                pieces.append(PAST_MESSAGES)
        return pieces


def _seat(call: CallStarted) -> tuple[str, str]:
    """Its agent, and the step of the chat or agent's run whose turn it is in."""
    return call.agent, parent_of(parent_of(call.step))


def _between(events: list[Event], after: int, before: int) -> list[Event]:
    seq = attrgetter("seq")
    return events[bisect_right(events, after, key=seq) : bisect_right(events, before - 1, key=seq)]


def _departures(suggested: list[Piece], pieces: list[Piece], shared: int = 0) -> dict[str, Any]:
    """How `pieces` differ from those `suggested`. Both follow a number that are known to be `shared`."""
    differences = (place for place, (ours, its) in enumerate(zip(pieces, suggested, strict=False)) if ours != its)
    same = next(differences, min(len(pieces), len(suggested)))
    recipe: dict[str, Any] = {}
    if same < len(suggested):
        recipe["kept"] = shared + same
    if same < len(pieces):
        recipe["added"] = pieces[same:]
    return recipe


def _message_piece(message: Message | Said) -> Piece:
    return {"speaker": message.speaker, "text": message.text} | _attachments(message)


def _item_piece(item: Item) -> Piece:
    piece: Piece = {"role": item.role, "text": item.text.split("\n\n") if item.role == "user" else [item.text]}
    if item.tool_calls:
        piece["tool_calls"] = [[call.id, call.name, call.arguments] for call in item.tool_calls]
    if item.call:
        piece |= {"call": [item.call.id, item.call.name, item.call.arguments], "is_error": item.is_error}
    return piece | _attachments(item)


def _attachments(holder: Message | Said | Item) -> Piece:
    if not (holder.images or holder.documents):
        return {}
    return {"images": plain(holder.images), "documents": plain(holder.documents)}


def load_item(piece: Piece) -> Item:
    """The item of a piece that has a `role`."""
    return Item(
        piece["role"],
        "\n\n".join(piece["text"]),
        images=load_images(piece.get("images", ())),
        tool_calls=tuple(ToolCall(*call) for call in piece.get("tool_calls", ())),
        call=ToolCall(*piece["call"]) if "call" in piece else None,
        is_error=piece.get("is_error", False),
        documents=load_documents(piece.get("documents", ())),
    )


def join_names(names: Collection[str] | None) -> str | None:
    """Folded names as one text, which the codec stores once for all of a chat's members."""
    return None if names is None else "\n".join(sorted(names))


def split_names(joined: str | None) -> frozenset[str] | None:
    """Those names again."""
    return None if joined is None else frozenset(joined.splitlines())
