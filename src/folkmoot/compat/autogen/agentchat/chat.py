"""A chat's result, and queues of chats in which each hears the summaries of those before it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from folkmoot.compat.autogen._modes import ASYNC, BLOCKING, Mode, finish
from folkmoot.compat.autogen._transcript import show
from folkmoot.compat.autogen.agentchat.agent import Agent, Message
from folkmoot.compat.autogen.exception_utils import InvalidCarryOverType
from folkmoot.compat.autogen.oai.client import Summary, added
from folkmoot.loops import gather_all

ChatInfo = dict[str, Any]
_LEFT_OUT = "finished_chat_indexes_to_exclude_from_carryover"
QUEUE_KEYS = ("sender", "chat_id", "prerequisites", "verbose", "carryover", _LEFT_OUT)


@dataclass
class ChatResult:
    chat_id: int | None = None
    chat_history: list[Message] | None = None
    summary: str | None = None
    cost: dict[str, Summary] | None = None
    human_input: list[str] | None = None


def gather_usage_summary(agents: Iterable[Agent]) -> dict[str, Summary]:
    """What these agents' own models were asked. The run's usage is the whole bill."""
    clients = [client for agent in agents if (client := getattr(agent, "client", None))]
    return {
        "usage_including_cached_inference": added([client.total_usage_summary for client in clients]),
        "usage_excluding_cached_inference": added([client.actual_usage_summary for client in clients]),
    }


def with_carryover(text: str, carryover: Any) -> str:
    if not carryover:
        return text
    if not isinstance(carryover, str | list):
        raise InvalidCarryOverType(f"carryover is text or a list, not {type(carryover).__name__}.")
    parts = [carryover] if isinstance(carryover, str) else carryover
    lines = (part["content"] if isinstance(part, dict) and "content" in part else part for part in parts)
    return f"{text}\nContext: \n" + "\n".join(map(str, lines))


def initiate_chats(chat_queue: Sequence[ChatInfo]) -> list[ChatResult]:
    _check(chat_queue)
    results: list[ChatResult] = []
    for chat in chat_queue:
        results.append(finish(_hold(BLOCKING, chat, dict(enumerate(results)))))
    return results


async def a_initiate_chats(chat_queue: Sequence[ChatInfo]) -> dict[int, ChatResult]:
    """Hold the chats at the same time, each after its `prerequisites`."""
    _check(chat_queue)
    chats = {chat.get("chat_id"): chat for chat in chat_queue}
    if None in chats or len(chats) < len(chat_queue):
        raise ValueError('Each chat in an async queue needs its own "chat_id".')
    needs = {number: chat.get("prerequisites", []) for number, chat in chats.items()}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise ValueError(f"These chats wait for each other: {error.args[1]}.") from None
    if unknown := [number for number in order if number not in chats]:
        raise ValueError(f"The prerequisites {unknown} are not the ids of chats in the queue.")
    tasks: dict[Any, asyncio.Task[ChatResult]] = {}

    async def hold(number: Any) -> ChatResult:
        result = await _hold(ASYNC, chats[number], {earlier: await tasks[earlier] for earlier in needs[number]})
        result.chat_id = number
        return result

    tasks |= {number: asyncio.create_task(hold(number)) for number in order}
    return dict(zip(tasks, await gather_all(tasks.values()), strict=True))


def _check(chat_queue: Sequence[ChatInfo]) -> None:
    for position, chat in enumerate(chat_queue):
        for key in ("sender", "recipient"):
            if key not in chat:
                raise AssertionError(f'Chat {position} of the queue has no "{key}".')


async def _hold(mode: Mode, chat: ChatInfo, earlier: dict[int, ChatResult]) -> ChatResult:
    own = chat.get("carryover", [])
    summaries = [result.summary for number, result in earlier.items() if number not in chat.get(_LEFT_OUT, ())]
    chat = {**chat, "carryover": ([own] if isinstance(own, str) else own) + summaries}
    if not chat.get("silent"):
        show("\n", "*" * 80, "\nA new chat begins.\n", "*" * 80)
        if chat.get("verbose"):
            show(f"Message: {chat.get('message')}\nCarryover: {chat['carryover']}")
    result: ChatResult = await mode.call(chat["sender"], "initiate_chat", **chat)
    return result
