"""The three hooks."""

from cast import bot, parrot
from probe import attempt, note, said

user, helper = parrot("user", "#next"), bot("helper", "#reply")


def sign(sender, message, recipient, silent):
    return f"{message} #{sender.name}_to_{recipient.name}"


helper.register_hook("process_message_before_send", sign)
helper.register_hook("process_last_received_message", lambda text: f"{text} #seen")
helper.register_hook("process_all_messages_before_reply", lambda all: [{"role": "user", "content": "#first"}, *all])
note("sender's view", said(user.initiate_chat(helper, message="#ask", max_turns=2).chat_history))
note("hooked view", said(helper.chat_messages[user]))
messages = [{"role": "user", "content": "Mine."}]
note("direct", [helper.process_last_received_message(messages), messages])
note("left alone", helper.process_last_received_message([{"role": "user", "content": "exit"}]))
attempt("an unknown hook", lambda: helper.register_hook("process_everything", sign))
attempt("the same hook twice", lambda: helper.register_hook("process_message_before_send", sign))
