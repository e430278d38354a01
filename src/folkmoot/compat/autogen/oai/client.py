"""`OpenAIWrapper`: an `llm_config` that can be asked. Each attempt goes through the run's gate."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from folkmoot.compat import program
from folkmoot.compat.aliases import unsupported, warn
from folkmoot.compat.autogen._modes import BLOCKING, Mode, finish, is_replaced, replaceable
from folkmoot.compat.autogen._transcript import show
from folkmoot.compat.autogen.cache import AbstractCache, Cache
from folkmoot.compat.autogen.oai._endpoint import endpoint
from folkmoot.compat.autogen.oai._request import Message, View, unfolded
from folkmoot.compat.openai_errors import as_openai_error
from folkmoot.errors import ModelError
from folkmoot.gates.model import Called
from folkmoot.models import Item, Model
from folkmoot.models.prompt import Prompt
from folkmoot.values import fingerprint

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletion

Summary = dict[str, Any]

_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True, slots=True)
class Answer:
    """`reply` is text, or a message that calls tools. `usage` is one model's row of a usage summary."""

    model: str
    reply: str | Message
    usage: dict[str, float]
    cached: bool = False


class OpenAIWrapper:
    def __init__(self, *, config_list: Sequence[Mapping[str, Any]] | None = None, **shared: Any) -> None:
        entries = [config_list] if isinstance(config_list, Mapping) else config_list or [{}]
        self._config_list = [{**shared, **entry} for entry in entries]
        self._endpoints = [endpoint(config) for config in self._config_list if config.get("model") or config_list]
        if len({repr((one.tools, one.output)) for one in self._endpoints}) > 1:
            raise ValueError(unsupported("entries of a config_list that differ in tools or format", "shared settings"))
        for key in ("cache", "cache_seed", "stream"):
            if any(one.settings.get(key) != self._endpoints[0].settings.get(key) for one in self._endpoints):
                warn(f'The entries of a config_list differ in "{key}". That of the first holds for them all.')
        self._views: dict[str | None, View] = {}
        self._signed: dict[str, Item] = {}
        self.total_usage_summary: Summary | None = None
        self.actual_usage_summary: Summary | None = None

    async def _ask(
        self, mode: Mode, messages: list[Message], agent: str, peer: str | None, cache: AbstractCache | None
    ) -> Answer:
        """Try each entry of the `config_list` in turn. Only a model's own fault moves on to the next."""
        endpoints = self._endpoints or [endpoint(self._config_list[0])]
        first = endpoints[0]
        with_calls = bool(first.tools) or all(one.speaks_chat for one in endpoints)
        # The view is ours alone until the reply comes, as the agent may be asked again meanwhile.
        view = self._views.pop(peer, None)
        if not (view and view.leads_to(messages)):
            view = View(peer, with_calls, self._signed)
        view.catch_up(messages)
        prompt = view.prompt
        prompt.tools, prompt.output = first.tools, first.output
        cache = first.settings.get("cache") if cache is None else cache
        if cache is None and "cache_seed" in first.settings:
            cache = Cache.disk(first.settings["cache_seed"])
        key = "" if cache is None else _cache_key(first.model, prompt)
        if cache is not None and (kept := cache.get(key, None)):
            return Answer(**kept, cached=True)
        on_text = (lambda text: show(text, end="")) if first.settings.get("stream") else None
        try:
            called = await program.ask(agent, [one.model for one in endpoints], prompt, on_text, mode.wait)
        except ModelError as error:
            if error.code == "timeout" and not error.status:
                raise TimeoutError(f'{error} The setting is "timeout" in llm_config.') from error
            raise as_openai_error(error) from error
        self._views[peer] = view
        if on_text:
            show()
        if called.item.native is not None and called.item.tool_calls:
            self._signed[called.item.tool_calls[0].id] = called.item
        model = next(one.name for one in endpoints if one.model.name == called.item.made_by)
        answer = Answer(model, _message(called.item, first.functions), _usage(called))
        if cache is not None:
            cache.set(key, {"model": model, "reply": answer.reply, "usage": answer.usage})
        return answer

    def _count(self, answer: Answer) -> str | Message:
        """Add an answer to the usage summaries, and return its reply."""
        row = {"total_cost": answer.usage["cost"], answer.model: answer.usage}
        self.total_usage_summary = added([self.total_usage_summary, row])
        if not answer.cached:
            self.actual_usage_summary = added([self.actual_usage_summary, row])
        return answer.reply

    @replaceable
    def create(
        self, *, messages: Sequence[Message], cache: AbstractCache | None = None, **config: Any
    ) -> ChatCompletion:
        from openai.types.chat import ChatCompletion

        agent = getattr(config.pop("agent", None), "name", "OpenAIWrapper")
        if config.pop("context", None):
            raise ValueError(unsupported("OpenAIWrapper.create(context=...)", "str.format on the message"))
        client = OpenAIWrapper(config_list=[{**entry, **config} for entry in self._config_list]) if config else self
        answer = finish(client._ask(BLOCKING, list(messages), agent, None, cache))
        reply = self._count(answer)
        message = {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
        choice = {"index": 0, "message": message, "finish_reason": "stop" if isinstance(reply, str) else "tool_calls"}
        head = {"id": "", "object": "chat.completion", "created": int(time.time()), "model": answer.model}
        return ChatCompletion.model_validate(
            {**head, "choices": [choice], "usage": answer.usage, "cost": answer.usage["cost"]}
        )

    @classmethod
    def extract_text_or_completion_object(cls, response: ChatCompletion) -> list[Any]:
        messages = [choice.message for choice in response.choices]
        return [message if message.tool_calls or message.function_call else message.content for message in messages]

    def print_usage_summary(self, mode: str | Sequence[str] = ("actual", "total")) -> None:
        summaries = {"actual": self.actual_usage_summary, "total": self.total_usage_summary}
        for kind in [mode] if isinstance(mode, str) else mode:
            if kind not in summaries:
                raise ValueError(f'A usage summary is "actual" or "total", not {kind!r}.')
            rows: Summary = dict(summaries[kind] or {"total_cost": 0})
            show(f"Usage {'without' if kind == 'actual' else 'with'} cached replies: ${rows.pop('total_cost'):.5f}")
            for model, row in rows.items():
                show(f"  {model}: ${row['cost']:.5f}, {row['prompt_tokens']} in, {row['completion_tokens']} out")

    def clear_usage_summary(self) -> None:
        self.total_usage_summary = self.actual_usage_summary = None


async def reply_from(
    mode: Mode,
    client: OpenAIWrapper,
    messages: list[Message],
    agent: Any,
    cache: AbstractCache | None,
    peer: str | None = None,
    count: bool = True,
) -> str | Message:
    """What `client` says for `agent`. A test's stand-in for it, or for its `create`, is asked in place of the model."""
    if not is_replaced(client.create):
        answer = await client._ask(mode, messages, agent.name, peer, cache)
        return client._count(answer) if count else answer.reply
    create = partial(client.create, messages=list(unfolded(messages)), cache=cache, agent=agent)
    reply = client.extract_text_or_completion_object(await mode.offload(create))[0]
    return reply.model_dump() if hasattr(reply, "model_dump") else reply  # type: ignore[no-any-return]


def added(summaries: Sequence[Summary | None]) -> Summary:
    total: Summary = {"total_cost": 0}
    for summary in filter(None, summaries):
        for model, row in summary.items():
            if model == "total_cost":
                total[model] += row
            else:
                total[model] = {key: total.get(model, {}).get(key, 0) + count for key, count in row.items()}
    return total


def _cache_key(model: Model, prompt: Prompt) -> str:
    settings = [model.temperature, model.max_output_tokens, model.reasoning_effort, model.extra_body]
    return prompt.fingerprint(model) + fingerprint(settings)


def _message(reply: Item, older_style: frozenset[str]) -> str | Message:
    # A name that a model made up stays in the history, where a server would refuse other characters.
    calls = [(c.id, {"arguments": c.arguments, "name": _ILLEGAL.sub("_", c.name)[:64]}) for c in reply.tool_calls]
    if not calls:
        return reply.text
    message = {"content": reply.text or None, "role": "assistant", "function_call": None, "tool_calls": None}
    if len(calls) == 1 and calls[0][1]["name"] in older_style:
        return {**message, "function_call": calls[0][1]}
    return {**message, "tool_calls": [{"id": id, "function": call, "type": "function"} for id, call in calls]}


def _usage(called: Called) -> dict[str, float]:
    read, written = called.tokens.input, called.tokens.output
    return {
        "cost": called.usd or 0,
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
    }
