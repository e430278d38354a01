"""What a model client must do, and how it describes its model."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from pydantic import BaseModel

from .._component_config import ComponentBase
from ._types import CreateResult, LLMMessage, RequestUsage


class ModelFamily:
    GPT_5 = "gpt-5"
    GPT_45 = "gpt-45"
    GPT_41 = "gpt-41"
    GPT_4O = "gpt-4o"
    GPT_4 = "gpt-4"
    GPT_35 = "gpt-35"
    O1 = "o1"
    O3 = "o3"
    O4 = "o4"
    R1 = "r1"
    GEMINI_1_5_FLASH = "gemini-1.5-flash"
    GEMINI_1_5_PRO = "gemini-1.5-pro"
    GEMINI_2_0_FLASH = "gemini-2.0-flash"
    GEMINI_2_5_FLASH = "gemini-2.5-flash"
    GEMINI_2_5_PRO = "gemini-2.5-pro"
    CLAUDE_3_HAIKU = "claude-3-haiku"
    CLAUDE_3_SONNET = "claude-3-sonnet"
    CLAUDE_3_OPUS = "claude-3-opus"
    CLAUDE_3_5_HAIKU = "claude-3-5-haiku"
    CLAUDE_3_5_SONNET = "claude-3-5-sonnet"
    CLAUDE_3_7_SONNET = "claude-3-7-sonnet"
    CLAUDE_4_SONNET = "claude-4-sonnet"
    CLAUDE_4_OPUS = "claude-4-opus"
    LLAMA_3_3_8B = "llama-3.3-8b"
    LLAMA_3_3_70B = "llama-3.3-70b"
    LLAMA_4_SCOUT = "llama-4-scout"
    LLAMA_4_MAVERICK = "llama-4-maverick"
    CODESRAL = "codestral"  # AutoGen's spelling
    OPEN_CODESRAL_MAMBA = "open-codestral-mamba"
    MISTRAL = "mistral"
    MINISTRAL = "ministral"
    PIXTRAL = "pixtral"
    UNKNOWN = "unknown"
    ANY = str

    @staticmethod
    def is_openai(family: str) -> bool:
        return family.startswith("gpt-") or family in ("o1", "o3", "o4")

    @staticmethod
    def is_claude(family: str) -> bool:
        return family.startswith("claude-")

    @staticmethod
    def is_gemini(family: str) -> bool:
        return family.startswith("gemini-")

    @staticmethod
    def is_llama(family: str) -> bool:
        return family.startswith("llama-")

    @staticmethod
    def is_mistral(family: str) -> bool:
        return family.endswith(("tral", "tral-mamba"))


class ModelCapabilities(TypedDict):
    vision: bool
    function_calling: bool
    json_output: bool


class ModelInfo(ModelCapabilities):
    family: str
    structured_output: NotRequired[bool]
    multiple_system_messages: NotRequired[bool | None]


def validate_model_info(model_info: Mapping[str, Any]) -> None:
    for field in (*ModelCapabilities.__annotations__, "family"):
        if field not in model_info:
            raise ValueError(f"Missing required field '{field}' in ModelInfo. Add it.")
    if "structured_output" not in model_info:
        warnings.warn("ModelInfo has no 'structured_output', so the model is taken to lack it.", stacklevel=2)


class ChatCompletionClient(ComponentBase[BaseModel], ABC):
    """A subclass of your own makes its calls outside the budget and the journal."""

    component_type = "model"

    @abstractmethod
    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult: ...

    @abstractmethod
    def create_stream(
        self, messages: Sequence[LLMMessage], **options: Any
    ) -> AsyncGenerator[str | CreateResult, None]: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def actual_usage(self) -> RequestUsage: ...

    @abstractmethod
    def total_usage(self) -> RequestUsage: ...

    @abstractmethod
    def count_tokens(self, messages: Sequence[LLMMessage], *, tools: Sequence[Any] = ()) -> int: ...

    @abstractmethod
    def remaining_tokens(self, messages: Sequence[LLMMessage], *, tools: Sequence[Any] = ()) -> int: ...

    @property
    @abstractmethod
    def model_info(self) -> ModelInfo: ...

    @property
    def capabilities(self) -> ModelCapabilities:
        warnings.warn("capabilities is deprecated. Use model_info.", DeprecationWarning, stacklevel=2)
        return self.model_info
