"""`GroupChatManager`: the agent that runs a group chat as its reply to the opening message."""

from __future__ import annotations

import copy
import json
import sys
from collections.abc import Callable
from typing import Any

from folkmoot.compat.autogen._modes import Mode, twins
from folkmoot.compat.autogen._transcript import GREEN, show
from folkmoot.compat.autogen.agentchat._group import GroupChat
from folkmoot.compat.autogen.agentchat._messaging import Reply, Verdict, latest
from folkmoot.compat.autogen.agentchat._tools import sharing_cache
from folkmoot.compat.autogen.agentchat.agent import Agent, Message
from folkmoot.compat.autogen.agentchat.conversable_agent import ConversableAgent
from folkmoot.compat.autogen.exception_utils import NoEligibleSpeaker

__all__ = ["GroupChat", "GroupChatManager"]


class GroupChatManager(ConversableAgent):
    def __init__(
        self,
        groupchat: GroupChat,
        name: str = "chat_manager",
        max_consecutive_auto_reply: int | None = sys.maxsize,
        human_input_mode: str = "NEVER",
        system_message: Any = "Runs a group chat.",
        silent: bool = False,
        **kwargs: Any,
    ) -> None:
        config = kwargs.get("llm_config")
        if isinstance(config, dict) and (config.get("functions") or config.get("tools")):
            raise ValueError("A GroupChatManager calls no tools. Take them out of its llm_config.")
        super().__init__(
            name,
            system_message,
            max_consecutive_auto_reply=max_consecutive_auto_reply,
            human_input_mode=human_input_mode,
            **kwargs,
        )
        self._groupchat = groupchat
        self._silent = silent
        self._last_speaker: Agent | None = None
        self._register_twins(Agent, GroupChatManager, "run_chat", config=groupchat, reset_config=GroupChat.reset)

    @property
    def groupchat(self) -> GroupChat:
        return self._groupchat

    @property
    def last_speaker(self) -> Agent | None:
        return self._last_speaker

    def chat_messages_for_summary(self, agent: Agent) -> list[Message]:
        return self._groupchat.messages

    def _add_to_transcript(self, message: Message) -> None:
        """Its introductions and what it passes on are no turns of the chat."""

    def _prepare_chat(
        self,
        recipient: ConversableAgent,
        clear_history: bool,
        prepare_recipient: bool = True,
        reply_at_receive: bool = True,
    ) -> None:
        super()._prepare_chat(recipient, clear_history, prepare_recipient, reply_at_receive)
        if clear_history:
            self._groupchat.reset()
        for agent in self._groupchat.agents:
            if isinstance(agent, ConversableAgent) and (prepare_recipient or agent is not recipient):
                agent._prepare_chat(self, clear_history, False, reply_at_receive)

    def _refuse_async_replies(self) -> None:
        super()._refuse_async_replies()
        for agent in self._groupchat.agents:
            if isinstance(agent, ConversableAgent):
                agent._refuse_async_replies()

    async def _run_chat(
        self, mode: Mode, messages: list[Message] | None = None, sender: Agent | None = None, config: Any = None
    ) -> Verdict:
        """Any agent can register this as a reply function, with a `GroupChat` as its config."""
        chat: GroupChat = config or self._groupchat
        silent = getattr(self, "_silent", False)
        message = self._messages_or_history(messages, sender)[-1]
        speaker: Any = sender
        if chat.send_introductions:
            await _tell(mode, self, chat.agents, chat.introductions_msg())
        with sharing_cache([] if self.client_cache is None else chat.agents, self.client_cache):
            for rounds_left in reversed(range(chat.max_round)):
                self._last_speaker = speaker
                chat.append(message, speaker)
                await _tell(mode, self, [agent for agent in chat.agents if agent is not speaker], message)
                if self._is_termination_msg(message) or not rounds_left:
                    break
                speaker, reply = await _next_turn(mode, self, chat, speaker, silent)
                if reply is None:
                    break
                typed = reply.get("content") if isinstance(reply, dict) and chat.enable_clear_history else None
                if isinstance(reply, dict) and isinstance(typed, str) and "CLEAR HISTORY" in typed.upper():
                    reply["content"] = self.clear_agents_history(reply, chat)
                await mode.call(speaker, "send", reply, self, request_reply=False, silent=silent)
                message = self.chat_messages[speaker][-1]
        return True, None

    run_chat, a_run_chat = twins(_run_chat)

    def clear_agents_history(self, reply: Message, groupchat: GroupChat) -> str:
        """Obey "clear history [NAME] [COUNT TO KEEP]" in a person's reply, and return the rest of the reply."""
        words = reply["content"].split()
        upper = [word.upper().rstrip(".") for word in words]
        at = next((n for n in range(len(words)) if upper[n : n + 2] == ["CLEAR", "HISTORY"]), None)
        if at is None:
            return str(reply["content"])
        keep, only, rest = (1 if "tool_responses" in reply else None), None, []
        for word in words[at + 2 : at + 4]:
            if word.rstrip(".").isdecimal():
                keep = int(word.rstrip("."))
            elif agent := groupchat.agent_by_name(word.rstrip(".")):
                only = agent
            else:
                rest.append(word)
        if only is None:
            groupchat.messages[:] = latest(groupchat.messages, keep) if keep else []
        for agent in [only] if only else groupchat.agents:
            if isinstance(agent, ConversableAgent):
                agent.clear_history(nr_messages_to_preserve=keep)
        show(f"Cleared the history of {only.name if only else 'every member'}.")
        return " ".join(words[:at] + rest + words[at + 4 :])

    async def _resume(
        self,
        mode: Mode,
        messages: list[Message] | str,
        remove_termination_string: str | Callable[[str], str] | None = None,
        silent: bool | None = False,
    ) -> tuple[Agent, Message]:
        """Start afresh from all but the last message. Returns its speaker and it, for `initiate_chat`."""
        messages = self.messages_from_string(messages) if isinstance(messages, str) else copy.deepcopy(messages)
        if not messages:
            raise Exception("There are no messages to resume from. Start the chat with initiate_chat.")
        speakers = [self._author(message) for message in messages]
        *earlier, last = messages
        if (remove := remove_termination_string) and isinstance(text := last.get("content"), str):
            last["content"] = remove(text) if callable(remove) else text.replace(remove, "")
        self._groupchat.reset()
        for agent in (self, *self._groupchat.agents):
            if isinstance(agent, ConversableAgent):
                agent.clear_history()
        for message, speaker in zip(earlier, speakers, strict=False):
            await _tell(mode, self, self._groupchat.agents, message)
            self._groupchat.append(message, speaker)
        if not silent:
            show(f"Resuming after {len(messages)} messages, the last of them from {speakers[-1].name}.")
        return speakers[-1], last

    resume, a_resume = twins(_resume)

    def _author(self, message: Message) -> Agent:
        name = message.get("name")
        if member := self._groupchat.agent_by_name(name or ""):
            return member
        if name in (None, self.name, self._groupchat.admin_name) or message.get("role") == "function":
            return self
        raise Exception(f'A message is from "{name}", who is not in this group chat.')

    def messages_to_string(self, messages: list[Message]) -> str:
        return json.dumps(messages)

    def messages_from_string(self, message_string: str) -> list[Message]:
        try:
            messages: list[Message] = json.loads(message_string)
        except ValueError as error:
            raise Exception(f"These messages are not JSON: {error}") from None
        return messages


async def _tell(mode: Mode, manager: Agent, agents: list[Agent], message: str | Message) -> None:
    for agent in agents:
        await mode.call(manager, "send", message, agent, request_reply=False, silent=True)


async def _next_turn(mode: Mode, manager: Agent, chat: GroupChat, speaker: Agent, silent: bool) -> tuple[Agent, Reply]:
    try:
        speaker = await mode.call(chat, "select_speaker", speaker, manager)
        if not silent:
            show(f"\nNext speaker: {speaker.name}\n", colour=GREEN)
        return speaker, await mode.call(speaker, "generate_reply", sender=manager)
    except NoEligibleSpeaker:
        return speaker, None
    except KeyboardInterrupt:  # Ctrl-C gives the admin the floor
        if not (admin := chat.agent_by_name(chat.admin_name)):
            raise
        return admin, await mode.call(admin, "generate_reply", sender=manager)
