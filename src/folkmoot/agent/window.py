"""Keeping a prompt within its model's context window.

A cut halves the prompt, so that many requests share each new prefix and the provider's cache keeps hitting. Cuts are
journaled, and a replay repeats them whatever the window is by then.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Literal

from folkmoot.errors import ModelError
from folkmoot.events import Trimmed
from folkmoot.journal.gate import Called, call_model, count_tokens, is_answered
from folkmoot.journal.prompt import Prompt, size_of
from folkmoot.journal.scope import Scope
from folkmoot.messages import clip
from folkmoot.models import Item, Model

Overflow = Literal["trim", "summarize", "error"]

_MOST_CUTS = 6
_SHORTEST_CLIP = 80
_LEFT_OUT = "(Earlier messages are left out here.)"
_SUMMARIZE = (
    "Condense this part of a conversation into at most {words} words, for someone who must carry it on. "
    "Keep decisions, figures, names and open questions."
)


async def consult(
    scope: Scope,
    agent: str,
    model: Model,
    prompt: Prompt,
    overflow: Overflow = "trim",
    accept: Callable[[Item], object] | None = None,
) -> Called:
    """Call `model` as the scope's next step, first cutting `prompt` if it would not fit."""
    step, room = scope.next_step(agent, prompt.fingerprint(model)), _room(model, prompt)
    for cuts in count():
        label = f"{step}.cut{cuts}"
        if not (cut := scope.journal.find(Trimmed, label)):
            error = None
            if overflow == "error" or is_answered(scope, step) or await _fits(scope, model, prompt, room):
                try:
                    return await call_model(scope, step, agent, model, prompt, accept)
                except ModelError as rejection:
                    if rejection.code != "overflow" or overflow == "error":
                        raise
                    error = rejection
            # After a rejection our idea of the window was wrong, so go by the size that failed.
            size = sum(map(size_of, prompt.parts)) // 2 if error else room - prompt.fixed_tokens(model)
            cutter = _Cutter(Scope(scope.journal, label, scope), agent, model, prompt, size)
            if cuts >= _MOST_CUTS or not (cut := await cutter.plan(summarize=overflow == "summarize")):
                raise error or ModelError(
                    f'The prompt of "{agent}" does not fit the context window of {model.name}, even when trimmed. '
                    "Shorten its instructions, give it fewer tools, or use a larger window.",
                    "overflow",
                )
            scope.journal.add(cut)
        _apply(cut, prompt)
    raise AssertionError


def _room(model: Model, prompt: Prompt) -> int:
    """The tokens left for input. In a small window the output gets a quarter, unless the user has said otherwise."""
    window = model.context_window or model.adapter.context_window
    if not window:
        return 2**40
    cap = model.max_output_tokens or prompt.max_output_tokens or model.adapter.default_output_tokens
    if not model.max_output_tokens and cap > window // 4:
        cap = prompt.max_output_tokens = max(window // 4, model.adapter.min_output_tokens)
    return window - cap


async def _fits(scope: Scope, model: Model, prompt: Prompt, room: int) -> bool:
    total, new_bytes = prompt.bound(model, scope.journal.token_counts)
    if total <= room:
        return True
    if exact := await count_tokens(scope, model, prompt):
        return exact <= room
    # At a token a byte we would cut a long document that fits four times over. So past a point assume two bytes a
    # token, which holds for nearly all text, and leave the rest to the provider's rejection.
    return total - new_bytes + max(new_bytes // 2, min(new_bytes, room // 4)) <= room


class _Cutter:
    """Plans how to bring the prompt's messages down to `size` bytes, which is at most that many tokens."""

    def __init__(self, scope: Scope, agent: str, model: Model, prompt: Prompt, size: int) -> None:
        self.scope, self.agent, self.model, self.prompt, self.size = scope, agent, model, prompt, size

    def _weight(self, part: Item) -> int:
        adapter = self.model.adapter
        return (
            size_of(part) + adapter.item_overhead * (1 + len(part.tool_calls)) + adapter.image_tokens * len(part.images)
        )

    async def plan(self, *, summarize: bool) -> Trimmed | None:
        parts, task = self.prompt.parts, self.prompt.task
        note_size = self.size // 4 if summarize else len(_LEFT_OUT)
        left = self.size - note_size - self.model.adapter.item_overhead
        dropped, used = len(parts), self._weight(parts[task])
        for index in reversed(range(len(parts))):
            used += self._weight(parts[index]) if index != task else 0
            if used > left * 0.75 and dropped < len(parts):
                break
            if parts[index].role != "tool":  # a result stays with its call
                dropped = index
        gone = [part for index, part in enumerate(parts[:dropped]) if index != task]
        limit = self._clip_limit([*parts[task : min(task + 1, dropped)], *parts[dropped:]], left)
        if (limit is None and not gone) or (limit is not None and limit < _SHORTEST_CLIP):
            return None
        note = "" if not gone else await self._summary(gone, note_size) if summarize else _LEFT_OUT
        return Trimmed(self.scope.step, self.agent, dropped, note, limit)

    def _clip_limit(self, kept: list[Item], left: int) -> int | None:
        """The largest size to which the longest texts can be cut so that all fit. None if they already do."""
        sizes = sorted(len(part.text.encode()) for part in kept)
        left -= sum(map(self._weight, kept)) - sum(sizes)
        for index, size in enumerate(sizes):
            if size > (share := left // (len(sizes) - index)):
                return share
            left -= size
        return None

    async def _summary(self, parts: list[Item], size: int) -> str:
        text = "\n\n".join(f"{self.agent}: {part.text}" if part.role == "assistant" else part.text for part in parts)
        prompt = Prompt(_SUMMARIZE.format(words=min(size // 8, 600)), [Item("user", text)])
        called = await self.scope.enter(lambda scope: consult(scope, self.agent, self.model, prompt))
        return clip(f"(In place of earlier messages, a summary: {called.item.text.strip()})", size)


def _apply(cut: Trimmed, prompt: Prompt) -> None:
    parts, task = prompt.parts, prompt.task
    if cut.clip:
        parts = [replace(part, text=clip(part.text, cut.clip)) for part in parts]
    head = [*parts[task : min(task + 1, cut.dropped)], *([Item("user", cut.note)] if cut.note else [])]
    prompt.task = 0 if task < cut.dropped else task - cut.dropped + len(head)
    prompt.replace_parts([*head, *parts[cut.dropped :]])
