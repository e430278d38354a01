from folkmoot.compat.autogen.agentchat.conversable_agent import ConversableAgent


class AgentCapability:
    """Something that can be added to an agent, usually by registering hooks."""

    def add_to_agent(self, agent: ConversableAgent) -> None:
        raise NotImplementedError
