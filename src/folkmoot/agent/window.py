"""Keeping a prompt within its model's context window.

A cut halves the prompt, so that many requests share each new prefix and the provider's cache keeps hitting. Cuts are
journaled, and a replay repeats them whatever the window is by then.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from folkmoot.agent.reading import answer_of
from folkmoot.errors import ModelError
from folkmoot.events import Trimmed
from folkmoot.gates.model import Called, call_model, count_tokens, is_answered
from folkmoot.gates.review import Review
from folkmoot.journal.recipes import join_names
from folkmoot.members.labels import indented, labelled
from folkmoot.messages import clip
from folkmoot.models import Item, Model
from folkmoot.models.prompt import Prompt, size_of
from folkmoot.prompts import agent as wording, cuts as cut_wording
from folkmoot.run.scope import Scope

Overflow = Literal["trim", "summarize", "error"]

_MOST_CUTS = 6
_SHORTEST_CLIP = 80  # bytes
_USUAL_IMAGE_TOKENS = 1600  # the worst case, which the budget assumes, would crowd out everything else
_USUAL_PAGE_TOKENS = 2500
_SUMMARY_SHARE = 1 / 4  # of the room that a cut leaves
_RECENT_SHARE = 3 / 4  # of the rest, for the latest messages, so that the next few fit without another cut
_TASK_SHARE = 3 / 4  # of it, up to which the task stays whole while other texts are cut
_BATCH_SHARE = 3 / 2  # of the room, in bytes, for each request of a summary: a token is usually several bytes
_BYTES_PER_WORD = 8
_LONGEST_SUMMARY = 600  # words


async def consult(
    scope: Scope,
    agent: str,
    model: Model,
    prompt: Prompt,
    overflow: Overflow = "trim",
    accept: Callable[[Item], object] | None = None,
    names: Collection[str] = (),
    review: Review | None = None,
) -> Called:
    """Call `model` as the scope's next step, first cutting `prompt` if it would not fit.

    `names` are those of the speakers in it, folded, so that nothing in a summary can pass for one of their turns.
    """
    step, room = scope.next_step(agent, prompt.fingerprint(model)), _room(model, prompt)
    journal, cuts = scope.journal, 0

    async def cut_to(size: int, *, may_clip: bool = True) -> bool:
        cutter = _Cutter(Scope(scope.run, f"{step}.cut{cuts}", scope), agent, model, prompt, size, names)
        cut = await cutter.plan(summarize=overflow == "summarize", may_clip=may_clip) if cuts < _MOST_CUTS else None
        if cut:
            journal.add(cut)
        return cut is not None

    while True:
        while cut := journal.find(Trimmed, f"{step}.cut{cuts}"):
            apply_cut(cut, prompt)
            cuts += 1
        if overflow != "error" and not is_answered(scope, step):
            high, low = await _size(scope, model, prompt, room)
            if high > room and await cut_to(_room_for_messages(model, prompt, room), may_clip=low > room):
                continue
            if low > 2 * room:  # short of that it may fit after all, as the overheads are worst cases
                raise ModelError(
                    f'The prompt of "{agent}" does not fit the context window of {model.name}, even when trimmed. '
                    "Shorten its instructions, give it fewer tools, or use a larger window.",
                    "overflow",
                )
        try:
            return await call_model(scope, step, agent, model, prompt, accept, review)
        except ModelError as error:
            may_cut = error.code == "overflow" and overflow != "error"
            # Our idea of the window was wrong, so go by the size that failed.
            if not may_cut or not await cut_to(sum(map(size_of, prompt.parts)) // 2):
                raise


def _room(model: Model, prompt: Prompt) -> int:
    """The tokens left for input. In a small window the output gets a quarter, unless the user has said otherwise."""
    window = model.context_window or model.adapter.context_window
    if not window:
        return 2**40
    cap = model.max_output_tokens or prompt.max_output_tokens or model.adapter.default_output_tokens
    if not model.max_output_tokens and cap > window // 4:
        cap = prompt.max_output_tokens = max(window // 4, model.adapter.min_output_tokens)
    return window - cap


def _room_for_messages(model: Model, prompt: Prompt, room: int) -> int:
    """What the instructions and tools leave of `room`.

    Where they are long, their worst case of a token a byte could leave nothing, so they are guessed at as in `_size`.
    """
    at_most = prompt.fixed_tokens(model)
    generous, low = max(at_most // 2, min(at_most, room // 4)), at_most // 4
    return max(room - generous, (room - low) // 2) if generous < at_most else room - at_most


async def _size(scope: Scope, model: Model, prompt: Prompt, room: int) -> tuple[int, int]:
    """The prompt's tokens: a generous guess, by which old messages are dropped, and a low one, by which any is cut.

    At a token a byte we would cut a long document that fits four times over. Where the guess is wrong, the provider's
    rejection costs no tokens.
    """
    total, new_bytes, new_images, new_pages = prompt.bound(model, scope.run.token_counts)
    if total > room and (exact := await count_tokens(scope, model, prompt)):
        return exact, exact
    counted = total - new_bytes - new_images * max(model.adapter.image_tokens - _USUAL_IMAGE_TOKENS, 0)
    counted -= new_pages * (model.adapter.page_tokens - _USUAL_PAGE_TOKENS)
    return counted + max(new_bytes // 2, min(new_bytes, room // 4)), counted + new_bytes // 4


class _Cutter:
    """Plans how to bring the prompt's messages down to `size` bytes, which is at most that many tokens."""

    def __init__(
        self, scope: Scope, agent: str, model: Model, prompt: Prompt, size: int, names: Collection[str]
    ) -> None:
        self.names = names
        self.scope, self.agent, self.model, self.prompt, self.size = scope, agent, model, prompt, size

    def _weight(self, part: Item) -> int:
        framing = self.model.adapter.item_overhead * (1 + len(part.tool_calls))
        pages = sum(document.pages for document in part.documents)
        return size_of(part) + framing + _USUAL_IMAGE_TOKENS * len(part.images) + _USUAL_PAGE_TOKENS * pages

    async def plan(self, *, summarize: bool, may_clip: bool) -> Trimmed | None:
        """The cut, or None if there is nothing to drop or clip."""
        parts, task = self.prompt.parts, self.prompt.task
        note_size = max(int(self.size * _SUMMARY_SHARE), _SHORTEST_CLIP) if summarize else len(wording.LEFT_OUT)
        room = self.size - note_size - self.model.adapter.item_overhead
        dropped = self._oldest_to_keep(room * _RECENT_SHARE)
        gone = [part for index, part in enumerate(parts[:dropped]) if index != task]
        others = [part for index, part in enumerate(parts) if index >= dropped and index != task]
        task_weight = self._weight(parts[task])
        spares_task = task_weight <= room * _TASK_SHARE
        if not may_clip:
            limit = None
        elif spares_task:
            limit = self._clip_limit(others, room - task_weight)
        else:
            limit = self._clip_limit([parts[task], *others], room)
        if not gone and limit is None:
            return None
        note = ""
        if gone:
            note = await self._summary(gone, note_size) if summarize else wording.LEFT_OUT
        return Trimmed(self.scope.step, self.agent, dropped, note, limit, spares_task and limit is not None)

    def _oldest_to_keep(self, room: float) -> int:
        """The index from which the parts fit beside the task. The latest message is kept in any case."""
        parts, task = self.prompt.parts, self.prompt.task
        oldest, used = len(parts), self._weight(parts[task])
        for index in reversed(range(len(parts))):
            used += self._weight(parts[index]) if index != task else 0
            keeps_something = oldest < len(parts)
            if used > room and keeps_something:
                break
            if parts[index].role != "tool":  # a result stays with its call
                oldest = index
        return oldest

    def _clip_limit(self, kept: list[Item], left: int) -> int | None:
        """The largest size to which the longest texts can be cut so that all fit. None if cutting gains nothing."""
        sizes = sorted(len(part.text.encode()) for part in kept)
        left -= sum(map(self._weight, kept)) - sum(sizes)
        for index, size in enumerate(sizes):
            share = left // (len(sizes) - index)
            if size > share:
                return max(share, _SHORTEST_CLIP) if sizes[-1] > _SHORTEST_CLIP else None
            left -= size
        return None

    async def _summary(self, parts: list[Item], size: int) -> str:
        """Fold the parts into a summary a batch at a time, since all of them together might not fit a request."""
        starts, used = [0], 0
        for place, part in enumerate(parts):
            weight = len(_quoted(part, self.agent, self.names).encode())
            if used and used + weight > _BATCH_SHARE * self.size:
                starts.append(place)
                used = 0
            used += weight
        instructions = wording.SUMMARIZE.format(words=min(size // _BYTES_PER_WORD, _LONGEST_SUMMARY))

        async def fold(scope: Scope) -> str:
            note = ""
            for start, stop in pairwise([*starts, len(parts)]):
                prompt = Prompt(instructions, setup={})
                source = {"summary": note, "from": start, "to": stop, "names": join_names(self.names)}
                prompt.add_from(source, [summary_request(note, parts[start:stop], self.agent, self.names)])
                summary = answer_of((await consult(scope, self.agent, self.model, prompt)).item.text)
                note = clip(
                    wording.SUMMARY.format(summary=indented(summary, self.names)), size, cut_wording.GAP_IN_LINE
                )
            return note

        return await self.scope.enter(fold)


def summary_request(note: str, parts: Sequence[Item], agent: str, names: Collection[str]) -> Item:
    """What a model is given to condense: its summary so far, and these parts of the view of `agent`."""
    batch = "".join(_quoted(part, agent, names) for part in parts)
    return Item("user", f"{note}\n\n{batch}".strip())


def _quoted(part: Item, agent: str, names: Collection[str]) -> str:
    if part.call:
        source = wording.SUMMARY_RESULT.format(tool=part.call.name)
    else:
        source = agent if part.role == "assistant" else wording.SUMMARY_HEARD.format(agent=agent)
    return f"{labelled(source, part.text, names)}\n\n"


def apply_cut(cut: Trimmed, prompt: Prompt) -> None:
    """Make a recorded cut."""
    parts, task = prompt.parts, prompt.task
    prompt.sources.append({"cut": cut.seq, "task": task})
    if cut.clip:  # with no line end in the gap, or what follows it could pass for a new turn
        parts = [replace(part, text=clip(part.text, cut.clip, cut_wording.GAP_IN_LINE)) for part in parts]
        if cut.spares_task:
            parts[task] = prompt.parts[task]
    # A deploy may have moved the parts by a cue or two. Keep the latest, and each result with its call.
    dropped = min(cut.dropped, len(parts) - 1)
    while dropped and parts[dropped].role == "tool":
        dropped -= 1
    head = [parts[task]] if task < dropped else []
    head += [Item("user", cut.note)] if cut.note else []
    prompt.task = 0 if task < dropped else task - dropped + len(head)
    prompt.replace_parts([*head, *parts[dropped:]])
