"""The models that need no `model_info`, with the abilities that AutoGen 0.7.5 gives them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import Any, cast

from folkmoot.compat.autogen_core.models import ModelFamily, ModelInfo, validate_model_info

_ABILITIES = {
    "v": "vision",
    "f": "function_calling",
    "j": "json_output",
    "s": "structured_output",
    "m": "multiple_system_messages",
}

# A name, less any date at its end; its family; its abilities. The first match wins.
_KNOWN = (
    (r"gpt-[5-9](\.\d+)?(-[a-z]+)?", "gpt-5", "vfjsm"),
    (r"gpt-4\.5-preview", "gpt-45", "vfjsm"),
    (r"gpt-4\.1(-mini|-nano)?", "gpt-41", "vfjsm"),
    (r"gpt-4o-2024-05-13", "gpt-4o", "vfjm"),
    (r"gpt-4o(-mini)?-search-preview", "gpt-4o", "fjsm"),
    (r"gpt-4o(-mini)?", "gpt-4o", "vfjsm"),
    (r"gpt-4-turbo", "gpt-4", "vfjm"),
    (r"gpt-4-1106-vision-preview", "gpt-4", "vm"),
    (r"gpt-4(-32k|-(turbo|\d{4})-preview)?", "gpt-4", "fjm"),
    (r"gpt-3\.5-turbo(-16k|-instruct)?", "gpt-35", "fjm"),
    (r"o1-mini", "o1", "m"),
    (r"o1(-preview)?", "o1", "fsm"),
    (r"o3-mini", "o3", "fjsm"),
    (r"(o3|o4)(-mini)?", r"\1", "vfjsm"),
    (r"(gemini-(1\.5|2\.[05])-(flash|pro)).*", r"\1", "vfjs"),
    (r"claude-(3|3-5|3-7|4)-(haiku|sonnet|opus)", r"claude-\1-\2", "vfm"),
    (r"claude-(sonnet|opus)-4", r"claude-4-\1", "vfm"),
    (r"(llama-3\.3-(8|70)b)(-instruct)?", r"\1", "fjm"),
    (r"(llama-4-(scout|maverick)).*", r"\1", "vfjsm"),
)

# With no base_url, a model of another maker goes to that maker's Chat Completions address, with the key named here.
MAKERS = {
    "gemini-": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "claude-": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "Llama-": ("https://api.llama.com/compat/v1", "LLAMA_API_KEY"),
}


def model_info(model: str, info: Mapping[str, Any] | None, capabilities: Mapping[str, Any] | None) -> ModelInfo:
    if capabilities is not None:
        if info is not None:
            raise ValueError("model_capabilities and model_info are mutually exclusive. Keep model_info.")
        warnings.warn("model_capabilities is deprecated. Use model_info.", DeprecationWarning, stacklevel=3)
        info = {**capabilities, "family": ModelFamily.UNKNOWN}
    validate_model_info(info := _known(model) if info is None else info)
    return cast(ModelInfo, info)


def _known(model: str) -> dict[str, Any]:
    for pattern, family, abilities in _KNOWN:
        if found := re.fullmatch(rf"{pattern}(-\d{{4}}(-?\d\d-?\d\d)?)?", model.lower()):
            return {name: letter in abilities for letter, name in _ABILITIES.items()} | {"family": found.expand(family)}
    raise ValueError(
        f'model_info is required for "{model}", which is not a model that we know. '
        'Give its "vision", "function_calling", "json_output", "family" and "structured_output".'
    )
