"""Looking members up, nested groups, and a manager's own reply function."""

from autogen import Agent, GroupChat, GroupChatManager
from autogen.agentchat.assistant_agent import AssistantAgent
from autogen.agentchat.conversable_agent import ConversableAgent
from autogen.agentchat.user_proxy_agent import UserProxyAgent
from cast import meeting, parrot
from probe import attempt, note, said

a, b, c, d = map(parrot, "abcd")
turns = {"max_round": 3, "speaker_selection_method": "round_robin"}
inner = GroupChatManager(GroupChat([c, d], [], **turns), name="inner", llm_config=False)
chat = GroupChat([a, b, inner], [])
note("names", [chat.agent_names, [agent.name for agent in chat.nested_agents()], inner.groupchat.agent_names])
note("by name", [chat.agent_by_name("c"), chat.agent_by_name("c", recursive=True).name])
note(
    "next",
    [
        chat.next_agent(a).name,
        chat.next_agent(inner).name,
        chat.next_agent(a, [a, inner]).name,
        chat.next_agent(c).name,
    ],
)
attempt("next among strangers", lambda: chat.next_agent(a, [d]))
attempt("a conflict", lambda: GroupChat([a, parrot("a")], []).agent_by_name("a", raise_on_name_conflict=True))
note(
    "types",
    [isinstance(a, Agent), issubclass(AssistantAgent, ConversableAgent), issubclass(UserProxyAgent, ConversableAgent)],
)
meeting("a group within a group", [a, inner, b], **turns)
note("inside", said(inner.groupchat.messages))
chat = GroupChat([a, b], [], **turns)
host = ConversableAgent("host", llm_config=False)
host.register_reply(Agent, GroupChatManager.run_chat, config=chat, reset_config=GroupChat.reset)
a.initiate_chat(host, message="Go.")
note("run_chat as a reply function", said(chat.messages))
chat.reset()
note("reset", chat.messages)
