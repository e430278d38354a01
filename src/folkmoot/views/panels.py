"""What stands around the transcript, as HTML: the heading, the ending, costs and agreement."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from folkmoot.events import RunEnded, Said
from folkmoot.messages import clip
from folkmoot.usage import Usage
from folkmoot.views import formatting
from folkmoot.views.discussions import Discussion, discussions
from folkmoot.views.graph import transitions
from folkmoot.views.markup import Html, as_written, colour, join, prose_with_source, tag, ticking, verbatim
from folkmoot.views.outline import Outline

_MOST_DISCUSSIONS = 12
_STOP_WORD = re.compile(r"\s+[A-Z_]{2,}\W*$")
_LIMITS = {"usd": "Dollars", "tokens": "Tokens", "requests": "Requests", "tool_calls": "Tool calls", "seconds": "Time"}


def heading(outline: Outline, shown_id: str | None = None) -> Html:
    """`shown_id` is the id by which the reader knows the run, if not its stored one."""
    log, info, usage = outline.log, outline.log.info, outline.usage
    seconds = log.seconds("")
    time: str = formatting.duration(seconds)
    if outline.status == "running" and log.events:
        time = ticking(log.events[-1].at - seconds, time)
    return join(
        tag("h1", info.task or info.name, dir="auto"),
        tag(
            "p.facts",
            tag("span.status", outline.status.replace("_", " "), data_status=outline.status),
            tag("bdi", info.name),
            tag("code", shown_id or info.id),
            tag("span", f"{formatting.count(usage.requests, 'request')} · {formatting.spend(usage)} · ", time),
        ),
    )


def ending(outline: Outline) -> Html:
    ended = outline.ended
    if outline.status == "running":
        return Html()
    answer = None
    if ended and formatting.has_output(ended) and not _is_last_message(outline, ended):
        is_text = isinstance(ended.output, str)
        shown = prose_with_source(ended.output, "output") if is_text else verbatim(formatting.pretty(ended.output))
        answer = join(tag("h4", "Output"), shown)
    return tag(
        "section.ending",
        tag("p", tag("b", formatting.ending(outline)), " ", formatting.cause(outline)),
        answer,
        data_status=outline.status,
    )


def _is_last_message(outline: Outline, ended: RunEnded) -> bool:
    """Whether the output would only repeat that, less any word such as TERMINATE."""
    last = next((event for event in reversed(outline.log.events) if isinstance(event, Said)), None)
    if not last or not isinstance(ended.output, str):
        return bool(last and ended.output == last.data)
    output, text = ended.output.strip(), last.text.strip()
    return output == text or (text.startswith(output) and _STOP_WORD.match(text, len(output)) is not None)


def details(outline: Outline) -> Html:
    agreement = join(_agreement(outline, one) for one in discussions(outline.log)[-_MOST_DISCUSSIONS:])
    sections = {"Agreement": agreement, "Path": transitions(outline), "Cost": _costs(outline)}
    return join(tag("section.panel", tag("h2", title), body) for title, body in sections.items() if body)


def _agreement(outline: Outline, discussion: Discussion) -> Html:
    agreement = discussion.agreement

    def members(names: Iterable[str]) -> list[Html]:
        return [tag(f"bdi.chip.{colour(outline.speakers.get(name))}", name) for name in names]

    answer = clip(formatting.pretty(agreement.answer), 600)
    is_text = isinstance(agreement.answer, str)
    objections = [tag("li", members([name]), " ", clip(text, 400)) for name, text in agreement.objections.items()]
    return tag(
        "div.discussion",
        tag("h3", discussion.name and [tag("bdi", discussion.name), ": "], discussion.verdict),
        tag("h4", "Agreed answer" if agreement.reached else "Leading proposal"),
        tag("div.quote", prose_with_source(answer, "answer") if is_text else as_written(answer)),
        tag("h4", "In favour"),
        tag("p", members(agreement.agreed) or "Nobody"),
        objections and [tag("h4", "Open objections"), tag("ul.objections", objections)],
        discussion.abstaining and [tag("h4", "Abstaining"), tag("p", members(discussion.abstaining))],
    )


def _costs(outline: Outline) -> Html:
    usage, limits = outline.usage, (outline.started and outline.started.budget) or {}
    meters = [_meter(outline, name, limits[name]) for name in _LIMITS if name in limits]
    return join(
        meters or tag("p.quiet", "This run has no budget."),
        _shares("Agent", usage.by_agent, usage, outline.speakers),
        _shares("Model", usage.by_model, usage, {}),
        tag("p.quiet", "A call with no reported usage counts at its worst case.") if usage.estimated else None,
    )


def _meter(outline: Outline, name: str, limit: float) -> Html:
    used = outline.log.seconds("") if name == "seconds" else getattr(outline.usage, name) or 0
    show = formatting.money if name == "usd" else formatting.duration if name == "seconds" else "{:,}".format
    return tag(
        "div.limit",
        tag("p", tag("span", _LIMITS[name]), tag("span", tag("b", show(used)), f" of {show(limit)}")),
        tag("progress", value=used if limit else 1, max=limit or 1, aria_label=f"{_LIMITS[name]} used"),
    )


def _shares(title: str, parts: Mapping[str, Usage], total: Usage, numbers: Mapping[str, int]) -> Html:
    def share(part: Usage) -> float:
        return (part.usd or 0) / total.usd if total.usd else part.tokens / max(total.tokens, 1)

    rows = [
        tag(
            f"tr.{colour(numbers.get(name))}",
            tag("th", tag("bdi", name), tag("progress", value=f"{share(part):.3f}", aria_hidden="true"), scope="row"),
            (tag("td", figure) for figure in (f"{part.requests:,}", f"{part.tokens:,}", formatting.money(part.usd))),
        )
        for name, part in sorted(parts.items(), key=lambda item: -share(item[1]))
    ]
    head = tag("tr", (tag("th", column, scope="col") for column in (title, "Calls", "Tokens", "Cost")))
    return tag("table.shares", tag("thead", head), tag("tbody", rows)) if rows else Html()
