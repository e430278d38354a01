"""Each agent's view of a chat, and sending by hand."""

from autogen import ConversableAgent
from cast import meeting, parrot
from probe import attempt, note, said

a, b, c = map(parrot, "abc")
note("nothing yet", a.last_message())
note("two agents", [a.initiate_chat(b, message="Hi.", max_turns=2).chat_history, b.chat_messages[a]])
note("last", [a.last_message(), b.last_message(a)])
attempt("an unknown peer", lambda: a.last_message(c))
a.send({"content": "By hand.", "role": "user", "name": "alias", "extra": 1}, c)
note("no reply unless asked", [a.chat_messages[c], c.chat_messages[a]])
attempt("which peer", a.last_message)
attempt("an empty message", lambda: a.send({"role": "user"}, c))
attempt("an empty message received", lambda: a.receive({"role": "user"}, c))
attempt("content of None", lambda: a.send({"content": None}, c))
copy = ConversableAgent("copy", chat_messages=a.chat_messages)
note("handed over", said(copy.chat_messages[b]))
a.clear_history(b, nr_messages_to_preserve=1)
note("trimmed", said(a.chat_messages[b]))
a.update_system_message("New.")
a.reset()
note("reset", [len(a.chat_messages), a.system_message])
chat, manager, _ = meeting("group", [a, b, c], max_round=3, speaker_selection_method="round_robin")
note("views", [chat.messages, *(m.chat_messages[manager] for m in (a, b, c)), manager.chat_messages[b]])
note("last speaker", manager.last_speaker.name)
b.initiate_chat(manager, message="Again.", clear_history=False)
note("continued", said(chat.messages))
c.initiate_chat(manager, message="Afresh.")
note("afresh", [said(chat.messages), said(a.chat_messages[manager])])
manager.reset()
note("manager reset", chat.messages)
