"""What counts as a termination message, and who tests it."""

from cast import bot, meeting, parrot
from probe import note, said

for n, text in enumerate(["TERMINATE", "TERMINATE.", " TERMINATE", "terminate"]):
    asker = parrot("asker", max_consecutive_auto_reply=1)
    note(f"reply {n}", said(asker.initiate_chat(bot("b", text), message="Go.").chat_history))
note("the opener", said(parrot("a").initiate_chat(bot("b", "Hi."), message="TERMINATE").chat_history))


def bye(message):
    return "bye" in message["content"]


turns = {"max_round": 7, "speaker_selection_method": "round_robin"}
meeting(
    "the manager's test", [parrot("a"), parrot("b", "bye"), parrot("c")], manager={"is_termination_msg": bye}, **turns
)
meeting("the next member's", [parrot("a"), parrot("b", "bye"), parrot("c", is_termination_msg=bye)], **turns)
meeting("a later member's", [parrot("a", is_termination_msg=bye), parrot("b", "bye"), parrot("c")], **turns)
mute = parrot("mute")
mute.register_reply(lambda sender: True, lambda *args, **kwargs: (True, None))
meeting("a reply of None", [parrot("a"), parrot("b"), mute], **turns)
