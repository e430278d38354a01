"""ALWAYS asks at every turn."""

from autogen import UserProxyAgent
from cast import bot
from probe import note, said, typing_in

for label, replies, answers in [
    ("typed replies", ["One."], ["More.", "And more.", "exit"]),
    ("an empty line", ["One.", "TERMINATE"], ["", ""]),
    ("carrying on", ["TERMINATE"], ["Not yet.", "exit"]),
]:
    left = typing_in(*answers, "spare")
    person = UserProxyAgent("person", code_execution_config=False, default_auto_reply="Go on.")
    result = person.initiate_chat(bot("helper", *replies), message="Help.")
    note(label, [said(result.chat_history), result.human_input, left])

typing_in("A typed opener.", "exit")
note("no message", said(person.initiate_chat(bot("helper", "Yes.")).chat_history))
typing_in("Typed.")
note("generate_init_message", [person.generate_init_message(None), person.generate_init_message("x", carryover="y")])
