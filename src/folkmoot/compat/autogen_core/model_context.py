"""`autogen_core.model_context`: the messages that an agent keeps for its model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel

from ._component_config import Component, ComponentBase
from .models import FunctionExecutionResultMessage, LLMMessage


class ChatCompletionContextState(BaseModel):
    messages: list[LLMMessage] = []


class ChatCompletionContext(ABC, ComponentBase[BaseModel]):
    component_type = "chat_completion_context"

    def __init__(self, initial_messages: Sequence[LLMMessage] | None = None) -> None:
        self._initial_messages = list(initial_messages) if initial_messages else None
        self._messages = list(initial_messages or ())

    @abstractmethod
    async def get_messages(self) -> list[LLMMessage]: ...

    async def add_message(self, message: LLMMessage) -> None:
        self._messages.append(message)

    async def clear(self) -> None:
        self._messages = []

    async def save_state(self) -> Mapping[str, Any]:
        return ChatCompletionContextState(messages=self._messages).model_dump()

    async def load_state(self, state: Mapping[str, Any]) -> None:
        self._messages = ChatCompletionContextState.model_validate(state).messages


class _UnboundedConfig(BaseModel):
    initial_messages: list[LLMMessage] | None = None


class _BufferedConfig(_UnboundedConfig):
    buffer_size: int


class UnboundedChatCompletionContext(ChatCompletionContext, Component[_UnboundedConfig]):
    component_provider_override = "autogen_core.model_context.UnboundedChatCompletionContext"
    component_config_schema = _UnboundedConfig

    async def get_messages(self) -> list[LLMMessage]:
        return self._messages

    def _to_config(self) -> _UnboundedConfig:
        return _UnboundedConfig(initial_messages=self._initial_messages)

    @classmethod
    def _from_config(cls, config: _UnboundedConfig) -> Self:
        return cls(config.initial_messages)


class BufferedChatCompletionContext(ChatCompletionContext, Component[_BufferedConfig]):
    component_provider_override = "autogen_core.model_context.BufferedChatCompletionContext"
    component_config_schema = _BufferedConfig

    def __init__(self, buffer_size: int, initial_messages: Sequence[LLMMessage] | None = None) -> None:
        super().__init__(initial_messages)
        if buffer_size < 1:
            raise ValueError(f"buffer_size must be at least 1, not {buffer_size}.")
        self._buffer_size = buffer_size

    async def get_messages(self) -> list[LLMMessage]:
        latest = self._messages[-self._buffer_size :]
        has_lost_its_call = latest and isinstance(latest[0], FunctionExecutionResultMessage)
        return latest[1:] if has_lost_its_call else latest

    def _to_config(self) -> _BufferedConfig:
        return _BufferedConfig(buffer_size=self._buffer_size, initial_messages=self._initial_messages)

    @classmethod
    def _from_config(cls, config: _BufferedConfig) -> Self:
        return cls(config.buffer_size, config.initial_messages)
