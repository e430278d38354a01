"""Reading a vote. Agreement must be plain: one that is quoted, negated or hedged is none."""

from __future__ import annotations

import re

from folkmoot.members.labels import fold

_VOTES = {
    "agree": ("agree", "agreed", "agrees", "i agree", "accept", "yes"),
    "object": ("object", "objection", "objects", "i object", "disagree", "i disagree", "no"),
    "propose": ("propose", "proposal", "proposed", "i propose", "revise", "revised"),
}
# A hedge read as agreement ends a chat wrongly, while agreement read as a hedge only costs a turn. So these words count
# in any sense. To let a harmless use through, add its phrase to `_HARMLESS`, and leave the word here.
_CONDITION = re.compile(
    r"\?|\b(but|however|though|although|yet|while|whereas|if|unless|once|until|provided|providing|assum\w+"
    r"|(long|soon) as|subject to|pending|depend(s|ing|ent)?|contingent|permitting|barring|condition\w*|except\w*|apart"
    r"|reservations?|caveats?|disagree|object\w*|propose)\b",
    re.IGNORECASE,
)
_FAULT = r"(conflict|clash|problem|issue|objection|concern|doubt|reservation|error|mistake|flaw|drawback|downside|snag)"
_DOUBT = re.compile(
    r"n['’]t\b|\b(still|only|when|after|before|without|no|not|never|nor|cannot|partly|partial\w*|part|mostly|largely"
    r"|principle|reluctant\w*|tentative\w*|maybe|perhaps|might|could|should|must|needs?|changes?|instead|rather|prefer"
    rf"|suggest|unsure|uncertain|unconvinced|worr\w+|{_FAULT}(e?s)?)\b",
    re.IGNORECASE,
)
# In "Tuesday is best, as it's not booked", the "not" is part of a reason to agree. The voter's own view never is.
_REASON = re.compile(r"\b(because|since|due to|as (?=it\b|they\b|there\b))((?!\b(i|we|my)\b)[^.,!;])*", re.IGNORECASE)
_DENIED_FAULT = re.compile(rf"\b(no|not|without|do(es)?n['’]t) (any )?{_FAULT}(e?s|ing)?\b", re.IGNORECASE)
_CLAUSE_END = r"(?=[.!;]|$)"
_HARMLESS = re.compile(
    "|".join(
        [
            _DENIED_FAULT.pattern,
            rf"\b(avoid|minimi[sz]|prevent|reduc|solv)(e?s|ing) (\w+ )?{_FAULT}(e?s)?\b",
            r"\bthe (\w+ provided (by|above|earlier)|provided)\b",  # the figures provided by Ann
            rf"\bthe \w+ provided{_CLAUSE_END}",
            # One noun is too little for a clause, as "providing costs fall" is.
            rf", providing (an? |the )?(necessary |essential |good )?\w+( (of|for|from) (the )?\w+)?{_CLAUSE_END}",
            r"\b(weather|wet|dry|cold|hot|road|market|working|given|stated) conditions\b",
            r"\bit(['’]s| is) the only\b",
            r"\bthe only (?=(\w+ ){,2}(option|choice)\b)",
            rf"\bas \w+( and \w+)? suggest{_CLAUSE_END}",
        ]
    ),
    re.IGNORECASE,
)
# In "unlike a fan, which is not", the "not" counts against another option.
_CONTRAST = re.compile(r"\b(unlike [\w ]{1,60}),? which (is|are|do|does)( not|n['’]t)", re.IGNORECASE)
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
    sets_a_condition = _CONDITION.search(_without_harmless_phrases(remark))
    voices_a_doubt = _DOUBT.search(_without_harmless_phrases(_REASON.sub(" ", remark)))
    is_in_english = _PLAIN_ENGLISH.search(remark) or _DENIED_FAULT.search(remark)
    return bool(sets_a_condition or voices_a_doubt) or not is_in_english


def _without_harmless_phrases(remark: str) -> str:
    return _HARMLESS.sub(" ", _CONTRAST.sub(r"\1", remark))
