"""An async chat counts replies, runs plain hooks and prints as a sync one does. Version 0.2.40 does none of these."""
# needs: 0.14.1

import asyncio

from autogen import GroupChat, GroupChatManager
from cast import parrot
from probe import note, said


async def main():
    a, b, c = parrot("a"), parrot("b", max_consecutive_auto_reply=2), parrot("c")
    b.register_hook("process_message_before_send", lambda sender, message, recipient, silent: f"{message}!")
    note("two agents", said((await a.a_initiate_chat(b, message="Go.")).chat_history))
    chat = GroupChat([a, b, c], [], max_round=4, speaker_selection_method="round_robin")
    await a.a_initiate_chat(GroupChatManager(chat, llm_config=False), message="Go.")
    note("a group", said(chat.messages))


asyncio.run(main())
