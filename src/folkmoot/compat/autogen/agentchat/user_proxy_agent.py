from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from folkmoot.compat.autogen.agentchat._messaging import Reply
from folkmoot.compat.autogen.agentchat.agent import Message
from folkmoot.compat.autogen.agentchat.conversable_agent import ConversableAgent


class UserProxyAgent(ConversableAgent):
    """An agent that stands for a person: it asks them, and runs code and tools for them."""

    DEFAULT_USER_PROXY_AGENT_DESCRIPTIONS: ClassVar[dict[str, str]] = {
        "ALWAYS": "The person who set the task. They can answer questions, and run Python or shell code.",
        "TERMINATE": "A user who runs the Python or shell code they are given, and reports its output.",
        "NEVER": "A program that only runs the Python or shell code it is given, and reports its output.",
    }

    def __init__(
        self,
        name: str,
        is_termination_msg: Callable[[Message], Any] | None = None,
        max_consecutive_auto_reply: int | None = None,
        human_input_mode: str = "ALWAYS",
        function_map: Mapping[str, Callable[..., Any]] | None = None,
        code_execution_config: Any = None,
        default_auto_reply: Reply = "",
        llm_config: Any = False,
        system_message: Any = "",
        description: str | None = None,
        **kwargs: Any,
    ) -> None:
        if description is None:
            description = self.DEFAULT_USER_PROXY_AGENT_DESCRIPTIONS.get(str(human_input_mode).upper())
        super().__init__(
            name,
            system_message,
            is_termination_msg,
            max_consecutive_auto_reply,
            human_input_mode,
            function_map,
            code_execution_config,
            llm_config,
            default_auto_reply,
            description,
            **kwargs,
        )
