"""Classic AutoGen, as of versions 0.2.40 and 0.14.1. Where they differ, 0.2.40 is followed."""

from folkmoot.compat.aliases import missing_names
from folkmoot.compat.autogen.agentchat import (
    Agent,
    AssistantAgent,
    ChatResult,
    ConversableAgent,
    GroupChat,
    GroupChatManager,
    UserProxyAgent,
    gather_usage_summary,
    initiate_chats,
    register_function,
)
from folkmoot.compat.autogen.cache import Cache
from folkmoot.compat.autogen.exception_utils import (
    AgentNameConflict,
    AgentNameConflictError,
    InvalidCarryOverType,
    InvalidCarryOverTypeError,
    NoEligibleSpeaker,
    NoEligibleSpeakerError,
    SenderRequired,
    SenderRequiredError,
    UndefinedNextAgent,
    UndefinedNextAgentError,
)
from folkmoot.compat.autogen.llm_config import LLMConfig
from folkmoot.compat.autogen.oai import OpenAIWrapper, config_list_from_json, filter_config

__version__ = "0.2.40"
__getattr__ = missing_names(__name__)
__all__ = [
    "Agent",
    "AgentNameConflict",
    "AgentNameConflictError",
    "AssistantAgent",
    "Cache",
    "ChatResult",
    "ConversableAgent",
    "GroupChat",
    "GroupChatManager",
    "InvalidCarryOverType",
    "InvalidCarryOverTypeError",
    "LLMConfig",
    "NoEligibleSpeaker",
    "NoEligibleSpeakerError",
    "OpenAIWrapper",
    "SenderRequired",
    "SenderRequiredError",
    "UndefinedNextAgent",
    "UndefinedNextAgentError",
    "UserProxyAgent",
    "config_list_from_json",
    "filter_config",
    "gather_usage_summary",
    "initiate_chats",
    "register_function",
]
