"""Reading a vote. Agreement must be plain: one that is quoted, negated or hedged is none."""

from __future__ import annotations

import re

from folkmoot.members.labels import fold

_VOTES = {
    "agree": ("agree", "agreed", "agrees", "i agree", "accept", "yes"),
    "object": ("object", "objection", "objects", "i object", "disagree", "i disagree", "no"),
    "propose": ("propose", "proposal", "proposed", "i propose", "revise", "revised"),
}
_HEDGE = re.compile(
    r"\?|n['’]t\b|\b(but|however|though|although|yet|while|whereas|still|if|unless|only|once|when|until|after|before"
    r"|provid\w+|assum\w+|long as|subject to|pending|condition\w*|except\w*|apart|without|no|not|never|nor|cannot"
    r"|partly|partial\w*|part|mostly|largely|principle|reluctant\w*|tentative\w*|maybe|perhaps|might|could|should"
    r"|must|needs?|reservations?|caveats?|concerns?|doubts?|changes?|instead|rather|prefer|suggest|disagree|object\w*"
    r"|propose)\b",
    re.IGNORECASE,
)
# We know hedges in English only, so a remark must show that it is in English.
_PLAIN_ENGLISH = re.compile(
    r"\b(the|this|that|it|are|would|will|because|since|good|great|best|perfect|excellent|sounds?)\b", re.IGNORECASE
)
_BREAK = re.compile(r"[.,:;!(。，！–—]| - ")
_MARKS = " \t\"'<>[]()*_`.!。！"


def read_vote(text: str) -> tuple[str | None, str]:
    """The vote in what follows `VOTE:`, and any remark after it, which belongs to the message.

    Several lines are several votes, and count only if they are the same.
    """
    read = [_read_line(line) for line in text.splitlines()]
    votes = {vote for vote, _ in read}
    return votes.pop() if len(votes) == 1 else None, "\n".join(remark for _, remark in read if remark)


def _read_line(line: str) -> tuple[str | None, str]:
    opening, *rest = _BREAK.split(line, maxsplit=1)
    word = fold(opening[:200]).strip(_MARKS)
    vote = next((vote for vote, words in _VOTES.items() if word in words), None)
    remark = rest[0].lstrip(" *_`") if rest and rest[0].strip(_MARKS) else ""
    may_be_hedged = remark and (_HEDGE.search(remark) or not _PLAIN_ENGLISH.search(remark))
    if vote is None or (vote == "agree" and may_be_hedged):
        return None, line if remark else ""
    return vote, remark
