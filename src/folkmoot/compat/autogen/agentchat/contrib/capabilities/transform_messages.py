import copy
from collections.abc import Sequence

from folkmoot.compat.autogen._transcript import YELLOW, show
from folkmoot.compat.autogen.agentchat.agent import Message
from folkmoot.compat.autogen.agentchat.contrib.capabilities.agent_capability import AgentCapability
from folkmoot.compat.autogen.agentchat.contrib.capabilities.transforms import MessageTransform
from folkmoot.compat.autogen.agentchat.conversable_agent import ConversableAgent


class TransformMessages(AgentCapability):
    """Rewrites what an agent's reply functions see. Its history stays as it was."""

    def __init__(self, *, transforms: Sequence[MessageTransform] = (), verbose: bool = True) -> None:
        self._transforms = transforms
        self._verbose = verbose

    def add_to_agent(self, agent: ConversableAgent) -> None:
        agent.register_hook("process_all_messages_before_reply", self._transform_messages)

    def _transform_messages(self, messages: list[Message]) -> list[Message]:
        system = messages[:1] if messages and messages[0].get("role") == "system" else []
        messages = copy.deepcopy(messages[len(system) :])
        for transform in self._transforms:
            before = copy.deepcopy(messages) if self._verbose else []
            messages = transform.apply_transform(messages)
            if self._verbose and (report := transform.get_logs(before, messages))[1]:
                show(report[0], colour=YELLOW)
        return system + messages
