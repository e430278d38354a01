"""What stands around the transcript, as HTML: the heading, the ending, costs and agreement."""

from __future__ import annotations

from collections.abc import Mapping

from folkmoot.events import RunEnded, Said
from folkmoot.messages import clip
from folkmoot.result import Agreement
from folkmoot.usage import Usage
from folkmoot.views import formatting
from folkmoot.views.graph import transitions
from folkmoot.views.markup import Html, colour, join, prose, tag
from folkmoot.views.outline import Outline

_LIMITS = {"usd": "Dollars", "tokens": "Tokens", "requests": "Requests", "tool_calls": "Tool calls", "seconds": "Time"}


def heading(outline: Outline) -> Html:
    info, usage = outline.log.info, outline.usage
    facts = [
        formatting.count(usage.requests, "request"),
        formatting.spend(usage),
        formatting.duration(outline.log.seconds("")),
    ]
    return join(
        tag("h1", info.task or info.name, dir="auto"),
        tag(
            "p.facts",
            tag("span.status", outline.status.replace("_", " "), data_status=outline.status),
            tag("bdi", info.name),
            tag("code", info.id),
            tag("span", " · ".join(facts)),
        ),
    )


def ending(outline: Outline) -> Html:
    ended = outline.ended
    if outline.status == "running":
        return Html()
    error = ended.error if ended and outline.status in ("failed", "budget") else ""
    answer = None
    if ended and not ended.error and ended.output is not None and not _is_last_message(outline, ended):
        shown = (
            prose(ended.output) if isinstance(ended.output, str) else tag("pre.text", formatting.pretty(ended.output))
        )
        answer = join(tag("h4", "Output"), shown)
    return tag(
        "section.ending",
        tag("p", tag("b", formatting.ending(outline)), " ", error),
        answer,
        data_status=outline.status,
    )


def _is_last_message(outline: Outline, ended: RunEnded) -> bool:
    last = next((event for event in reversed(outline.log.events) if isinstance(event, Said)), None)
    return bool(last and (ended.output in last.text if isinstance(ended.output, str) else ended.output == last.data))


def details(outline: Outline) -> Html:
    sections = {"Path": transitions(outline), "Agreement": _agreement(outline), "Cost": _costs(outline)}
    return join(tag("section.panel", tag("h2", title), body) for title, body in sections.items() if body)


def latest_agreement(outline: Outline) -> Agreement | None:
    """Where the latest discussion stood when it last ended or paused."""
    endings = (event for event in reversed(outline.log.events) if isinstance(event, RunEnded))
    return next((ended.agreement for ended in endings if ended.agreement), None)


def _agreement(outline: Outline) -> Html:
    if not (agreement := latest_agreement(outline)):
        return Html()

    def member(name: str) -> Html:
        return tag(f"bdi.chip.{colour(outline.speakers.get(name))}", name)

    objections = [tag("li", member(name), " ", clip(text, 400)) for name, text in agreement.objections.items()]
    return join(
        tag("p", tag("b", "Reached" if agreement.reached else "Not reached")),
        tag("h4", "In favour"),
        tag("p", [*map(member, agreement.agreed)] or "Nobody"),
        tag("h4", "Agreed answer" if agreement.reached else "Leading proposal"),
        tag("div.quote", prose(clip(formatting.pretty(agreement.answer), 600))),
        objections and [tag("h4", "Open objections"), tag("ul.objections", objections)],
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
