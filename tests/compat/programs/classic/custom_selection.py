"""A function picks the speaker."""

from cast import meeting, parrot
from probe import attempt

a, b, c, outsider = map(parrot, ["a", "b", "c", "outsider"])


def plan(last_speaker, groupchat):
    return [None, c, "round_robin", "auto", None][len(groupchat.messages)]


meeting("a member, a method, the end", [a, b, c], picks=["b"], speaker_selection_method=plan)
meeting(
    "over transitions",
    [a, b, c],
    max_round=3,
    speaker_selection_method=lambda last, chat: c if last is a else a,
    allowed_or_disallowed_speaker_transitions={a: [b], b: [a], c: [b]},
    speaker_transitions_type="allowed",
)
for label, choice in {"an outsider": outsider, "a name": "b", "a number": 1}.items():
    attempt(label, lambda choice=choice: meeting("", [a, b, c], speaker_selection_method=lambda *_: choice))
