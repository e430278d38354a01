"""The transcript as HTML, a block at a time."""

from __future__ import annotations

import json
from contextlib import suppress

from folkmoot.messages import Message
from folkmoot.views import formatting
from folkmoot.views.markup import Html, colour, documents, pictures, prose, tag
from folkmoot.views.outline import Block, Nested, Note, Outline, Part, Remark, ToolUse, Turn

_PREVIEW = 120


class Transcript:
    """With `forks`, each message from which the run can be forked has a button for the viewer to act on."""

    def __init__(self, outline: Outline, *, forks: bool = False) -> None:
        self._outline, self._forks = outline, forks

    def block(self, block: Block) -> Html:
        parts = self._outline.parts(block)
        return tag("div.block", map(self._part, parts), id=f"at-{block.seq}") if parts else Html()

    def _part(self, part: Part) -> Html:
        match part:
            case Turn():
                return self._turn(part)
            case ToolUse():
                return self._tool(part)
            case Nested():
                return self._nested(part)
            case Remark():
                return prose(part.text)
            case Note():
                gap = "\n" if "\n" in part.text else " "
                return tag(f"p.note.{'bad' if part.is_error else ''}", tag("b", f"{part.title}:"), gap, part.text)

    def _turn(self, turn: Turn) -> Html:
        header = tag(
            "header",
            tag("bdi.speaker", turn.speaker),
            turn.why and tag("span.why", turn.why, title=f"Why this speaker: {turn.why}"),
            tag("span.spend", formatting.spend(turn.usage) if turn.usage.requests else None),
            self._fork_button(turn),
        )
        body = _message(turn.message) if turn.message else tag("p.unfinished")
        return tag(
            f"article.turn.{colour(self._outline.speakers.get(turn.speaker))}",
            tag("span.avatar", turn.speaker[:1].upper(), aria_hidden="true"),
            tag("div.body", header, map(self._part, turn.inner), body),
        )

    def _fork_button(self, turn: Turn) -> Html | None:
        if not self._forks or turn.fork_at is None:
            return None
        after = f"turn {turn.fork_at}" if turn.fork_at else "the task"
        label = f"Fork after {after}"
        return tag("button.fork", "Fork", type="button", data_fork=turn.fork_at, aria_label=label, title=label)

    def _tool(self, use: ToolUse) -> Html:
        started, ended = use.started, use.ended
        failed = bool(ended and ended.outcome == "error")
        state = "no result yet" if not ended else "failed" if failed else formatting.duration(ended.at - started.at)
        summary = tag(
            "summary",
            tag("span.kind", "tool"),
            tag("b", started.name),
            tag("code.preview", started.arguments[:_PREVIEW]),
            tag(f"span.state.{'bad' if failed else ''}", state),
        )
        result = (
            [tag("h4", "Result"), tag("pre.text", ended.text), pictures(ended.images), documents(ended.documents)]
            if ended
            else None
        )
        inside = [tag("h4", "Arguments"), tag("pre.text", _indented(started.arguments)), *map(self._part, use.inner)]
        return tag("details.fold", summary, tag("div.inside", inside, result), data_step=use.step)

    def _nested(self, run: Nested) -> Html:
        title = [tag("span.kind", run.of), tag("b", run.name), tag("span.state", run.state.replace("_", " "))]
        if not run.inner and run.value is None:
            return tag("p.divider", title)
        value = None if run.value is None else tag("pre.text", formatting.pretty(run.value))
        inside = tag("div.inside", map(self._part, run.inner), value)
        # Until it ends it is where the action is. An agent's is the whole of a delegation, which is folded already.
        is_open = run.inner and run.of != "history" and (not run.state or run.of == "agent")
        return tag("details.fold", tag("summary", title), inside, data_step=run.step, open="" if is_open else None)


def _message(message: Message) -> Html:
    text = prose(message.text) if message.data is None else tag("pre.text", formatting.pretty(message.data))
    return tag("div.message", text, pictures(message.images), documents(message.documents))


def _indented(arguments: str) -> str:
    with suppress(ValueError, RecursionError):
        return formatting.pretty(json.loads(arguments))
    return arguments
