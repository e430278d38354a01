from folkmoot.compat.aliases import missing_names
from folkmoot.compat.autogen.agentchat.agent import Agent
from folkmoot.compat.autogen.agentchat.assistant_agent import AssistantAgent
from folkmoot.compat.autogen.agentchat.chat import ChatResult, a_initiate_chats, gather_usage_summary, initiate_chats
from folkmoot.compat.autogen.agentchat.conversable_agent import ConversableAgent, register_function
from folkmoot.compat.autogen.agentchat.groupchat import GroupChat, GroupChatManager
from folkmoot.compat.autogen.agentchat.user_proxy_agent import UserProxyAgent

__getattr__ = missing_names(__name__)
__all__ = [
    "Agent",
    "AssistantAgent",
    "ChatResult",
    "ConversableAgent",
    "GroupChat",
    "GroupChatManager",
    "UserProxyAgent",
    "a_initiate_chats",
    "gather_usage_summary",
    "initiate_chats",
    "register_function",
]
