"""allow_repeat_speaker in each of its forms."""

from autogen import GroupChat
from cast import meeting, parrot
from probe import attempt, note

a, b, c = map(parrot, "abc")
meeting("by default", [a, b, c], picks=["b"], max_round=4)
meeting("never", [a, b, c], picks=["b", "c", "a"], max_round=4, allow_repeat_speaker=False)
meeting("never, but the model insists", [a, b, c], picks=["b"], max_round=3, allow_repeat_speaker=False)
meeting("only some", [a, b, c], picks=["b", "b", "c", "a"], max_round=5, allow_repeat_speaker=[b])
meeting("two members", [a, b], picks=["a"], max_round=4, allow_repeat_speaker=False)
graph = GroupChat([a, b, c], messages=[], allow_repeat_speaker=[b]).allowed_speaker_transitions_dict
note("table", {speaker.name: [after.name for after in following] for speaker, following in graph.items()})
both = {"allowed_or_disallowed_speaker_transitions": {a: [b]}, "speaker_transitions_type": "allowed"}
attempt("with transitions", lambda: GroupChat([a, b], messages=[], allow_repeat_speaker=True, **both))
attempt("a wrong type", lambda: GroupChat([a, b], messages=[], allow_repeat_speaker="yes"))
