"""Chats that wait for each other, nested and resumed asynchronously."""
# needs: 0.2.40

import asyncio

from autogen import GroupChat, GroupChatManager
from cast import parrot
from probe import note, quietly, said


async def main():
    boss, a, b, c = map(parrot, ["boss", "a", "b", "c"])
    quiet = {"max_turns": 1, "silent": True}
    queue = [
        {"chat_id": 1, "recipient": a, "message": "One.", **quiet},
        {"chat_id": 3, "recipient": c, "message": "Three.", "prerequisites": [1, 2], **quiet},
        {"chat_id": 2, "recipient": b, "message": "Two.", "prerequisites": [1], **quiet},
    ]
    results = await boss.a_initiate_chats(queue)
    note(
        "queue", {n: [results[n].chat_id, sorted(results[n].chat_history[0]["content"].split("\n"))] for n in (1, 2, 3)}
    )
    front = parrot("front")
    front.register_nested_chats([{"chat_id": 1, "recipient": a, **quiet}], trigger=boss, use_async=True)
    note("nested", said((await boss.a_initiate_chat(front, message="Ask.", max_turns=1)).chat_history))
    manager = GroupChatManager(
        GroupChat([a, b], [], max_round=2, speaker_selection_method="round_robin"), llm_config=False
    )
    agent, last = await manager.a_resume([{"role": "user", "name": n, "content": f"From {n}."} for n in "ab"])
    with quietly():
        await agent.a_initiate_chat(manager, message=last, clear_history=False)
    note("resumed", said(manager.groupchat.messages))


asyncio.run(main())
