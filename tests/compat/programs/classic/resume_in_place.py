"""Resuming on the manager that held the chat."""

from cast import bot, meeting, parrot
from probe import note, said

team, outsider = [parrot("a"), bot("b", "One.", "Two."), parrot("c")], parrot("outsider")
outsider.send("Psst.", team[1])
chat, manager, _ = meeting("at first", team, max_round=3, speaker_selection_method="round_robin")
speaker, last = manager.resume(chat.messages)
note("loaded", [said(chat.messages), [said(agent.chat_messages[manager]) for agent in team]])
note("what else a member had", [said(team[1].chat_messages[outsider]), team[1].get_total_usage() is None])
speaker.initiate_chat(manager, message=last, clear_history=False)
note("carried on", said(chat.messages))
