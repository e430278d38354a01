"""Capabilities and message transforms."""

from autogen.agentchat.contrib.capabilities import transform_messages, transforms
from autogen.agentchat.contrib.capabilities.agent_capability import AgentCapability
from cast import bot, parrot
from probe import attempt, note


class Polite(AgentCapability):
    def add_to_agent(self, agent):
        agent.update_system_message(agent.system_message + " #polite")


helper = bot("helper", "#r1", "#r2", "#r3")
Polite().add_to_agent(helper)
transform_messages.TransformMessages(transforms=[transforms.MessageHistoryLimiter(max_messages=3)]).add_to_agent(helper)
note("limited", len(parrot("user", "#more").initiate_chat(helper, message="#ask", max_turns=3).chat_history))
messages = [{"role": "user", "name": f"n{n}", "content": str(n)} for n in range(5)]
for size in (1, 3, 9):
    note(
        f"keep the first of {size}",
        transforms.MessageHistoryLimiter(size, keep_first_message=True).apply_transform(messages),
    )
with_tool = [*messages[:2], {"role": "tool", "content": "result"}, messages[3]]
note("no orphan result", transforms.MessageHistoryLimiter(2).apply_transform(with_tool))
note("named", transforms.TextMessageContentName().apply_transform([*messages[:1], {"name": "x", "content": "x:\nhi"}]))
note("named at the end", transforms.TextMessageContentName("end", " ({name})").apply_transform(messages[:1]))
attempt("no room", lambda: transforms.MessageHistoryLimiter(0))
attempt("the base class", lambda: AgentCapability().add_to_agent(helper))
