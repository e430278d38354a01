"""Carrying members' views from one run of a conversation to the next."""

from __future__ import annotations

from typing import Any

from folkmoot.gates.setups import recipes_of
from folkmoot.journal.past import Past
from folkmoot.journal.recipes import PAST_VIEW
from folkmoot.journal.stored import load_documents, load_images
from folkmoot.members.view import ConversationState, View
from folkmoot.messages import Message, carrying
from folkmoot.models import Item, ToolCall
from folkmoot.run.scope import Scope
from folkmoot.run.state import Run
from folkmoot.values import fingerprint, plain


def restore(past: Past, run: Run) -> ConversationState:
    """The state in which the conversation was left."""
    for model, header, items, count in past.token_counts.values():
        run.token_counts[model, bytes.fromhex(header), bytes.fromhex(items)] = count
    state = ConversationState(floor=past.floor)
    for name in past.views:
        state.views[name] = stored_view(past, name)
    recipes_of(run).note_past(past)
    return state


def stored_view(past: Past, name: str) -> View:
    """The view of a member whom an earlier run has left with a cut."""
    stored = past.views[name]
    view = View(seen=stored["seen"], own_until=stored["until"])
    view.prompt.add_from(PAST_VIEW, map(_load_item, stored["parts"]))
    return view


def keep(state: ConversationState, run: Run, messages: int, added: Past) -> None:
    """Put in `added` what the transcript, which now has this many `messages`, doesn't tell of the state."""
    added.floor = state.floor
    headers = set()
    for name, view in state.views.items():
        parts = view.prompt.parts
        headers.add(view.prompt.header_digest)
        awaits_results = bool(parts and parts[-1].tool_calls)
        if view.prompt.was_cut and not awaits_results:
            added.views[name] = {"parts": [_dump_item(part) for part in parts], "seen": view.seen, "until": messages}
    for (model, header, items), count in run.token_counts.items():  # the latest for each stands
        if header in headers:
            added.token_counts[fingerprint(model, header.hex())[:8]] = [model, header.hex(), items.hex(), count]


def attach_tool_rounds(scope: Scope, messages: list[Message], given: int) -> None:
    """Have the run's own messages, which follow the `given` ones, carry the tool calls behind them."""
    if not scope.journal.has_tool_calls(scope.step):
        return
    for index, recorded in zip(range(given - 1, len(messages)), scope.journal.spoken(scope.step), strict=False):
        if recorded.tool_rounds:
            messages[index] = carrying(messages[index], recorded.tool_rounds)


def _dump_item(item: Item) -> dict[str, Any]:
    return {name: value for name, value in plain(item).items() if value or name == "text"}


def _load_item(stored: dict[str, Any]) -> Item:
    rebuilt: dict[str, Any] = {
        "images": load_images(stored.get("images", ())),
        "documents": load_documents(stored.get("documents", ())),
        "tool_calls": tuple(ToolCall(**call) for call in stored.get("tool_calls", ())),
        "call": ToolCall(**stored["call"]) if "call" in stored else None,
    }
    return Item(**stored | rebuilt)
