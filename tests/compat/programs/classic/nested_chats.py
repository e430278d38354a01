"""An agent answers by holding other chats."""

from cast import bot, parrot
from probe import attempt, note, said

user, front, critic, editor = parrot("user", "#more"), parrot("front"), bot("critic", "#flaws"), bot("editor", "#final")


def brief(recipient, messages, sender, config):
    return f"Edit {messages[-1]['content']} for {sender.name}"


queue = [{"recipient": critic, "max_turns": 1}, {"recipient": editor, "message": brief, "max_turns": 1}]
front.register_nested_chats(queue, trigger=user)
note("nested", said(user.initiate_chat(front, message="#draft", max_turns=2).chat_history))
note("inside", said(front.chat_messages[editor]))
note("another sender", said(parrot("other").initiate_chat(front, message="Hi.", max_turns=1).chat_history))
note("termination comes first", said(user.initiate_chat(front, message="TERMINATE").chat_history))
skipping = parrot("skipping")
skipping.register_nested_chats([{"recipient": critic, "message": lambda *_: None}], trigger=user)
note("nothing to ask", said(user.initiate_chat(skipping, message="Hi.", max_turns=1).chat_history))
attempt("async needs ids", lambda: front.register_nested_chats(queue, trigger=user, use_async=True))
