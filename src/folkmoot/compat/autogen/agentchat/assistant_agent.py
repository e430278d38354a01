from collections.abc import Callable
from typing import Any

from folkmoot.compat.autogen.agentchat.agent import Message
from folkmoot.compat.autogen.agentchat.conversable_agent import ConversableAgent


class AssistantAgent(ConversableAgent):
    """An agent with a model, which never asks a person and runs no code of its own."""

    DEFAULT_SYSTEM_MESSAGE = """\
You are an assistant who works on a task until it is finished. Answer directly when you can.

When the task needs facts that you lack, or something done on a computer, write a program. Whoever you are talking to \
will run it exactly as written and send you its output, and can do nothing else for you. So:
- Give one complete script per message, in a fenced block marked python or sh, with no blanks to fill in.
- Print whatever you need to see.
- To keep the script as a file, make its first line `# filename: NAME`.
- If it fails, read the error and send the whole script again, corrected, or try another way.

Check your result. Once nothing is left to do, reply with the word TERMINATE."""
    DEFAULT_DESCRIPTION = "A general assistant that reasons about tasks and writes Python or shell code for them."

    def __init__(
        self,
        name: str,
        system_message: str | None = DEFAULT_SYSTEM_MESSAGE,
        llm_config: Any = None,
        is_termination_msg: Callable[[Message], Any] | None = None,
        max_consecutive_auto_reply: int | None = None,
        human_input_mode: str = "NEVER",
        description: str | None = None,
        **kwargs: Any,
    ) -> None:
        if description is None and system_message == self.DEFAULT_SYSTEM_MESSAGE:
            description = self.DEFAULT_DESCRIPTION
        settings = {"llm_config": llm_config, "description": description, **kwargs}
        super().__init__(
            name, system_message, is_termination_msg, max_consecutive_auto_reply, human_input_mode, **settings
        )
