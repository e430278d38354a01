"""The a_ twins: chats, tools, hooks and reply functions."""
# needs: 0.2.40

import asyncio

from autogen import Agent, GroupChat, GroupChatManager
from cast import bot, parrot, proxy
from probe import attempt, calls, llm, note, quietly, said, typing_in


async def fetch(page: int) -> str:
    await asyncio.sleep(0)
    return f"#page{page}"


async def sign(sender, message, recipient, silent):
    return f"{message} #signed"


async def louder(text):
    return f"{text} #louder"


async def echo(recipient, messages, sender, config):
    return True, f"echo {messages[-1]['content']}"


async def main():
    helper, user = bot("helper", calls(("fetch", {"page": 1}), ("fetch", {"page": 2})), "TERMINATE"), proxy()
    user.register_for_execution()(helper.register_for_llm(description="Fetch.")(fetch))
    note("tools", said((await user.a_initiate_chat(helper, message="#go")).chat_history))
    a, b, c = parrot("a"), bot("b", "#b"), parrot("c")
    b.register_hook("a_process_message_before_send", sign)
    b.register_hook("a_process_last_received_message", louder)
    c.register_reply(Agent, echo)
    chat = GroupChat([a, b, c], [], max_round=4)
    with quietly():  # this version alone leaves out "Next speaker" when async
        await a.a_initiate_chat(GroupChatManager(chat, llm_config=llm("selector", "b", "c", "a")), message="#topic")
    note("a group", said(chat.messages))
    note("a reply", await bot("d", "D.").a_generate_reply([{"role": "user", "content": "#one"}]))
    typing_in("Typed.", "exit")
    note("a person", said((await proxy(human_input_mode="ALWAYS").a_initiate_chat(a, message="Hi.")).chat_history))
    note("turns", said((await a.a_initiate_chat(c, message="Hi.", max_turns=2)).chat_history))
    return c


echoing = asyncio.run(main())
attempt("an async reply in a sync chat", lambda: parrot("e").initiate_chat(echoing, message="Hi."))
user = proxy(function_map={"fetch": fetch})
note(
    "an async tool in a sync chat", user.generate_reply([{"content": None, **calls(("fetch", {"page": 3}))}])["content"]
)
