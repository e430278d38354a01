"""Labels: a user's own names for what a run belongs to, such as a customer."""

from __future__ import annotations

from collections.abc import Mapping
from unicodedata import category

from folkmoot.errors import ConfigError

MOST_LABELS = 50
LONGEST_NAME = 100
LONGEST_VALUE = 500
_OURS = "folkmoot."
_CONTROLS_AND_SURROGATES = ("Cc", "Cs")


def check_labels(labels: object) -> None:
    """Refuse anything but None, or a mapping of text to text that the store can index."""
    if labels is None:
        return
    if not isinstance(labels, Mapping):
        raise ConfigError(f'labels is a dict of text to text, such as {{"customer": "7"}}, not {labels!r:.80}.')
    if len(labels) > MOST_LABELS:
        raise ConfigError(f"A run can have {MOST_LABELS} labels, not {len(labels):,}.")
    for name, value in labels.items():
        check_label_name(name)
        if not isinstance(value, str):
            raise ConfigError(f'The label "{name}" must be text, not {value!r:.80}. Pass it through str().')
        if not _is_a_line(value, LONGEST_VALUE):
            raise ConfigError(f'The label "{name}" must be 1 to {LONGEST_VALUE} characters on one line: {value!r:.80}.')


def handed_on(labels: Mapping[str, str]) -> dict[str, str]:
    """Those that a fork or a conversation's next run keeps: the user's, and not ours, which are about the one run."""
    return {name: value for name, value in labels.items() if not name.startswith(_OURS)}


def check_label_name(name: object) -> None:
    """Refuse what can't name a label."""
    if not (isinstance(name, str) and _is_a_line(name, LONGEST_NAME)):
        raise ConfigError(f"A label's name is text of 1 to {LONGEST_NAME} characters on one line, not {name!r:.80}.")


def _is_a_line(text: str, longest: int) -> bool:
    # Not `isprintable`, which refuses the wide spaces and joiners of names in many scripts.
    is_short = bool(text.strip()) and len(text) <= longest
    return is_short and not any(category(character) in _CONTROLS_AND_SURROGATES for character in text)
