"""Whether an output is the expected answer, and whether a failure counts as a wrong one."""

import re
import unicodedata
from typing import Any

from folkmoot.agent.reading import find_word
from folkmoot.errors import ModelError
from folkmoot.values import as_text, plain

_UNUSABLE_REPLY = ("bad-output", "cut-off", "empty", "overflow", "refused")
# In groups of three, parted by commas or by the no-break spaces that spreadsheets use.
_GROUPED_NUMBER = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:[,\xa0\u202f]\d{3})+(?!,?\d)")
_ZERO_FRACTION = re.compile(r"(?<![\w.])(\d+)\.0{1,2}(?!\.?\d)")  # three zeros may be a thousand, as in 4.000


def is_unusable_reply(error: BaseException) -> bool:
    """Whether a failure is one trial's own. Any other, such as a bad key, would fail them all."""
    return isinstance(error, ModelError) and error.code in _UNUSABLE_REPLY


def is_correct(output: Any, expected: str, exact: bool) -> bool:
    """Whether the output, or a field of a typed one, is the answer or else holds it as a whole word or number."""
    output = plain(output)
    if isinstance(output, dict | list):
        parts = output.values() if isinstance(output, dict) else output
        return any(is_correct(part, expected, exact) for part in parts)
    given, wanted = normal(as_text(output)), normal(expected)
    if exact:
        return given == wanted
    return any(not _is_part_of_a_number(given, start, end) for start, end in find_word(given, wanted))


def _is_part_of_a_number(text: str, start: int, end: int) -> bool:
    """As 4 is of 0.4, -4 and 4,000."""
    runs_back = text[start].isdigit() and re.search(r"\d[.,]$|(?<!\w)-$", text[max(start - 2, 0) : start])
    runs_on = re.match(r"\d[.,]\d", text[end - 1 : end + 2])
    return bool(runs_back or runs_on)


def normal(text: str) -> str:
    """Equal for answers that differ only in letter case, width, spacing or a full stop, or as 2,400 and 2400.0 do."""
    text = _GROUPED_NUMBER.sub(lambda number: re.sub(r"\D", "", number[0]), text)
    text = _ZERO_FRACTION.sub(r"\1", text)
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return folded.rstrip(".。") or folded
