"""A conversation's messages and endings, as a thread shows them."""

from __future__ import annotations

from typing import Any

from folkmoot.journal.log import Log
from folkmoot.messages import USER, Message
from folkmoot.views.formatting import pretty
from folkmoot.views.markup import documents, join, pictures, prose, tag, verbatim

_UNANSWERED = {
    "budget": "The budget ran out before the answer.",
    "failed": "This failed.",
    "cancelled": "This message was cancelled.",
    "crashed": "The process that was answering has stopped.",
    "blocked": "This was blocked.",
}


def bubble(message: Message) -> dict[str, Any]:
    """Who said it, the tools that they called first, and its content as HTML. A person's words are as typed."""
    if message.data is not None:
        text = verbatim(pretty(message.data))
    elif message.speaker == USER:
        text = tag("p.typed", message.text, dir="auto") if message.text else join()
    else:
        text = prose(message.text)
    return {
        "speaker": message.speaker,
        "fromUser": message.speaker == USER,
        "tools": [use.name for one in message.tool_rounds if not one.is_unfinished for use in one.uses],
        "html": join(text, pictures(message.images), documents(message.documents)),
    }


def why_unanswered(log: Log) -> str:
    """What stopped the run short of an answer, or "" if nothing has."""
    status, ended = log.info.status, log.ended
    if status not in _UNANSWERED:
        return ""
    cause = (ended.detail or ended.error) if ended and status not in ("cancelled", "crashed") else ""
    if status == "budget" and cause:  # which says as much itself
        return cause
    return f"{_UNANSWERED[status]} {cause}".strip()
