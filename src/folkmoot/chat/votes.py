"""Reading a vote. Agreement must be plain: one that is quoted, negated or hedged is none."""

from __future__ import annotations

import re

from folkmoot.members.labels import fold

_VOTES = {
    "agree": ("agree", "agreed", "agrees", "i agree", "accept", "yes"),
    "object": ("object", "objection", "objects", "i object", "disagree", "i disagree", "no"),
    "propose": ("propose", "proposal", "proposed", "i propose", "revise", "revised"),
}
_CONDITION = re.compile(
    r"\?|\b(but|however|though|although|yet|while|whereas|if|unless|once|until|assum\w+"
    r"|provided(?![.,]| (?:by|in|above|is|are|was|were)\b)"  # but not as in "the figures provided by Ann"
    r"|conditional\w*|(on|under|with) (\w+ )?conditions?"  # but not as in "it suits wet conditions"
    r"|conditions?(?=:| (?:is|are) that| appl)"
    r"|long as|subject to|pending|except\w*|apart|reservations?|caveats?|disagree|object\w*|propose)\b",
    re.IGNORECASE,
)
# "Providing" sets a condition if it opens the remark or a clause follows, but not in "It is best, providing iron".
_PROVIDING_THAT = re.compile(
    r"^\W*providing|\bproviding (that|i|we|you|he|she|it|they|there|the|this|every\w+|all|no\w*)\b"
    r"|\bproviding\b[^.,;]{,80}\b(is|are|has|have|do|does|can|will|(stay|remain|get|hold|agree|approve|sign)s?)\b",
    re.IGNORECASE,
)
_DOUBT = re.compile(
    r"n['’]t\b|\b(still|(?<!the )only|when|after|before|without|no|not|never|nor|cannot|partly|partial\w*|part"
    r"|mostly|largely|principle|reluctant\w*|tentative\w*|maybe|perhaps|might|could|should|must|needs?|concerns?"
    r"|doubts?|changes?|instead|rather|prefer|(i|we|would|['’]d)( also| do)? suggest)\b",
    re.IGNORECASE,
)
# In "Tuesday is best, as it's not booked", the "not" is part of a reason to agree.
_REASON = re.compile(r"\b(because|since|due to|unlike|as (?=it\b|they\b|there\b))[^.!;]*", re.IGNORECASE)
# To deny a fault, as in "no objections" or "it doesn't clash", is no doubt.
_NO_FAULT = re.compile(
    r"\b(no|not|without|do(es)?n['’]t) (any )?"
    r"(conflict|clash|problem|issue|objection|concern|doubt|reservation|error|mistake|flaw|drawback)(s|ing)?\b",
    re.IGNORECASE,
)
# We know hedges in English only, so a remark must show that it is in English.
_PLAIN_ENGLISH = re.compile(
    r"\b(the|this|that|it|and|are|would|will|because|since|good|great|best|right|suitable|choice|perfect|excellent"
    r"|sounds?)\b",
    re.IGNORECASE,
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
    if vote is None or (vote == "agree" and remark and _may_hedge(remark)):
        return None, line if remark else ""
    return vote, remark


def _may_hedge(remark: str) -> bool:
    rest, denied_faults = _NO_FAULT.subn("", remark)
    is_hedged = _CONDITION.search(rest) or _PROVIDING_THAT.search(rest) or _DOUBT.search(_REASON.sub("", rest))
    return bool(is_hedged) or not (denied_faults or _PLAIN_ENGLISH.search(remark))
