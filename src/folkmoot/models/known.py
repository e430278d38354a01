"""What we know of a model from its name. One that isn't listed is allowed everything, and its provider may object."""

from __future__ import annotations

import re

# The models that lack each capability. `json_output` means being held to a schema, or at least to JSON, on request.
_LACKS = {
    "vision": (
        r"gpt-3\.5|gpt-4(-32k)?(-\d{4}(-preview)?)?$|gpt-4-turbo-preview|o1-(mini|preview)|o3-mini|gpt-oss"
        r"|deepseek-(chat|reasoner|r1|v3)|codestral|(open-)?mistral-(nemo|7b)|(open-)?mixtral|llama-?3\.[13]"
    ),
    "function_calling": r"o1-(mini|preview)|chatgpt-4o|gpt-4o(-mini)?-search",
    "json_output": (
        r"gpt-3\.5|gpt-4(-|$)|gpt-4o-2024-05-13|o1-(mini|preview)|chatgpt-4o"
        r"|claude-3|claude-(sonnet|opus)-4(-0|-\d{8})?$"
    ),
}
OPENAI_REASONING = r"o\d|gpt-[5-9]|codex-"
# Models that reason without being asked to.
_REASONING = (
    rf"{OPENAI_REASONING}|gpt-oss|claude-[a-z]+-[5-9]|gemini-(2\.5|[3-9]|flash-latest|pro-latest)"
    r"|deepseek-(reasoner|r1|flash|v[4-9])|magistral|qwen3|qwq|grok-[4-9]|.*thinking"
)


def is_named(name: str, pattern: str) -> bool:
    """Whether the model's own name, less a router's or a fine-tune's prefix, starts with `pattern`."""
    return re.match(pattern, name.lower().rpartition("/")[2].removeprefix("ft:")) is not None


def capabilities(name: str) -> dict[str, bool]:
    return {capability: not is_named(name, lacking) for capability, lacking in _LACKS.items()}


def reasons(name: str) -> bool:
    return is_named(name, _REASONING)


def image_tokens(name: str) -> int:
    """The most that one image can cost, however large it is. OpenAI's figures hold for `detail: high`."""
    if is_named(name, "gpt-4o-mini"):
        return 2833 + 8 * 5667
    if is_named(name, r"gpt-4o|gpt-4-|gpt-4\.1(-\d|$)"):
        return 85 + 8 * 170
    if is_named(name, rf"gpt-4|{OPENAI_REASONING}"):
        return 6200  # 2,500 patches at up to 2.46 tokens each
    if is_named(name, "claude|gemini"):
        return 5000
    return 16_500  # open models such as Qwen-VL take up to 16,384 patches
