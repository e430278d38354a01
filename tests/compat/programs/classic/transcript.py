"""What is printed, to the letter."""

from autogen import GroupChat, GroupChatManager
from cast import bot, parrot, proxy
from probe import calls, note, quietly


def printed(work):
    with quietly() as output:
        work()
    return output.getvalue().partition("\n>>>>>>>> TERMINATING")[0]  # 0.14.1 signs off with a random id


a, b, c = map(parrot, "abc")
note("two agents", printed(lambda: a.initiate_chat(b, message="Line one.\nLine two.", max_turns=1)))
note("silent", printed(lambda: a.initiate_chat(b, message="Hush.", max_turns=2, silent=True)))
note("a silent agent", printed(lambda: parrot("quiet", silent=True).initiate_chat(b, message="Hush.", max_turns=2)))
for silent in (False, True):
    chat = GroupChat([a, b, c], [], max_round=3, speaker_selection_method="round_robin")
    manager = GroupChatManager(chat, llm_config=False, silent=silent)
    note(f"a group, silent={silent}", printed(lambda manager=manager: a.initiate_chat(manager, message="Go.")))
user = proxy(function_map={"look": lambda: "Found it."})
text = printed(lambda: user.initiate_chat(bot("helper", calls(("look", {})), "TERMINATE"), message="Go."))
note("a tool", ["look" in text, "Found it." in text, text.count("-" * 80)])
