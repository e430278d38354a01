"""The request that a recorded call made, put together again from the journal.

Its parts are made by the very code that made them for the model. The result is then checked against the fingerprint
that was recorded with the call, so it is either exact or refused.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from folkmoot.agent.continuing import stored_view
from folkmoot.agent.window import apply_cut, summary_request
from folkmoot.events import CallStarted, Setup, Trimmed
from folkmoot.journal.log import Log
from folkmoot.journal.recipes import PAST_VIEW, Piece, Recipes, load_item, split_names
from folkmoot.journal.stored import load_message
from folkmoot.members.view import parts_of
from folkmoot.models import Item, Request, ToolSpec
from folkmoot.models.prompt import Prompt

_FORMAT_1 = "This call was made by a release of folkmoot that kept no record of what it sent."
_COST_ONLY = (
    "Only this call's cost was stored: it was made within a hook, or it is another framework's and has had no answer."
)
_WITH_AN_ACTOR = "Its earlier messages are not in this run's conversation: they are an actor's own, or were deleted."
_NEVER_SENT = "It summarised the messages of a call that was never made, and only that call would have listed them."
_DIFFERENT = (
    "The journal does not add up to the request that was sent. Either a program wrote this prompt itself, an earlier "
    "message of the conversation has been deleted, or folkmoot has since changed how it words a prompt."
)


class Unknowable(Exception):
    """Why a call's messages can't be worked out."""


@dataclass(slots=True)
class Rebuilt:
    """A call's prompt, and what was done to it to make it fit.

    Attributes:
        cuts: Those of this run, in order.
        uncut: The text of each part as it was before any of them.
        was_cut_earlier: Whether an earlier run of the conversation made a cut.
    """

    prompt: Prompt = field(default_factory=lambda: Prompt(setup={}))
    cuts: list[Trimmed] = field(default_factory=list)
    uncut: set[str] = field(default_factory=set)
    was_cut_earlier: bool = False

    @property
    def request(self) -> Request:
        """As the adapter was given it, less the output cap and any reasoning that went back to the provider."""
        prompt = self.prompt
        return Request(prompt.instructions, prompt.items, prompt.tools, prompt.output, use_tools=prompt.use_tools)


def setup_of(log: Log, call: CallStarted) -> Setup | None:
    """The instructions, tools and output type that the call was made with, if they were stored."""
    setup = log.events[call.setup - 1] if call.setup else None
    return setup if isinstance(setup, Setup) else None


def rebuild(log: Log, call: CallStarted) -> Rebuilt:
    """The call's prompt, or else `Unknowable`. `log` must have its conversation's `past`."""
    setup = setup_of(log, call)
    if not setup:
        raise Unknowable(_FORMAT_1 if log.is_format_1(call) else _COST_ONLY)
    rebuilt = _Builder(log).build(call)
    prompt = rebuilt.prompt
    prompt.instructions, prompt.output = setup.instructions, setup.output
    prompt.tools = [ToolSpec(*tool) for tool in setup.tools]
    prompt.use_tools = not (call.recipe or {}).get("no_tools")
    if prompt.fingerprint(setup.model) != call.fingerprint:
        raise Unknowable(_DIFFERENT)
    return rebuilt


class _Builder:
    def __init__(self, log: Log) -> None:
        self._log, self._recipes = log, Recipes(log)

    def build(self, call: CallStarted, *, until: Trimmed | None = None) -> Rebuilt:
        """The call's parts, or those that it had just before the cut `until`."""
        pieces, joined = self._recipes.read(call)
        rebuilt, names = Rebuilt(), split_names(joined)
        prompt = rebuilt.prompt
        for piece in pieces:
            if "cut" in piece:
                cut = self._log.events[piece["cut"] - 1]
                assert isinstance(cut, Trimmed)
                prompt.task = piece["task"]
                if prompt.task >= len(prompt.parts):
                    raise Unknowable(_DIFFERENT)
                if cut is until:
                    break
                apply_cut(cut, prompt)
                rebuilt.cuts.append(cut)
                continue
            parts = self._parts(piece, call, names)
            prompt.add_from(piece, parts)
            rebuilt.uncut.update(part.text for part in prompt.parts[len(prompt.parts) - len(parts) :])
            rebuilt.was_cut_earlier |= piece == PAST_VIEW
        return rebuilt

    def _parts(self, piece: Piece, call: CallStarted, names: Collection[str] | None) -> list[Item]:
        if "role" in piece:
            return [load_item(piece)]
        if "speaker" in piece:
            return parts_of(load_message(piece), call.agent, names)
        if "summary" in piece:
            dropped = self._dropped_for(call)[piece["from"] : piece["to"]]
            return [summary_request(piece["summary"], dropped, call.agent, split_names(piece["names"]) or ())]
        past = self._log.past
        if not past or not past.messages or (piece == PAST_VIEW and call.agent not in past.views):
            raise Unknowable(_WITH_AN_ACTOR)
        if piece != PAST_VIEW:
            return [part for message in past.messages for part in parts_of(message, call.agent, names)]
        view = stored_view(past, call.agent)
        view.add_messages(call.agent, past.messages, names)
        return view.prompt.parts

    def _dropped_for(self, summary: CallStarted) -> list[Item]:
        """The parts that a cut gave up, for which this call wrote the summary."""
        cut_step = summary.step.rpartition(".")[0]
        cut = self._log.find(Trimmed, cut_step)
        call = self._log.find(CallStarted, cut_step.rpartition(".")[0])
        if not (cut and call and call.seq > cut.seq):
            raise Unknowable(_NEVER_SENT)
        prompt = self.build(call, until=cut).prompt
        return [part for place, part in enumerate(prompt.parts[: cut.dropped]) if place != prompt.task]
