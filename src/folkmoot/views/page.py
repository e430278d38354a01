"""A run as one HTML file that has no script and fetches nothing."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files

from folkmoot.journal.log import Log
from folkmoot.views import formatting, panels
from folkmoot.views.markup import Html, tag
from folkmoot.views.outline import Outline
from folkmoot.views.timeline import timeline
from folkmoot.views.transcript import Transcript


def stylesheet() -> str:
    styles = files("folkmoot.views") / "styles"
    return "".join((styles / f"{name}.css").read_text("utf-8") for name in ("theme", "transcript", "panels"))


def as_html(log: Log) -> str:
    outline, style = Outline(log), stylesheet()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{log.info.task or log.info.name} · folkmoot"),
        tag("style", Html(style)),
    )
    questions = [tag("p.note", tag("b", "Waiting for:"), " ", question.prompt) for question in log.result().pending]
    body = tag(
        "body.export",
        tag("header.heading", panels.heading(outline)),
        tag("main.transcript", map(Transcript(outline).block, outline.blocks), panels.ending(outline), questions),
        tag("aside", panels.details(outline)),
        tag("section.panel.wide", tag("h2", "Timeline"), timeline(outline)),
        tag("footer.quiet.wide", f"Started {formatting.moment(log.info.created)}. Exported by folkmoot."),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"
