"""After a tool call, the member who can run it speaks."""

from cast import bot, meeting, parrot, proxy
from probe import attempt, calls, note

turns = {"max_round": 5, "speaker_selection_method": "round_robin"}


def caller(name="look"):
    return bot("caller", calls((name, {})), "Thanks.")


runner = proxy("runner", function_map={"look": lambda: "#found"})
chat, _, result = meeting("out of order", [runner, caller(), bot("bystander", "Seen.")], **turns)
note("in full", [chat.messages, result.chat_history])
asker, other = caller(), parrot("other")
graph = {runner: [asker], asker: [other], other: [runner]}
edges = {"allowed_or_disallowed_speaker_transitions": graph, "speaker_transitions_type": "allowed"}
meeting("against transitions", [runner, asker, other], **turns, **edges)
meeting("any function will do", [runner, caller("unknown"), other], **turns)
twin = proxy("twin", function_map={"look": lambda: "twin found"}, description="#twin")
runner.description = "#runner"
meeting("two can run it", [runner, caller(), other, twin], picks=["caller", "twin"], max_round=3)
meeting(
    "no filter", [runner, caller(), other], func_call_filter=False, max_round=3, speaker_selection_method="round_robin"
)
attempt("nobody can", lambda: meeting("", [parrot("a"), caller(), other], **turns))
