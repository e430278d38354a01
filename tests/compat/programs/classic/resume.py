"""Saving a group chat and carrying on."""

from autogen import GroupChat, GroupChatManager
from cast import bot, meeting, parrot
from probe import attempt, note, said

turns = {"max_round": 3, "speaker_selection_method": "round_robin"}
chat, manager, _ = meeting("first", [parrot("a"), bot("b", "#b1"), bot("c", "#c1 TERMINATE")], message="#task", **turns)
saved = manager.messages_to_string(chat.messages)
note("saved", manager.messages_from_string(saved))


def fresh():
    chat = GroupChat([parrot("a", "#a2"), bot("b", "#b2"), bot("c", "#c2")], [], **turns)
    return chat, GroupChatManager(chat, llm_config=False)


chat, manager = fresh()
agent, last = manager.resume(saved, remove_termination_string="TERMINATE")
note("loaded", [agent.name, last, chat.messages, [said(member.chat_messages[manager]) for member in chat.agents]])
result = agent.initiate_chat(manager, message=last, clear_history=False)
note("carried on", [said(chat.messages), said(result.chat_history)])
note("by a function", fresh()[1].resume(saved, remove_termination_string=str.lower, silent=True)[1])
note("from the manager", fresh()[1].resume([{"role": "user", "name": "chat_manager", "content": "Hi."}])[0].name)
attempt("a stranger", lambda: fresh()[1].resume([{"role": "user", "name": "zed", "content": "Hi."}]))
attempt("nothing", lambda: fresh()[1].resume([]))
attempt("not JSON", lambda: fresh()[1].resume("{"))
