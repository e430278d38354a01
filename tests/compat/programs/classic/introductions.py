"""Introductions reach every member, outside the rounds."""

from autogen import AssistantAgent, ConversableAgent
from cast import bot, meeting, proxy
from probe import note

members = [bot("a", "A."), bot("b", "B.", description="Keeps #bees"), bot("c", "C.")]
chat, manager, result = meeting(
    "chat", members, max_round=3, speaker_selection_method="round_robin", send_introductions=True
)
for member in members:
    note(
        member.name,
        [[m.get("name"), m["role"], "b: Keeps #bees" in m["content"]] for m in member.chat_messages[manager]],
    )
note("descriptions", [ConversableAgent("x", "Be brief.").description, AssistantAgent("y", "Be kind.").description])
stock = AssistantAgent("z")
note(
    "stock descriptions", [stock.description == stock.system_message, bool(proxy().description), proxy().system_message]
)
