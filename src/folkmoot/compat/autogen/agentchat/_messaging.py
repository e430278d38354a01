"""An agent's histories, hooks and reply functions, and the exchange of messages that drives a two-agent chat.

Programs reach into the attributes here that start with an underscore, so those keep AutoGen's names. Our own
private names are long, to stay clear of a subclass's.
"""

from __future__ import annotations

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

from folkmoot.compat import program
from folkmoot.compat.aliases import warn
from folkmoot.compat.autogen._modes import ASYNC, BLOCKING, Mode, twins
from folkmoot.compat.autogen._transcript import show_message
from folkmoot.compat.autogen.agentchat.agent import Agent, Message
from folkmoot.compat.autogen.code_utils import content_of, content_str
from folkmoot.compat.autogen.exception_utils import SenderRequired
from folkmoot.errors import suggest

Reply = str | Message | None
Verdict = tuple[bool, Reply]  # whether the reply is final, and the reply
ReplyFunction = Callable[..., Any]

_FIELDS = ("content", "function_call", "tool_calls", "tool_responses", "tool_call_id", "name", "context")
_HOOKS = ("process_message_before_send", "process_last_received_message", "process_all_messages_before_reply")


def as_message(message: str | Message) -> Message:
    return {"content": message} if isinstance(message, str) else message


class Messaging(Agent):
    _default_auto_reply: Reply = ""
    _message_to_dict = staticmethod(as_message)

    def __init__(self, name: str, chat_messages: dict[Agent, list[Message]] | None, silent: bool | None) -> None:
        self._name = name
        self.silent = silent
        self._oai_messages: dict[Any, list[Message]] = (
            chat_messages if isinstance(chat_messages, defaultdict) else defaultdict(list, chat_messages or {})
        )
        self._reply_func_list: list[dict[str, Any]] = []
        self.reply_at_receive: dict[Agent | None, bool] = defaultdict(bool)
        self.hook_lists: dict[str, list[Callable[..., Any]]] = {p + hook: [] for hook in _HOOKS for p in ("", "a_")}

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def chat_messages(self) -> dict[Agent, list[Message]]:
        return self._oai_messages

    def last_message(self, agent: Agent | None = None) -> Message | None:
        if agent is None:
            if len(self._oai_messages) > 1:
                raise ValueError(f"{self.name} has talked with several agents. Say whose last message is wanted.")
            return next((messages[-1] for messages in self._oai_messages.values()), None)
        if agent not in self._oai_messages:
            raise KeyError(f"{self.name} has not talked with {agent.name}.")
        return self._oai_messages[agent][-1]

    def clear_history(self, recipient: Agent | None = None, nr_messages_to_preserve: int | None = None) -> None:
        if recipient is not None:
            self._oai_messages[recipient].clear()
            if nr_messages_to_preserve:
                warn("nr_messages_to_preserve has no effect when a recipient is named.")
        elif nr_messages_to_preserve:
            for peer, messages in self._oai_messages.items():
                self._oai_messages[peer] = latest(messages, nr_messages_to_preserve)
        else:
            self._oai_messages.clear()

    def _messages_or_history(self, messages: list[Message] | None, sender: Agent | None) -> list[Message]:
        if messages is None:
            if sender is None:
                raise AssertionError("A reply needs either messages or a sender.")
            return self._oai_messages[sender]
        return messages

    def _append_oai_message(self, message: str | Message, role: str, conversation_id: Agent, is_sending: bool) -> bool:
        """Add a message to the history with that peer, unless it says nothing."""
        given = as_message(message)
        kept = {field: given[field] for field in _FIELDS if given.get(field) is not None}
        if "content" not in kept and "function_call" not in kept and "tool_calls" not in kept:
            return False
        kept.setdefault("content", None)
        kept["role"] = given["role"] if given.get("role") in ("function", "tool") else given.get("override_role", role)
        if kept.get("function_call") or kept.get("tool_calls"):
            kept["role"] = "assistant"
        elif "name" not in kept:
            kept["name"] = (self if is_sending else conversation_id).name
        self._oai_messages[conversation_id].append(kept)
        return True

    async def _send(
        self,
        mode: Mode,
        message: str | Message,
        recipient: Agent,
        request_reply: bool | None = None,
        silent: bool | None = False,
    ) -> None:
        message = await self._record_sending(mode, message, recipient, silent)
        await mode.call(recipient, "receive", message, self, request_reply, silent)

    send, a_send = twins(_send)

    async def _record_sending(
        self, mode: Mode, message: str | Message, recipient: Agent, silent: bool | None
    ) -> str | Message:
        """The sender's half of a delivery."""
        quiet = silent if self.silent is None else self.silent
        for hook in self._hooks_for(mode, "process_message_before_send"):
            message = await mode.settle(hook(sender=self, message=message, recipient=recipient, silent=quiet))
        if not self._append_oai_message(message, "assistant", recipient, is_sending=True):
            raise _says_nothing(self)
        self._add_to_transcript(as_message(message))
        return message

    def _add_to_transcript(self, message: Message) -> None:
        """What an agent only passes on is there already."""
        is_own = message.get("name", self.name) == self.name or message.get("role") == "function"
        if not is_own:
            return
        content = content_of(message) or ""
        lines = [content_str(content) if isinstance(content, list) else str(content)]
        calls = [call.get("function") for call in message.get("tool_calls") or ()] or [message.get("function_call")]
        lines += [f"Asks for {call.get('name')}({call.get('arguments', '')})" for call in calls if call]
        if text := "\n".join(filter(None, lines)):
            program.say(self.name, text)

    async def _receive(
        self,
        mode: Mode,
        message: str | Message,
        sender: Agent,
        request_reply: bool | None = None,
        silent: bool | None = False,
    ) -> None:
        # The two agents take turns in a loop, so a long chat needs no deep stack unless an override has to be called.
        listener = self
        while True:
            listener._process_received_message(message, sender, silent)
            if not (listener.reply_at_receive[sender] if request_reply is None else request_reply):
                return
            reply = await mode.call(listener, "generate_reply", messages=listener.chat_messages[sender], sender=sender)
            if reply is None:
                return
            if not isinstance(sender, Messaging) or (
                mode.is_overridden(listener, "send") or mode.is_overridden(sender, "receive")
            ):
                await mode.call(listener, "send", reply, sender, silent=silent)
                return
            message = await listener._record_sending(mode, reply, sender, silent)
            listener, sender, request_reply = sender, listener, None

    receive, a_receive = twins(_receive)

    def _process_received_message(self, message: str | Message, sender: Agent, silent: bool | None) -> None:
        if not self._append_oai_message(message, "user", sender, is_sending=False):
            raise _says_nothing(sender)
        own = getattr(sender, "silent", None)
        if not (silent if own is None else own):
            self._print_received_message(message, sender)

    def _print_received_message(self, message: str | Message, sender: Agent) -> None:
        show_message(as_message(message), sender.name, self.name)

    def register_reply(
        self,
        trigger: Any,
        reply_func: ReplyFunction,
        position: int = 0,
        config: Any = None,
        reset_config: Callable[[Any], object] | None = None,
        *,
        ignore_async_in_sync_chat: bool = False,
        remove_other_reply_funcs: bool = False,
    ) -> None:
        if not (trigger is None or isinstance(trigger, str | Agent | list) or callable(trigger)):
            raise ValueError(f"A trigger is a class, a name, an agent, a function, None or a list, not {trigger!r}.")
        if remove_other_reply_funcs:
            self._reply_func_list.clear()
        entry = {"trigger": trigger, "reply_func": reply_func, "config": copy.copy(config), "init_config": config}
        entry |= {"reset_config": reset_config, "ignore_async_in_sync_chat": ignore_async_in_sync_chat}
        self._reply_func_list.insert(position, entry)

    def _register_twins(self, trigger: Any, owner: type, method: str, **options: Any) -> None:
        """Each twin takes a place in the list, since programs count on that when they give a `position`."""
        self.register_reply(trigger, getattr(owner, method), **options)
        self.register_reply(trigger, getattr(owner, f"a_{method}"), ignore_async_in_sync_chat=True, **options)

    def replace_reply_func(self, old_reply_func: ReplyFunction, new_reply_func: ReplyFunction) -> None:
        for entry in self._reply_func_list:
            if entry["reply_func"] == old_reply_func:
                entry["reply_func"] = new_reply_func

    def _refuse_async_replies(self) -> None:
        for entry in self._reply_func_list:
            if inspect.iscoroutinefunction(entry["reply_func"]) and not entry["ignore_async_in_sync_chat"]:
                raise RuntimeError(
                    f"{self.name} has the async reply function {entry['reply_func'].__name__}. Use a_initiate_chat, or "
                    "register it with ignore_async_in_sync_chat=True."
                )

    async def _generate_reply(
        self,
        mode: Mode,
        /,
        messages: list[Message] | None = None,
        sender: Agent | None = None,
        exclude: Collection[ReplyFunction] | None = None,
        **unused: object,
    ) -> Reply:
        if unused:
            warn(f"generate_reply has no use for {', '.join(unused)}.")
        exclude = exclude or ()
        messages = self._messages_or_history(messages, sender)
        messages = await mode.call(self, "process_last_received_message", messages)
        messages = await mode.call(self, "process_all_messages_before_reply", messages)
        passed = list(exclude)
        for entry in self._reply_func_list:
            function = entry["reply_func"]
            if function in exclude or (mode is BLOCKING and inspect.iscoroutinefunction(function)):
                continue
            if getattr(function, "async_twin", None) in passed or not _is_triggered(entry["trigger"], sender):
                continue
            final, reply = await mode.settle(function(self, messages=messages, sender=sender, config=entry["config"]))
            if final:
                return reply  # type: ignore[no-any-return]
            passed.append(function)
        return self._default_auto_reply

    generate_reply, a_generate_reply = twins(_generate_reply)

    def register_hook(self, hookable_method: str, hook: Callable[..., Any]) -> None:
        if hookable_method not in self.hook_lists:
            raise AssertionError(f'"{hookable_method}" is not a hook. {suggest(hookable_method, self.hook_lists)}')
        if hook in self.hook_lists[hookable_method]:
            raise AssertionError(f"{hook} is already registered as {hookable_method}.")
        self.hook_lists[hookable_method].append(hook)

    def _hooks_for(self, mode: Mode, name: str) -> list[Callable[..., Any]]:
        return self.hook_lists[name] + (self.hook_lists[f"a_{name}"] if mode is ASYNC else [])

    async def _process_all_messages_before_reply(self, mode: Mode, messages: list[Message]) -> list[Message]:
        for hook in self._hooks_for(mode, "process_all_messages_before_reply"):
            messages = await mode.settle(hook(messages))
        return messages

    process_all_messages_before_reply, a_process_all_messages_before_reply = twins(_process_all_messages_before_reply)

    async def _process_last_received_message(self, mode: Mode, messages: list[Message]) -> list[Message]:
        """Edit the last message's text in place, so the change stays in the history."""
        last = messages[-1] if messages else {}
        is_text = isinstance(last.get("content"), str | list) and last["content"] != "exit"
        if is_text and "function_call" not in last and "context" not in last:
            for hook in self._hooks_for(mode, "process_last_received_message"):
                last["content"] = await mode.settle(hook(last["content"]))
        return messages

    process_last_received_message, a_process_last_received_message = twins(_process_last_received_message)


def latest(messages: list[Message], count: int) -> list[Message]:
    """The last `count` messages, and one more if the first of them would be a result without its call."""
    kept = messages[-count:]
    return messages[-count - 1 :] if kept and "tool_responses" in kept[0] else kept


def _says_nothing(author: Agent) -> ValueError:
    return ValueError(f"A message from {author.name} has no content, function_call or tool_calls.")


def _is_triggered(trigger: Any, sender: Agent | None) -> bool:
    if trigger is None or isinstance(trigger, Agent):
        return sender is trigger
    if isinstance(trigger, type):
        return sender is not None if trigger is Agent else isinstance(sender, trigger)
    if isinstance(trigger, str):
        if sender is None:
            raise SenderRequired(f'A reply function is triggered by "{trigger}", so generate_reply needs a sender.')
        return sender.name == trigger
    if isinstance(trigger, list):
        return any(_is_triggered(one, sender) for one in trigger)
    return bool(trigger(sender))
