"""Making HTML in which text stays text. `tag` escapes everything that is not already `Html`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from folkmoot.documents import Document
from folkmoot.messages import Image, encodable

MAX_MARKDOWN_CHARACTERS = 50_000  # longer text is shown as it is, since parsing it would take seconds

SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_COLOURS = 8
_SHORT_CHARACTERS, _SHORT_LINES = 1000, 20
_MARKUP = re.compile(r"[*_`\\\[<|~]|&#?\w{1,32};|^([-+#>= \t]|\d{1,9}[.)])", re.MULTILINE)


class Html(str):
    __slots__ = ()


Content = str | Iterable["Content"] | None


def join(*content: Content) -> Html:
    pieces = (
        one if isinstance(one, Html) else _escape(one) if isinstance(one, str) else join(*one) for one in content if one
    )
    return Html("".join(pieces))


def tag(selector: str, /, *content: Content, **attributes: object) -> Html:
    """An element such as `p.note.small`. `data_step=` is `data-step=`, and an attribute that is None is left out."""
    name, *classes = selector.split(".")
    named = {"class": " ".join(filter(None, classes)) or None, **attributes}
    shown = "".join(f' {key.replace("_", "-")}="{_escape(str(to))}"' for key, to in named.items() if to is not None)
    return Html(f"<{name}{shown}>" if name in ("img", "meta") else f"<{name}{shown}>{join(*content)}</{name}>")


def _escape(text: str) -> str:
    return escape(encodable(text))


def colour(number: int | None) -> str:
    """The class that gives a member its colour."""
    return "neutral" if number is None else f"c{number % _COLOURS}"


def pictures(images: Iterable[Image]) -> Html:
    return join(tag("img.picture", src=image.data_url, alt="An attached image") for image in images)


def documents(attached: Iterable[Document]) -> Html:
    """Their names only, so that reading a transcript opens no file."""
    return join(tag("p", f"{document.name} (PDF, pages: {document.pages})") for document in attached)


def prose(text: str) -> Html:
    """Markdown, without raw HTML. An image becomes a link, so that reading a transcript fetches nothing."""
    if len(text) > MAX_MARKDOWN_CHARACTERS:
        return verbatim(text)
    return tag("div.prose", Html(_markdown.render(encodable(text))), dir="auto") if text.strip() else Html()


def has_markup(text: str) -> bool:
    """Whether `text` may read differently as Markdown."""
    return _MARKUP.search(text) is not None


def verbatim(text: str) -> Html:
    """Data or a program's output. If it is long it scrolls in its box, which the keyboard must then reach."""
    is_long = len(text) > _SHORT_CHARACTERS or text.count("\n") > _SHORT_LINES
    return tag("pre.text.long", text, tabindex=0) if is_long else tag("pre.text", text)


def as_written(text: str) -> Html:
    return tag("p.written", text, dir="auto") if text.strip() else Html()


def prose_with_source(text: str, key: str) -> tuple[Html, Html]:
    """`text` as Markdown, and a fold that shows it as it was written, if that is any different."""
    differs = has_markup(text) and len(text) <= MAX_MARKDOWN_CHARACTERS
    source = tag("details.raw", tag("summary", "Raw text"), verbatim(text), data_step=f"raw {key}")
    return prose(text), source if differs else Html()


def ticking(since: float, *content: Content) -> Html:
    """A time that the viewer keeps counting from `since`. Elsewhere it shows only its `content`."""
    return tag("span.ticking", content, data_since=f"{since:.3f}")


def _disarm(state: StateCore) -> None:
    for block in state.tokens:
        if style := block.attrs.pop("style", None):  # a table cell's alignment, which the content policy would block
            block.attrSet("class", str(style).removeprefix("text-align:"))
        if block.type == "table_open":  # a wide one scrolls, and so the keyboard must reach it
            block.attrSet("tabindex", 0)
        if block.children:
            block.children = [part for token in block.children for part in _without_image(token)]
            for token in block.children:
                if token.type == "link_open":  # an empty address is never validated, and would mean this page
                    elsewhere = {"rel": "noopener noreferrer", "target": "_blank"}
                    token.attrs = token.attrs | elsewhere if token.attrs["href"] else {}


def _without_image(token: Token) -> list[Token]:
    if token.type != "image":
        return [token]
    label = Token("text", "", 0, content=f"[image: {token.content or token.attrs['src']}]")
    return [Token("link_open", "a", 1, {"href": token.attrs["src"]}), label, Token("link_close", "a", -1)]


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(SAFE_LINK.match(url))


# Without link definitions, which hide text and let a short message expand to a huge page.
_markdown = _Markdown("js-default", {"breaks": True, "maxNesting": 20}).disable("reference")
_markdown.core.ruler.push("disarm", _disarm)
