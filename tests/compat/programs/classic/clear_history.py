"""A person clears the group's history."""

from cast import meeting, parrot, proxy
from probe import note, said, typing_in

for line in ("Clear history now", "clear history b", "clear history 1 please", "clear history"):
    typing_in(line, "exit")
    members = [proxy(human_input_mode="ALWAYS"), parrot("b"), parrot("c")]
    _, manager, _ = meeting(line, members, speaker_selection_method="round_robin", enable_clear_history=True)
    note(f"{line}: views", [said(member.chat_messages[manager]) for member in members])
