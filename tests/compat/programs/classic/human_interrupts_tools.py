"""A person answers in place of a tool, and takes part in a group."""

from cast import bot, meeting, parrot, proxy
from probe import calls, note, typing_in

typing_in("#no", "", "exit")
person = proxy(human_input_mode="ALWAYS", function_map={"wipe": lambda: "#wiped"})
history = person.initiate_chat(
    bot("helper", calls(("wipe", {})), calls(("wipe", {})), "Done."), message="Go."
).chat_history
note("refused, then allowed", [[m["role"], m["content"], len(m.get("tool_responses", ()))] for m in history])
typing_in("My view.", "exit")
meeting("in a group", [person, parrot("b"), parrot("c")], speaker_selection_method="round_robin")
