"""Stock agents for the classic programs."""

from autogen import ConversableAgent, GroupChat, GroupChatManager, UserProxyAgent
from probe import llm, note, said


def bot(name, *replies, **settings):
    """An agent whose model gives these replies."""
    settings = {"system_message": f"You are #{name}.", "human_input_mode": "NEVER", **settings}
    return ConversableAgent(name, llm_config=llm(name, *replies), **settings)


def parrot(name, reply=None, **settings):
    """An agent with no model, which always says the same."""
    settings = {"system_message": f"You are #{name}.", "human_input_mode": "NEVER", **settings}
    return ConversableAgent(name, llm_config=False, default_auto_reply=reply or f"{name} here", **settings)


def proxy(name="proxy", **settings):
    return UserProxyAgent(name, **{"human_input_mode": "NEVER", "code_execution_config": False, **settings})


def meeting(label, agents, *, picks=(), manager=None, message="Begin.", **settings):
    """Have the first agent open a group chat, and note what was said. With `picks`, the manager has a model."""
    chat = GroupChat(agents, messages=[], **settings)
    host = GroupChatManager(chat, llm_config=llm("selector", *picks) if picks else False, **(manager or {}))
    result = agents[0].initiate_chat(host, message=message)
    note(label, said(chat.messages))
    return chat, host, result
