"""`OpenAIChatCompletionClient`. It checks a request as AutoGen does, and sends it as a classic `llm_config` is sent."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, SecretStr

from folkmoot.compat import program
from folkmoot.compat.aliases import unsupported
from folkmoot.compat.autogen.oai._endpoint import endpoint
from folkmoot.compat.autogen_core import EVENT_LOGGER_NAME, CancellationToken, Component, FunctionCall
from folkmoot.compat.autogen_core._cancellation_token import linked
from folkmoot.compat.autogen_core._context import handling, speaker
from folkmoot.compat.autogen_core.logging import LLMCallEvent
from folkmoot.compat.autogen_core.models import (
    ChatCompletionClient,
    CreateResult,
    FinishReasons,
    LLMMessage,
    ModelFamily,
    ModelInfo,
    RequestUsage,
)
from folkmoot.compat.autogen_core.tools import Tool, ToolSchema
from folkmoot.compat.openai_errors import as_openai_error
from folkmoot.errors import ModelError
from folkmoot.gates.model import Called
from folkmoot.models import Item, Model
from folkmoot.models.prompt import Prompt

from ._model_info import MAKERS, model_info
from ._request import CREATE_ARGUMENTS, as_dicts, as_prompt, check_arguments, format_settings, tool_settings

_CLIENT_ARGUMENTS = ("api_key", "base_url", "default_headers", "max_retries", "organization", "price", "project")
_OWN_ARGUMENTS = ("add_name_prefixes", "include_name_in_message", "model_capabilities", "model_info")

events = logging.getLogger(EVENT_LOGGER_NAME)


class OpenAIClientConfigurationConfigModel(BaseModel):
    model_config = ConfigDict(extra="allow")  # the client checks the rest

    model: str
    api_key: SecretStr | None = None


class OpenAIChatCompletionClient(ChatCompletionClient, Component[OpenAIClientConfigurationConfigModel]):
    """A client for OpenAI's models, and for any server that speaks Chat Completions."""

    component_provider_override = "autogen_ext.models.openai.OpenAIChatCompletionClient"
    component_config_schema = OpenAIClientConfigurationConfigModel

    def __init__(self, **config: Any) -> None:
        self._config = config = {name: value for name, value in config.items() if value is not None}
        if "model" not in config:
            raise ValueError('model is required for OpenAIChatCompletionClient, as in model="gpt-6-luna".')
        check_arguments(config, (*CREATE_ARGUMENTS, *_CLIENT_ARGUMENTS, *_OWN_ARGUMENTS))
        self._info = model_info(config["model"], config.get("model_info"), config.get("model_capabilities"))
        self._settings = {name: value for name, value in config.items() if name not in _OWN_ARGUMENTS}
        self._settings |= _address(config)
        self._signed: dict[str, Item] = {}
        self._usage = RequestUsage(0, 0)
        self._request(())  # a bad setting is found now

    @classmethod
    def create_from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(**config)

    @property
    def model_info(self) -> ModelInfo:
        return self._info

    async def create(
        self, messages: Sequence[LLMMessage], *, cancellation_token: CancellationToken | None = None, **options: Any
    ) -> CreateResult:
        model, prompt = self._request(messages, **options)
        return await linked(self._ask(messages, model, prompt, None), cancellation_token)

    async def create_stream(
        self,
        messages: Sequence[LLMMessage],
        *,
        cancellation_token: CancellationToken | None = None,
        include_usage: bool | None = None,  # usage is always asked for, since the budget needs it
        max_consecutive_empty_chunk_tolerance: int = 0,  # and empty chunks are always put up with
        **options: Any,
    ) -> AsyncGenerator[str | CreateResult, None]:
        model, prompt = self._request(messages, **options)
        pieces, loop = asyncio.Queue[str | None](), asyncio.get_running_loop()

        def hear(piece: str) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, piece)

        asking = linked(self._ask(messages, model, prompt, hear), cancellation_token)
        asking.add_done_callback(lambda _: pieces.put_nowait(None))
        is_replay = True
        try:
            while (piece := await pieces.get()) is not None:
                is_replay = False
                yield piece
            result = asking.result()
        finally:
            asking.cancel()
        if is_replay and (text := result.content if isinstance(result.content, str) else result.thought):
            yield text
        yield result

    def _request(
        self,
        messages: Sequence[LLMMessage],
        *,
        tools: Sequence[Tool | ToolSchema] = (),
        tool_choice: Tool | str = "auto",
        json_output: bool | type[BaseModel] | None = None,
        extra_create_args: Mapping[str, Any] | None = None,
    ) -> tuple[Model, Prompt]:
        check_arguments(extra_create_args or {}, CREATE_ARGUMENTS)
        settings = {**self._settings, **(extra_create_args or {})}
        settings.pop("stream_options", None)
        form, schema = format_settings(json_output, settings.get("response_format"), self._info)
        offered = tool_settings(tools, tool_choice, self._info)
        lax = [{"function": {**tool["function"], "strict": False}} for tool in offered["tools"]]
        target = endpoint(settings | form | offered | {"tools": lax})
        if any(tool["function"].get("strict") for tool in offered["tools"]):
            target.model.extra_body["tools"] = offered["tools"]  # the same tools, with the flag that ours lack
        prompt = as_prompt(messages, self._config, self._info, self._signed)
        prompt.tools, prompt.output = target.tools, schema
        target.model.capabilities = dict.fromkeys(target.model.adapter.capabilities, True)  # model_info has judged
        return target.model, prompt

    async def _ask(
        self, messages: Sequence[LLMMessage], model: Model, prompt: Prompt, hear: Callable[[str], None] | None
    ) -> CreateResult:
        name = speaker(self._config["model"])
        try:
            called = await program.ask(name, [model], prompt, hear)
        except ModelError as error:
            raise as_openai_error(error) from error
        if called.item.native is not None and called.item.tool_calls:
            self._signed[called.item.tool_calls[0].id] = called.item
        result = self._result(called, model.max_output_tokens)
        self._usage.prompt_tokens += result.usage.prompt_tokens
        self._usage.completion_tokens += result.usage.completion_tokens
        if isinstance(result.content, str):
            program.say(name, result.content)
        if events.isEnabledFor(logging.INFO):
            agent = (id := handling.get()) and str(id)
            response, usage = result.model_dump(), vars(result.usage)
            events.info(LLMCallEvent(messages=as_dicts(messages), response=response, agent_id=agent, **usage))
        return result

    def _result(self, called: Called, cap: int | None) -> CreateResult:
        item, usage = called.item, RequestUsage(called.tokens.input, called.tokens.output)
        text, thought = item.text, (item.native or {}).get("chat", {}).get("reasoning_content")
        if calls := [FunctionCall(call.id, call.arguments, call.name) for call in item.tool_calls]:
            return CreateResult(
                finish_reason="function_calls", content=calls, usage=usage, cached=False, thought=text or thought
            )
        if self._info["family"] == ModelFamily.R1 and not thought and "</think>" in text:
            thought, text = (part.strip() for part in text.replace("<think>", "", 1).split("</think>", 1))
        finish: FinishReasons = "length" if cap and usage.completion_tokens >= cap else "stop"
        return CreateResult(finish_reason=finish, content=text, usage=usage, cached=False, thought=thought)

    def total_usage(self) -> RequestUsage:
        return replace(self._usage)

    def actual_usage(self) -> RequestUsage:
        return replace(self._usage)

    def count_tokens(self, messages: Sequence[LLMMessage], *, tools: Sequence[Tool | ToolSchema] = ()) -> int:
        raise NotImplementedError(_NO_TOKENIZER.format("count_tokens"))

    def remaining_tokens(self, messages: Sequence[LLMMessage], *, tools: Sequence[Tool | ToolSchema] = ()) -> int:
        raise NotImplementedError(_NO_TOKENIZER.format("remaining_tokens"))

    async def close(self) -> None:
        """Connections are shared by all clients, and close when the program ends."""

    def _to_config(self) -> OpenAIClientConfigurationConfigModel:
        return OpenAIClientConfigurationConfigModel(**self._config)

    @classmethod
    def _from_config(cls, config: OpenAIClientConfigurationConfigModel) -> Self:
        return cls(**{**config.model_dump(), "api_key": config.api_key and config.api_key.get_secret_value()})


_NO_TOKENIZER = unsupported("autogen_ext's {}", "a reply's usage, or --max-tokens for a limit")


def _address(config: Mapping[str, Any]) -> dict[str, str]:
    """Where the model is, and the key for it. OpenAI's key never goes to another maker's own address."""
    url, variable = next((one for name, one in MAKERS.items() if config["model"].startswith(name)), ("", ""))
    key = config.get("api_key") or os.environ.get(variable)
    if not url or "base_url" in config:
        url, variable = "", "OPENAI_API_KEY"
    if not (key := key or os.environ.get(variable)):
        from openai import OpenAIError

        raise OpenAIError(f'"{config["model"]}" needs a key. Set {variable}, or pass api_key=.')
    return {"api_key": key, "base_url": url} if url else {"api_key": key}
