"""`ConversableAgent`: its parts put together, its model's replies, and starting and summarising chats."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from folkmoot.compat.aliases import refuse_arguments, unsupported, warn, warn_of_overrides
from folkmoot.compat.autogen._modes import ASYNC, BLOCKING, Mode, finish, is_replaced, replaceable, twins
from folkmoot.compat.autogen.agentchat import chat
from folkmoot.compat.autogen.agentchat._code import CodeRunning
from folkmoot.compat.autogen.agentchat._human import HumanInput
from folkmoot.compat.autogen.agentchat._messaging import Reply, Verdict
from folkmoot.compat.autogen.agentchat._tools import ToolUse, sharing_cache
from folkmoot.compat.autogen.agentchat.agent import Agent, Message
from folkmoot.compat.autogen.agentchat.chat import ChatInfo, ChatResult
from folkmoot.compat.autogen.cache import AbstractCache
from folkmoot.compat.autogen.code_utils import content_str
from folkmoot.compat.autogen.oai._request import check_role
from folkmoot.compat.autogen.oai.client import OpenAIWrapper, Summary, reply_from

_ABSENT = (
    *("run", "a_run", "run_iter", "a_run_iter", "sequential_run", "a_sequential_run", "register_model_client"),
    *("register_handoff", "register_handoffs", "handoffs", "context_variables", "tools", "remove_tool_for_llm"),
    *(f"register_{side}_guardrail{s}" for side in ("input", "output") for s in ("", "s")),
)
_NEVER_CALLED = (
    *("_generate_code_execution_reply_using_executor", "_match_trigger", "_message_to_dict", "_process_carryover"),
    *("_process_message_before_send", "_reflection_with_llm", "_summarize_chat", "_wrap_function"),
)


class ConversableAgent(HumanInput, ToolUse, CodeRunning):
    DEFAULT_SUMMARY_PROMPT = "State the outcome of the conversation above, and nothing else."
    DEFAULT_SUMMARY_METHOD = "last_msg"

    def __init__(
        self,
        name: str,
        system_message: Any = "You are an assistant. Help with what you are asked.",
        is_termination_msg: Callable[[Message], Any] | None = None,
        max_consecutive_auto_reply: int | None = None,
        human_input_mode: str = "TERMINATE",
        function_map: Mapping[str, Callable[..., Any]] | None = None,
        code_execution_config: Any = False,
        llm_config: Any = None,
        default_auto_reply: Reply = "",
        description: str | None = None,
        chat_messages: dict[Agent, list[Message]] | None = None,
        silent: bool | None = None,
        functions: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        **extra: object,
    ) -> None:
        refuse_arguments(type(self).__name__, extra)
        super().__init__(name, chat_messages, silent)
        self._oai_system_message = [{"content": system_message, "role": "system"}]
        self.description = system_message if description is None else description
        self._default_auto_reply = default_auto_reply
        self._function_map = {}
        self._finished_chats: Any = []
        self.register_function(function_map or {})
        self._set_up_stopping(human_input_mode, is_termination_msg, max_consecutive_auto_reply)
        self._set_up_model(llm_config)
        self._set_up_code(code_execution_config)
        for function in [functions] if callable(functions) else functions or ():
            self.register_for_llm()(function)
        for last_first in (
            "generate_oai_reply",
            *([] if code_execution_config is False else ["generate_code_execution_reply"]),
            "generate_tool_calls_reply",
            "generate_function_call_reply",
            "check_termination_and_human_reply",
        ):
            self._register_twins([Agent, None], ConversableAgent, last_first)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        warn_of_overrides(cls, _NEVER_CALLED, "register_reply, register_hook or a summary_method")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in _ABSENT:
                raise AttributeError(unsupported(f"ConversableAgent.{name}"))
            return object.__getattribute__(self, name)

    @property
    def system_message(self) -> Any:
        return self._oai_system_message[0]["content"]

    def update_system_message(self, system_message: str) -> None:
        self._oai_system_message[0]["content"] = system_message

    def reset(self) -> None:
        self.clear_history()
        self.reset_consecutive_auto_reply_counter()
        self.stop_reply_at_receive()
        if self.client:
            self.client.clear_usage_summary()
        for entry in self._reply_func_list:
            if entry["reset_config"]:
                entry["reset_config"](entry["config"])
            else:
                entry["config"] = copy.copy(entry["init_config"])

    async def _generate_oai_reply(
        self,
        mode: Mode,
        messages: list[Message] | None = None,
        sender: Agent | None = None,
        config: OpenAIWrapper | None = None,
    ) -> Verdict:
        if mode is ASYNC and is_replaced(self.generate_oai_reply):
            return await mode.offload(self.generate_oai_reply, messages, sender, config)
        if not (client := config or self.client):
            return False, None
        asked = self._oai_system_message + self._messages_or_history(messages, sender)
        if is_replaced(self._generate_oai_reply_from_client):
            reply = await mode.offload(self._generate_oai_reply_from_client, client, asked, self.client_cache)
        else:
            reply = await reply_from(mode, client, asked, self, self.client_cache, sender.name if sender else None)
        return reply is not None, reply

    generate_oai_reply, a_generate_oai_reply = twins(_generate_oai_reply)

    @replaceable
    def _generate_oai_reply_from_client(
        self, llm_client: OpenAIWrapper, messages: list[Message], cache: AbstractCache | None
    ) -> Reply:
        return finish(reply_from(BLOCKING, llm_client, messages, self, cache))

    def get_actual_usage(self) -> Summary | None:
        return self.client.actual_usage_summary if self.client else None

    def get_total_usage(self) -> Summary | None:
        return self.client.total_usage_summary if self.client else None

    def print_usage_summary(self, mode: str | Sequence[str] = ("actual", "total")) -> None:
        (self.client or OpenAIWrapper()).print_usage_summary(mode)

    async def _initiate_chat(
        self,
        mode: Mode,
        /,
        recipient: ConversableAgent,
        clear_history: bool = True,
        silent: bool | None = False,
        cache: AbstractCache | None = None,
        max_turns: int | None = None,
        summary_method: Any = DEFAULT_SUMMARY_METHOD,
        summary_args: Mapping[str, Any] | None = None,
        message: Any = None,
        **context: Any,
    ) -> ChatResult:
        self._check_chat(mode, recipient, summary_method, summary_args or {})
        if not callable(message) and (unused := context.keys() - set(chat.QUEUE_KEYS)):
            warn(f"initiate_chat has no use for {', '.join(sorted(unused))}: only a message function is given them.")
        with sharing_cache([self, recipient], cache):
            self._prepare_chat(recipient, clear_history, reply_at_receive=max_turns is None)
            for turn in range(1 if max_turns is None else max_turns):
                if turn:
                    reply = await mode.call(
                        self, "generate_reply", messages=self.chat_messages[recipient], sender=recipient
                    )
                elif callable(message):
                    reply = await mode.settle(message(self, recipient, context))
                else:
                    reply = await mode.call(self, "generate_init_message", message, **context)
                if reply is None:
                    break
                asking = {} if max_turns is None else {"request_reply": True}
                await mode.call(self, "send", reply, recipient, **asking, silent=silent)
            summary = await self._summary_of_chat(mode, recipient, summary_method, dict(summary_args or {}))
        cost = chat.gather_usage_summary([self, recipient])
        return ChatResult(None, self.chat_messages[recipient], summary, cost, self._human_input)

    initiate_chat, a_initiate_chat = twins(_initiate_chat)

    def _check_chat(self, mode: Mode, recipient: ConversableAgent, method: Any, options: Mapping[str, Any]) -> None:
        if not (method in (None, "last_msg", "reflection_with_llm") or callable(method)):
            raise AssertionError(f'summary_method is "last_msg", "reflection_with_llm" or a function, not {method!r}.')
        if method == "reflection_with_llm" and not (self.client or recipient.client):
            raise AssertionError(f'"reflection_with_llm" needs {self.name} or {recipient.name} to have an llm_config.')
        known = ("summary_prompt", "summary_role") if method == "reflection_with_llm" else ()
        if not callable(method) and (unused := options.keys() - known):
            warn(f"The summary_method {method!r} has no use for {', '.join(sorted(unused))} in summary_args.")
        check_role("summary_role", (known and options.get("summary_role")) or "user")
        if mode is BLOCKING:
            self._refuse_async_replies()
            recipient._refuse_async_replies()

    def _prepare_chat(
        self,
        recipient: ConversableAgent,
        clear_history: bool,
        prepare_recipient: bool = True,
        reply_at_receive: bool = True,
    ) -> None:
        self.reset_consecutive_auto_reply_counter(recipient)
        self.reply_at_receive[recipient] = reply_at_receive
        if clear_history:
            self.clear_history(recipient)
            self._human_input = []
        if prepare_recipient:
            recipient._prepare_chat(self, clear_history, False, reply_at_receive)

    async def _generate_init_message(self, mode: Mode, /, message: Any = None, **context: Any) -> Reply:
        if message is None:
            message = await self._ask_for_input(mode, ">")
        if not (carryover := context.get("carryover")):
            return message  # type: ignore[no-any-return]
        if isinstance(message, str):
            return chat.with_carryover(message, carryover)
        if isinstance(content := message.get("content"), list):
            return {**message, "content": [{"type": "text", "text": chat.with_carryover("", carryover)}, *content]}
        return {**message, "content": chat.with_carryover(content or "", carryover)}

    generate_init_message, a_generate_init_message = twins(_generate_init_message)

    def chat_messages_for_summary(self, agent: Agent) -> list[Message]:
        return self._oai_messages[agent]

    async def _summary_of_chat(
        self, mode: Mode, recipient: ConversableAgent, method: Any, options: dict[str, Any]
    ) -> Any:
        if method is None:
            return ""
        if callable(method):
            return await mode.settle(method(self, recipient, {"cache": self.client_cache, **options}))
        if method == "last_msg":
            last = (recipient.chat_messages[self] or [{}])[-1]
            return content_str(last.get("content")).replace("TERMINATE", "")
        author = recipient if recipient.client else self
        assert author.client
        prompt = options.get("summary_prompt") or self.DEFAULT_SUMMARY_PROMPT
        request = {"role": options.get("summary_role") or "user", "content": prompt}
        asked = [*recipient.chat_messages_for_summary(self), request]
        try:
            return await reply_from(mode, author.client, asked, author, self.client_cache)
        except Exception as error:
            if getattr(error, "status_code", None) != 400:
                raise
            warn(f"The summary is empty, since its request was turned down. {error}")  # the chat itself is not lost
            return ""

    async def _initiate_chats(self, mode: Mode, chat_queue: Sequence[ChatInfo]) -> Any:
        queue = [{**one, "sender": one.get("sender") or self} for one in chat_queue]
        self._finished_chats = await chat.a_initiate_chats(queue) if mode is ASYNC else chat.initiate_chats(queue)
        return self._finished_chats

    initiate_chats, a_initiate_chats = twins(_initiate_chats)

    def get_chat_results(self, chat_index: int | None = None) -> Any:
        return self._finished_chats if chat_index is None else self._finished_chats[chat_index]

    def register_nested_chats(
        self,
        chat_queue: Sequence[ChatInfo],
        trigger: Any,
        reply_func_from_nested_chats: Any = "summary_from_nested_chats",
        position: int = 2,
        use_async: bool | None = None,
        **options: Any,
    ) -> None:
        own = reply_func_from_nested_chats
        if own != "summary_from_nested_chats" and not callable(own):
            raise ValueError(f"reply_func_from_nested_chats must be a function, not {own!r}.")
        if use_async and any(one.get("chat_id") is None for one in chat_queue):
            raise ValueError('With use_async, each nested chat needs a "chat_id".')
        if any("carryover_config" in one for one in chat_queue):
            raise ValueError(unsupported('"carryover_config"', 'a "message" function, which is given the outer chat'))

        async def reply(
            recipient: ConversableAgent, mode: Mode, messages: list[Message], sender: Any, config: Any
        ) -> Any:
            if callable(own):
                return await mode.settle(own(chat_queue, recipient, messages, sender, config))
            return await _nested_reply(mode, chat_queue, recipient, messages, sender, config)

        self.register_reply(trigger, twins(reply)[bool(use_async)], position, **options)

    @staticmethod
    def _summary_from_nested_chats(
        chat_queue: Sequence[ChatInfo], recipient: ConversableAgent, messages: list[Message], sender: Any, config: Any
    ) -> Verdict:
        """What a program's own `reply_func_from_nested_chats` builds on."""
        return finish(_nested_reply(BLOCKING, chat_queue, recipient, messages, sender, config))


async def _nested_reply(
    mode: Mode, queue: Sequence[ChatInfo], agent: ConversableAgent, messages: list[Message], sender: Any, config: Any
) -> Verdict:
    chats = []
    for position, one in enumerate(queue):
        message = one.get("message")
        if message is None and position == 0:
            message = messages[-1].get("content")
        if callable(message):
            message = await mode.settle(message(agent, messages, sender, config))
        if message:
            chats.append({**one, "sender": one.get("sender") or agent, "message": message})
    if not chats:
        return True, None
    if mode is ASYNC:
        return True, (await chat.a_initiate_chats(chats))[chats[-1]["chat_id"]].summary
    return True, chat.initiate_chats(chats)[-1].summary


def register_function(
    f: Callable[..., Any],
    *,
    caller: ConversableAgent,
    executor: ConversableAgent,
    name: str | None = None,
    description: str | None = None,
) -> None:
    caller.register_for_llm(name=name, description=description)(f)
    executor.register_for_execution(name=name)(f)
