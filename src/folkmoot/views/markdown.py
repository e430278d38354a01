"""A run as Markdown.

Each message is quoted, so an unclosed fence or a forged heading ends with it. One that a Markdown viewer could act on,
as it holds raw HTML, an image or an odd link, is shown as code.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from markdown_it import MarkdownIt
from markdown_it.token import Token

from folkmoot.documents import Document
from folkmoot.journal.log import Log
from folkmoot.messages import Image, encodable, printable
from folkmoot.usage import Usage
from folkmoot.views import formatting
from folkmoot.views.arguments import parsed, spelled
from folkmoot.views.discussions import Discussion, discussions
from folkmoot.views.markup import MAX_MARKDOWN_CHARACTERS, SAFE_LINK, has_markup
from folkmoot.views.outline import Nested, Note, Outline, Part, Remark, ToolUse, Turn


def as_markdown(log: Log) -> str:
    outline, info = Outline(log), log.info
    facts = f"Run {info.id} of {info.name}, started {formatting.moment(info.created)}."
    paragraphs = [f"# {_inline(info.task or info.name)}", _inline(facts)]
    for block in outline.blocks:
        paragraphs += _paragraphs(outline.parts(block))
    paragraphs += [*_outcome(outline), *_costs(outline)]
    return printable(encodable("\n\n".join(paragraphs))) + "\n"


def _paragraphs(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        match part:
            case Turn(message=message):
                yield f"## {_inline(part.speaker)}"
                spent = formatting.spend(part.usage) if part.usage.requests else ""
                facts = list(filter(None, [formatting.VOTES.get(part.vote or ""), part.why, spent]))
                if facts:
                    yield f"*{_inline(' · '.join(facts))}*"
                yield from _paragraphs(part.inner)
                if message:
                    show = _prose if part.style == "markdown" else _as_written
                    yield show(message.text) if message.data is None else _code(formatting.pretty(message.data), "json")
                    yield from _pictures(message.images)
                    yield from _documents(message.documents)
                for request in part.requests:
                    yield from _tool_call(request.name, request.arguments)
            case ToolUse(started=started, ended=ended):
                yield from _tool_call(started.name, started.arguments)
                yield from _nested(part.inner)
                if ended:
                    yield from (f"**{part.mishap.capitalize() or 'Result'}:**", _code(ended.text))
                    yield from _pictures(ended.images)
                    yield from _documents(ended.documents)
            case Nested():
                yield f"**{_inline(part.of.capitalize())}:** {_inline(part.name)}"
                yield from _nested(part.inner)
                if part.value is not None:
                    yield _code(formatting.pretty(part.value))
            case Remark():
                yield _prose(part.text)
            case Note():
                yield f"**{_inline(part.title)}:** {_inline(part.text)}"


def _tool_call(name: str, arguments: str) -> list[str]:
    return [f"**Tool:** {_inline(name)}", _code(spelled(formatting.pretty(parsed(arguments))), "json")]


def _outcome(outline: Outline) -> Iterator[str]:
    yield from ("## Outcome", _inline(formatting.ending(outline)))
    ended, cause = outline.ended, formatting.cause(outline)
    if cause:
        yield _inline(cause)
    elif ended and formatting.has_output(ended):
        yield _prose(ended.output) if isinstance(ended.output, str) else _code(formatting.pretty(ended.output), "json")
    for question in outline.log.result().pending:
        yield f"**Waiting for:** {_inline(question.prompt)}"
    for discussion in discussions(outline.log):
        yield from _agreement(discussion)


def _agreement(discussion: Discussion) -> Iterator[str]:
    agreement = discussion.agreement
    yield f"## Agreement in {_inline(discussion.name)}" if discussion.name else "## Agreement"
    yield f"**{discussion.verdict}.** {'The agreed answer' if agreement.reached else 'The leading proposal'}:"
    yield _as_written(formatting.pretty(agreement.answer))
    yield f"**In favour:** {_inline(', '.join(agreement.agreed) or 'nobody')}"
    for name, objection in agreement.objections.items():
        yield from (f"**Open objection:** {_inline(name)}", _prose(objection))
    if discussion.abstaining:
        yield f"**Abstaining:** {_inline(', '.join(discussion.abstaining))}"


def _costs(outline: Outline) -> Iterator[str]:
    usage = outline.usage
    yield from ("## Cost", _inline(f"{formatting.count(usage.requests, 'request')} · {formatting.spend(usage)}"))
    if limits := outline.started and outline.started.budget:
        yield _inline("Budget: " + ", ".join(f"{name} {limit:,}" for name, limit in limits.items()))
    if usage.by_agent:
        yield from (_table("Agent", usage.by_agent), _table("Model", usage.by_model))


def _table(title: str, parts: Mapping[str, Usage]) -> str:
    rows = [[title, "Calls", "Tokens", "Cost"], ["---", "---:", "---:", "---:"]]
    for name, part in parts.items():
        rows.append([_inline(name), f"{part.requests:,}", f"{part.tokens:,}", _inline(formatting.money(part.usd))])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _documents(documents: Iterable[Document]) -> list[str]:
    return [_code(f"{document.name} (PDF, pages: {document.pages})") for document in documents]


def _pictures(images: Iterable[Image]) -> list[str]:
    return ["*(An image, which the HTML export shows.)*" for _ in images]


def _nested(parts: list[Part]) -> list[str]:
    return [_quote("\n\n".join(_paragraphs(parts)))] if parts else []


def _inline(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~])", r"\\\1", " ".join(text.split()))


def _quote(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in printable(text).split("\n"))


def _code(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _as_written(text: str) -> str:
    return _code(text) if has_markup(text) else _prose(text)


def _prose(text: str) -> str:
    quoted = _quote(text.expandtabs(4))  # or a tab's width, and so what is code, would depend on the depth of quoting
    if len(text) > MAX_MARKDOWN_CHARACTERS:
        return _code(text)
    found: dict[str, object] = {}
    is_active = any(_is_active(token) for parser in _LENIENT for token in parser.parse(quoted, found))
    return _code(text) if is_active or found.get("references") else quoted  # a definition reaches other messages


def _is_active(token: Token) -> bool:
    if token.type == "link_open":
        return not SAFE_LINK.match(str(token.attrs["href"]))
    too_deep = token.level >= 15  # the parser gives up at 20
    return (
        too_deep or token.type in ("html_block", "html_inline", "image") or any(map(_is_active, token.children or ()))
    )


class _Lenient(MarkdownIt):
    """Reads Markdown as the least careful viewer would."""

    def validateLink(self, url: str) -> bool:
        return True


_LENIENT = (_Lenient("commonmark"), _Lenient("commonmark").enable("table"))  # a cell's edge can split a code span
