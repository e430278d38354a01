"""A person or chance picks the speaker; method names."""

from itertools import pairwise

from autogen import GroupChat, GroupChatManager
from cast import meeting, parrot
from probe import attempt, note, typing_in

a, b, c = map(parrot, "abc")
for label, answers in {"numbers": ["3", "1"], "nonsense": ["x", "0", "9", "1"], "empty": ["", "q"]}.items():
    left = typing_in(*answers, "spare")
    meeting(label, [a, b, c], speaker_selection_method="manual", max_round=3)
    note(f"{label}: left", left)
typing_in("2")
note("called directly", GroupChat([a, b, c], []).manual_select_speaker().name)
meeting("any case", [a, b, c], speaker_selection_method="Round_Robin", max_round=3)
attempt("a bad method, unused", lambda: GroupChat([a, b], [], speaker_selection_method="psychic"))
attempt("a bad method", lambda: meeting("", [a, b], speaker_selection_method="psychic"))
attempt("one member", lambda: meeting("", [a], speaker_selection_method="round_robin"))

chat = GroupChat([a, b, c], [], max_round=40, speaker_selection_method="random", allow_repeat_speaker=False)
a.initiate_chat(GroupChatManager(chat, llm_config=False, silent=True), message="Go.", silent=True)
names = [message["name"] for message in chat.messages]
note("random", [len(names), sorted(set(names)), any(x == y for x, y in pairwise(names))])
