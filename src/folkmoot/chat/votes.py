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
    r"\?|\b(but|however|though|although|albeit|yet|while|whereas|if|unless|once|until|provided|providing|proviso"
    r"|assum\w+|presum\w+|(long|soon) as|subject to|on the understanding|pending|depend(s|ing|ent)?|contingent"
    r"|permitting|barring|condition\w*|except\w*|apart|aside|besides|other than|for now|reservations?|caveats?"
    r"|disagree|object\w*|propose)\b",
    re.IGNORECASE,
)
_DOUBT = re.compile(
    r"n['’]t\b|\b(still|only|when|after|before|without|no|not|never|nor|cannot|partly|partial\w*|part|mostly|largely"
    r"|somewhat|barely|hardly|principle|reluctant\w*|tentative\w*|maybe|perhaps|probably|guess|may|might|could|should"
    r"|must|needs?|changes?|edits|instead|rather|prefer|suggest|dislike|unsure|uncertain|unconvinced|s[ck]eptic\w*"
    r"|hesita\w+|worr\w+|concern\w*|doubt\w*|drawbacks?|downsides?|snags?|(an?|one) (problem|issue)|wrong|incorrect)\b",
    re.IGNORECASE,
)
# In "Tuesday is best, as it's not booked", the "not" is part of a reason to agree. A reason ends with its clause, or
# where voters turn to their own view.
_REASON = re.compile(
    r"\b(because|since|due to|as (?=it\b|they\b|there\b))((?!\b(i|we|my)\b|, | - )[^.!;:(–—])*", re.IGNORECASE
)
_DENIED_FAULT = re.compile(
    r"\b(no|not|without|do(es)?n['’]t) (any )?"
    r"(conflict|clash|problem|issue|objection|concern|doubt|reservation|error|mistake|flaw|drawback)(e?s|ing)?\b",
    re.IGNORECASE,
)
# Most must end their sentence, as further words could turn them: "no objections other than the price".
_SENTENCE_END = r"(?=[.!;]|$)"
_HARMLESS = re.compile(
    "|".join(
        [
            rf"{_DENIED_FAULT.pattern}( with \w+)?{_SENTENCE_END}",  # not clashing with any
            r"\b(facts|figures|prices|details|information) provided by\b",  # the figures provided by Ann
            rf"\bprovided{_SENTENCE_END}|\bthe provided\b",  # the facts provided; the provided facts
            rf", providing \w+{_SENTENCE_END}",  # providing iron. Two words could be a clause: "providing costs fall"
            rf"\b(weather|wet|dry|cold|hot) conditions{_SENTENCE_END}",  # it suits wet conditions
            rf"^it(['’]s| is) the only(?=( \w+){{1,2}}{_SENTENCE_END})",  # it is the only vegan dish
            rf"\bthe only (\w+ )?(option|choice){_SENTENCE_END}",  # lentils are the only vegan option
            rf"\bas \w+( and \w+)? suggest{_SENTENCE_END}",  # as Ann and Bo suggest
        ]
    ),
    re.IGNORECASE,
)
# In "unlike a fan, which is not", the "not" counts against another option.
_CONTRAST = re.compile(r"\b(unlike( \w+){1,3}),? which (is|are|do|does)( not|n['’]t)", re.IGNORECASE)
# We know hedges in English only, so a remark must show that it is in English.
_PLAIN_ENGLISH = re.compile(
    r"\b(the|this|that|it|are|would|will|because|since|good|great|best|suitable|perfect|excellent|sounds?)\b",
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
    is_in_english = _PLAIN_ENGLISH.search(remark) or _DENIED_FAULT.fullmatch(remark.strip(_MARKS))
    return bool(sets_a_condition or voices_a_doubt) or not is_in_english


def _without_harmless_phrases(remark: str) -> str:
    return _HARMLESS.sub(" ", _CONTRAST.sub(r"\1", remark))
