"""Model and tool calls against time, as HTML. The clock stops between attempts, so a pause of days takes no room."""

from __future__ import annotations

from dataclasses import dataclass

from folkmoot.events import CallEnded, CallStarted, Forked, RunStarted, ToolEnded, ToolStarted
from folkmoot.journal.log import spend
from folkmoot.views import formatting
from folkmoot.views.markup import Html, colour, join, tag
from folkmoot.views.outline import Outline, was_cut_off


@dataclass(slots=True)
class _Bar:
    started: CallStarted | ToolStarted
    start: float
    end: float
    ended: CallEnded | ToolEnded | None = None


def timeline(outline: Outline, most: int | None = None, calls: bool = False) -> Html:
    """`most` keeps it to that many of the latest calls. With `calls`, each model call has a button that opens it."""
    every = _bars(outline)
    if not (bars := every[-most:] if most else every):
        return tag("p.quiet", "This run has made no model or tool calls yet.")
    start, end = bars[0].start if len(bars) < len(every) else 0, max(bar.end for bar in bars)
    axis = tag("div.axis", (tag("span", formatting.duration(at)) for at in (start, (start + end) / 2, end)))
    head = tag("tr", (tag("th", title, scope="col") for title in ("Call", axis, "Time", "Used")))
    rows = (_row(outline, bar, start, max(end - start, 0.001), calls) for bar in bars)
    cut = f"The latest {len(bars):,} of {len(every):,} calls. The HTML export has them all."
    return join(
        tag("p.quiet", cut) if len(bars) < len(every) else None,
        tag("table.timeline", tag("thead", head), tag("tbody", rows)),
    )


def _bars(outline: Outline) -> list[_Bar]:
    bars: list[_Bar] = []
    unfinished: dict[str, _Bar] = {}
    origin = now = 0.0
    for event in outline.log.events:
        if isinstance(event, RunStarted | Forked) and not event.step:
            origin = event.at - now
            for bar in unfinished.values():
                bar.end = now
            unfinished.clear()
        now = max(event.at - origin, now)
        if isinstance(event, CallStarted | ToolStarted):
            bars.append(_Bar(event, now, now))
            unfinished[event.step] = bars[-1]
        elif isinstance(event, CallEnded | ToolEnded) and (own := unfinished.pop(event.step, None)):
            own.end, own.ended = now, event
    for bar in unfinished.values():
        bar.end = now
    return bars


def _row(outline: Outline, bar: _Bar, start: float, length: float, calls: bool) -> Html:
    started, ended = bar.started, bar.ended
    kind, what = ("call", started.model) if isinstance(started, CallStarted) else ("tool", f"{started.name}()")
    mishap = _mishap(outline, ended)
    failed = mishap == "failed"
    title = join(tag("bdi.speaker", started.agent), " ", tag("span.quiet", what))
    if calls and kind == "call":
        title = tag("button.link", title, type="button", data_call=started.seq)
    used = formatting.spend(spend(ended.tokens, ended.usd, ended.estimated)) if isinstance(ended, CallEnded) else ""
    width = max((bar.end - bar.start) / length * 100, 0.6)
    left = min((bar.start - start) / length * 100, 100 - width)
    shape = tag(f"rect.{kind}.{'bad' if failed else ''}", x=f"{left:.2f}%", width=f"{width:.2f}%", height=12, rx=3)
    return tag(
        f"tr.{colour(outline.speakers.get(started.agent))}",
        tag("th", title, scope="row", title=what),
        tag("td", tag("svg", shape, role="img", aria_label=f"From {formatting.duration(bar.start)}")),
        tag("td", formatting.duration(bar.end - bar.start) if ended else "no end"),
        tag("td", tag("span.bad" if failed else "span", mishap, " ") if mishap else None, used),
    )


def _mishap(outline: Outline, ended: CallEnded | ToolEnded | None) -> str:
    if isinstance(ended, CallEnded):
        return "cut off" if was_cut_off(ended) else "failed" if ended.error else ""
    return outline.mishap(ended.step) if ended and ended.outcome == "error" else ""
