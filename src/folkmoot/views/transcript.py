"""The transcript as HTML, a block at a time."""

from __future__ import annotations

from folkmoot.views import formatting
from folkmoot.views.arguments import in_full, parsed, preview
from folkmoot.views.markup import (
    Html,
    as_written,
    colour,
    documents,
    join,
    pictures,
    prose,
    prose_with_source,
    tag,
    ticking,
    verbatim,
)
from folkmoot.views.outline import Block, Nested, Note, Outline, Part, Remark, ToolRequest, ToolUse, Turn, Wait


class Transcript:
    """The buttons are for the viewer to act on: `forks` where the run can be forked, and `calls` to open a call."""

    def __init__(self, outline: Outline, *, forks: bool = False, calls: bool = False) -> None:
        self._outline, self._forks, self._calls = outline, forks, calls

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
            case Wait():
                attempt = f", attempt {part.attempt}" if part.attempt > 1 else ""
                return tag("p.wait", f"Waiting for {part.model}{attempt} ", ticking(part.since))
            case Note():
                gap = "\n" if "\n" in part.text else " "
                return tag(f"p.note.{'bad' if part.is_error else ''}", tag("b", f"{part.title}:"), gap, part.text)

    def _turn(self, turn: Turn) -> Html:
        header = tag(
            "header",
            tag("bdi.speaker", turn.speaker),
            turn.vote and tag("span.vote", formatting.VOTES.get(turn.vote, turn.vote), data_vote=turn.vote),
            turn.why and tag("span.why", turn.why, title=f"Why this speaker: {turn.why}"),
            tag("span.spend", formatting.spend(turn.usage) if turn.usage.requests else None),
            call_button(turn.call, f"What the model saw for {turn.speaker}") if self._calls and turn.call else None,
            self._fork_button(turn),
        )
        requests = [_request(one, f"{turn.step}.request{number}") for number, one in enumerate(turn.requests)]
        return tag(
            f"article.turn.{colour(self._outline.speakers.get(turn.speaker))}",
            tag("span.avatar", turn.speaker[:1].upper(), aria_hidden="true"),
            tag("div.body", header, map(self._part, turn.inner), _message(turn), requests),
        )

    def _fork_button(self, turn: Turn) -> Html | None:
        if not self._forks or turn.fork_at is None:
            return None
        after = f"turn {turn.fork_at}" if turn.fork_at else "the task"
        label = f"Fork after {after}"
        return tag("button.small.fork", "Fork", type="button", data_fork=turn.fork_at, aria_label=label, title=label)

    def _tool(self, use: ToolUse) -> Html:
        started, ended = use.started, use.ended
        state = "no result yet" if not ended else use.mishap or formatting.duration(ended.at - started.at)
        arguments = parsed(started.arguments)
        summary = tag(
            "summary",
            tag("span.kind", "tool"),
            tag("b", started.name),
            tag("code.preview", preview(arguments)),
            tag("span.vote", "hook acted") if use.was_hooked and use.mishap != "blocked" else None,
            tag(f"span.state.{'bad' if use.mishap == 'failed' else ''}", state),
            None if ended else ticking(started.at),
        )
        result = (
            [tag("h4", "Result"), verbatim(ended.text), pictures(ended.images), documents(ended.documents)]
            if ended
            else None
        )
        inside = [tag("h4", "Arguments"), in_full(arguments), *map(self._part, use.inner)]
        return tag("details.fold", summary, tag("div.inside", inside, result), data_step=use.step)

    def _nested(self, run: Nested) -> Html:
        title = [tag("span.kind", run.of), tag("b", run.name), tag("span.state", run.state.replace("_", " "))]
        if not run.inner and run.value is None:
            return tag("p.divider", title)
        value = None if run.value is None else verbatim(formatting.pretty(run.value))
        inside = tag("div.inside", map(self._part, run.inner), value)
        # Until it ends it is where the action is. An agent's is the whole of a delegation, which is folded already.
        is_open = run.inner and run.of != "history" and (not run.state or run.of == "agent")
        return tag("details.fold", tag("summary", title), inside, data_step=run.step, open="" if is_open else None)


def call_button(seq: int, label: str) -> Html:
    """Opens the call whose `CallStarted` has this `seq`."""
    return tag("button.small", "Prompt", type="button", data_call=seq, aria_label=f"Prompt: {label}", title=label)


def _message(turn: Turn) -> Html:
    message, source = turn.message, Html()
    if not message:
        return tag("p.unfinished")
    if message.data is not None:
        text = verbatim(formatting.pretty(message.data))
    elif turn.style == "markdown":
        text, source = prose_with_source(message.text, turn.step)
    else:
        text = verbatim(message.text) if turn.style == "output" and message.text else as_written(message.text)
    shown = join(text, pictures(message.images), documents(message.documents))
    acts_without_words = not shown and (turn.vote in ("agree", "object") or turn.requests)
    return Html() if acts_without_words else join(tag("div.message", shown), source)


def _request(request: ToolRequest, step: str) -> Html:
    arguments = parsed(request.arguments)
    summary = tag("summary", tag("span.kind", "tool"), tag("b", request.name), tag("code.preview", preview(arguments)))
    return tag("details.fold", summary, tag("div.inside", tag("h4", "Arguments"), in_full(arguments)), data_step=step)
