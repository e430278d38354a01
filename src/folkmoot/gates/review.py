"""A reply that `on_reply` hooks must pass before anyone sees it.

Its usage and tool calls are committed at once, in a `CallEnded` that is `held`. Its text follows, as it passed, in an
entry of its own. Until that is there the call has no answer, and a resume asks again.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from folkmoot.errors import ModelError, Retry
from folkmoot.events import Recorded, Token, step_in
from folkmoot.gates.hooks import pass_reply
from folkmoot.journal.log import PASSED
from folkmoot.messages import encodable
from folkmoot.models import Item
from folkmoot.models.prompt import Prompt
from folkmoot.prompts import agent as wording
from folkmoot.run.scope import Scope


@dataclass(frozen=True, slots=True)
class Review:
    """How to put one call's reply to the hooks.

    Attributes:
        read: Gives a reply's text as it would enter the transcript.
        accept: Raises `ModelError` if the text that passed would fail the turn.
        may_retry: Whether the agent has a try left.
        closing_tools: Those that end a turn, so that the text beside a call to one is final.
    """

    read: Callable[[Item], str]
    accept: Callable[[Item], object]
    may_retry: bool
    closing_tools: Collection[str] = ()

    async def record(self, scope: Scope, step: str, agent: str, item: Item) -> None:
        """Run the hooks, and commit what they decided."""
        journal, text, retry = scope.journal, self.read(item), None
        has_final_text = not item.tool_calls or (text and any(c.name in self.closing_tools for c in item.tool_calls))
        try:
            text = await pass_reply(scope, text) if has_final_text else ""
        except Retry as wanted:
            text, retry = "", encodable(str(wanted))
        if retry is None:
            self.accept(replace(item, text=text))
        elif not self.may_retry:
            problem = f'"{agent}" has used its retries, and a hook still refuses its reply: {retry}'
            raise ModelError(f"{problem} Resume to ask again, or raise retries.", "bad-output", billed=True)

        native = item.native
        if text != item.text:  # a provider wants its reasoning back with a tool call, and otherwise does without
            native = _without_text(native, item.text) if item.tool_calls and retry is None else None
        passed = {"text": text, "native": native, "retry": retry}
        await journal.commit(Recorded(step_in(step, PASSED), "on_reply", "", passed))
        if text:
            journal.tell(Token(step, agent, text, at=time.time(), origin=journal.origin(step)))


def add_retry(prompt: Prompt, why: str) -> None:
    """Tell the model that a hook refused its reply. That was never stored, so it can't be shown."""
    prompt.add(Item("assistant", wording.REPLY_WITHHELD))
    prompt.add(Item("user", wording.HOOK_RETRY.format(why=" ".join(why.split()))))


def _without_text(native: Any, text: str) -> Any:
    """A provider's own form of a reply, less the blocks that hold any of `text`."""
    if isinstance(native, list):
        return [_without_text(block, text) for block in native if not _holds(block, text)]
    if isinstance(native, dict):
        return {name: _without_text(value, text) for name, value in native.items() if not _is_part(name, value, text)}
    return native


def _holds(block: Any, text: str) -> bool:
    if not isinstance(block, dict):
        return False
    inner = block["content"] if isinstance(block.get("content"), list) else []
    return any(_is_part(*field, text) for field in block.items()) or any(_holds(one, text) for one in inner)


def _is_part(name: str, value: Any, text: str) -> bool:
    return name in ("text", "content") and isinstance(value, str) and bool(value.strip()) and value.strip() in text
