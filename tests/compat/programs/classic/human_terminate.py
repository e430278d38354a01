"""TERMINATE asks at a termination message or at the reply limit; NEVER stops there."""

from cast import bot, proxy
from probe import note, said, typing_in

for label, mode, replies, answers in [
    ("empty at the end", "TERMINATE", ["TERMINATE"], [""]),
    ("text at the end", "TERMINATE", ["TERMINATE"], ["Wait.", "exit"]),
    ("empty at the limit", "TERMINATE", ["More."], ["", "exit"]),
    ("text at the limit", "TERMINATE", ["More."], ["Mine.", "exit"]),
    ("both at once", "TERMINATE", ["More.", "More.", "TERMINATE"], [""]),
    ("never, at the limit", "NEVER", ["More."], []),
]:
    left = typing_in(*answers, "spare")
    person = proxy(human_input_mode=mode, max_consecutive_auto_reply=2, default_auto_reply="Auto.")
    result = person.initiate_chat(bot("helper", *replies), message="Help.")
    note(label, [said(result.chat_history), result.human_input, left])
