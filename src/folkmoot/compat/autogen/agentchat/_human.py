"""When an agent stops, and when it asks a person."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from folkmoot.compat import program
from folkmoot.compat.autogen._modes import BLOCKING, Mode, twins
from folkmoot.compat.autogen._transcript import show_event
from folkmoot.compat.autogen.agentchat._messaging import Messaging, Verdict
from folkmoot.compat.autogen.agentchat.agent import Agent, Message
from folkmoot.compat.autogen.code_utils import content_str

_MODES = ("ALWAYS", "TERMINATE", "NEVER")


class HumanInput(Messaging):
    MAX_CONSECUTIVE_AUTO_REPLY = 100

    def _set_up_stopping(self, mode: str, test: Callable[[Message], Any] | None, limit: int | None) -> None:
        if not isinstance(mode, str) or mode.upper() not in _MODES:
            raise ValueError(f'human_input_mode is "ALWAYS", "TERMINATE" or "NEVER", not {mode!r}.')
        self.human_input_mode = mode.upper()
        self._is_termination_msg = test or _says_terminate
        self._max_consecutive_auto_reply = self.MAX_CONSECUTIVE_AUTO_REPLY if limit is None else limit
        self._max_consecutive_auto_reply_dict: dict[Agent | None, int] = {}
        self._consecutive_auto_reply_counter: dict[Agent | None, int] = defaultdict(int)
        self._human_input: list[str] = []

    def max_consecutive_auto_reply(self, sender: Agent | None = None) -> int:
        return self._max_consecutive_auto_reply_dict.get(sender, self._max_consecutive_auto_reply)

    def update_max_consecutive_auto_reply(self, value: int, sender: Agent | None = None) -> None:
        if sender is None:
            self._max_consecutive_auto_reply = value
            self._max_consecutive_auto_reply_dict.clear()
        else:
            self._max_consecutive_auto_reply_dict[sender] = value

    def reset_consecutive_auto_reply_counter(self, sender: Agent | None = None) -> None:
        if sender is None:
            self._consecutive_auto_reply_counter.clear()
        else:
            self._consecutive_auto_reply_counter[sender] = 0

    def stop_reply_at_receive(self, sender: Agent | None = None) -> None:
        if sender is None:
            self.reply_at_receive.clear()
        else:
            self.reply_at_receive[sender] = False

    async def _get_human_input(self, mode: Mode, prompt: str) -> str:
        answer = await ask_person(mode, prompt)
        self._human_input.append(answer)
        return answer

    get_human_input, a_get_human_input = twins(_get_human_input)

    async def _ask_for_input(self, mode: Mode, prompt: str) -> str:
        """An override, such as one that reads from a web page, is journaled like the keyboard."""

        def ask() -> Awaitable[str]:
            if blocking_is_overridden and not own_is_overridden:
                return mode.offload(self.get_human_input, prompt)
            return mode.call(self, "get_human_input", prompt)

        own_is_overridden, blocking_is_overridden = (m.is_overridden(self, "get_human_input") for m in (mode, BLOCKING))
        if own_is_overridden or blocking_is_overridden:
            return await program.remember("human_input", prompt, ask, mode.wait)
        return await ask()

    async def _check_termination_and_human_reply(
        self, mode: Mode, messages: list[Message] | None = None, sender: Agent | None = None, config: Any = None
    ) -> Verdict:
        message = (self._messages_or_history(messages, sender) or [{}])[-1]
        limit = self.max_consecutive_auto_reply(sender)
        at_limit = self._consecutive_auto_reply_counter[sender] >= limit
        answer = ""
        if self.human_input_mode == "NEVER":
            answer = "exit" if at_limit or self._is_termination_msg(message) else ""
        elif (ended := self._is_termination_msg(message)) or at_limit or self.human_input_mode == "ALWAYS":
            to = f" to {sender.name}" if sender else ""
            empty = "end the chat" if ended else "let the agent reply"
            answer = await self._ask_for_input(
                mode, f"Reply{to} as {self.name}. Press Enter to {empty}, or type 'exit': "
            )
            answer = answer or ("exit" if ended else "")
        if not answer and limit != 0:
            self._consecutive_auto_reply_counter[sender] += 1
            if self.human_input_mode != "NEVER":
                show_event("REPLYING AUTOMATICALLY")
            return False, None
        self._consecutive_auto_reply_counter[sender] = 0
        return True, None if answer == "exit" else _typed_reply(answer, message)

    check_termination_and_human_reply, a_check_termination_and_human_reply = twins(_check_termination_and_human_reply)


async def ask_person(mode: Mode, prompt: str) -> str:
    try:
        return await program.remember("human_input", prompt, lambda: mode.offload(input, prompt), mode.wait)
    except EOFError as error:
        error.add_note(program.WANTS_A_PERSON)
        raise


def _says_terminate(message: Message) -> bool:
    return content_str(message.get("content")) == "TERMINATE"


def _typed_reply(text: str, to: Message) -> Message:
    """A person who answers a tool call has declined it, and the model is owed a result that says so."""
    declined = [{"role": "tool", "tool_call_id": call.get("id", "")} for call in to.get("tool_calls") or ()]
    if to.get("function_call"):
        declined.append({"role": "function", "name": to["function_call"].get("name", "")})
    responses = [{**response, "content": "USER INTERRUPTED"} for response in declined]
    return {"role": "user", "content": text, **({"tool_responses": responses} if responses else {})}
