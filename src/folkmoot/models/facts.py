"""What we know of each family of models. A new model is one row of `_FAMILIES`.

A family is found by the model's own name wherever it sits in the name that a cloud or gateway gives it, so
`us.anthropic.claude-opus-4-7-v1:0`, `anthropic/claude-opus-4.7` and `claude-opus-4-7@20260416` share a row. Windows and
prices are not here: they come from genai-prices, by the same name.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from folkmoot.errors import ConfigError
from folkmoot.models.settings import with_changes


@dataclass(frozen=True, slots=True)
class Facts:
    """One family. The defaults suit a model that we know nothing about: roomy bounds, and settings sent as given."""

    vision: bool = True
    documents: bool = False  # a server that can't read a PDF may drop it in silence
    function_calling: bool = True
    json_output: bool = True  # it can be held to a schema, or at least to JSON

    api: str = "chat"  # "responses" if OpenAI's Chat Completions refuses this model, or refuses it tools
    cap_field: str = "max_tokens"  # how Chat Completions must spell the output cap for it
    max_output: int = 0  # the largest cap that it takes, or 0 if unknown

    reasons: bool = False  # without being asked to
    efforts: tuple[str, ...] = ("*",)  # the levels of `reasoning_effort` that it takes; "*" is any
    thinking: str = "effort"  # or "budget" if it takes tokens for a level, or "between_tools" if that is its "none"
    temperature: str = "always"  # or "never", or "without_reasoning"

    # The most tokens that its provider adds to the text that we send.
    request_overhead: int = 128  # an open model's template may add a system prompt of its own
    tools_overhead: int = 700
    output_overhead: int = 400  # for an output schema, beyond its text
    image_tokens: int = 16_500  # open models such as Qwen-VL take up to 16,384 patches


_CHOICES = {
    "api": ("chat", "responses"),
    "cap_field": ("max_tokens", "max_completion_tokens"),
    "thinking": ("effort", "budget", "between_tools"),
    "temperature": ("always", "never", "without_reasoning"),
}

_TO_HIGH = ("low", "medium", "high")
_TO_MAX = (*_TO_HIGH, "xhigh", "max")
_BUDGETS = ("none", "minimal", *_TO_HIGH)

_OPEN = Facts()
_OPEN_TEXT = replace(_OPEN, vision=False)
_OPEN_REASONER = replace(_OPEN, reasons=True)

# OpenAI's figures for an image hold at `detail: high`: at most 8 tiles, or 2,500 patches at up to 2.46 tokens each.
_GPT_4 = Facts(
    documents=True, efforts=(), request_overhead=64, tools_overhead=600, output_overhead=0, image_tokens=85 + 8 * 170
)
_GPT_3 = replace(_GPT_4, vision=False, documents=False, json_output=False)
_GPT_5 = replace(
    _GPT_4,
    cap_field="max_completion_tokens",
    max_output=128_000,
    reasons=True,
    efforts=("*",),
    temperature="without_reasoning",
    image_tokens=6200,
)
_O_SERIES = replace(_GPT_5, max_output=100_000, efforts=_TO_HIGH)
_GPT_6 = replace(_GPT_5, api="responses")

# The longest listed system prompt for tools that are not forced is Opus 4.7's, of 675 tokens.
_CLAUDE_4 = Facts(
    documents=True,
    efforts=_BUDGETS,
    thinking="budget",
    temperature="without_reasoning",
    request_overhead=64,
    image_tokens=5000,
)
_CLAUDE_5 = replace(
    _CLAUDE_4, max_output=128_000, reasons=True, efforts=("none", *_TO_MAX), thinking="effort", temperature="never"
)

_GEMINI = Facts(documents=True, reasons=True, request_overhead=64, tools_overhead=600, image_tokens=5000)
_GEMINI_2 = replace(_GEMINI, max_output=65_536, efforts=_BUDGETS, thinking="budget")

_GROK = replace(_OPEN, request_overhead=800)  # xAI puts a prompt of its own, of about 680 tokens, before ours

# The first row that matches wins, so a family's last row takes the models that are newer than this table.
_FAMILIES: tuple[tuple[str, Facts], ...] = (
    # Open models come first, as one may be named after the model that it was distilled from.
    (r"gpt-oss|deepseek[-.](reasoner|r1)", replace(_OPEN_TEXT, reasons=True)),
    (r"deepseek[-.](chat|v3)|codestral|mistral-(nemo|7b)|mixtral|llama-?3[-.][13](?!\d)", _OPEN_TEXT),
    (r"deepseek[-.](flash|v[4-9])|magistral|qwen3|qwq", _OPEN_REASONER),
    (r"glm-?(4[.p][5-9]|[5-9])|minimax-m|kimi-k(2[.p][5-9]|[3-9])", _OPEN_REASONER),
    (r"grok-.*non-reasoning", _GROK),
    (r"grok-([4-9]|3-mini|code)", replace(_GROK, reasons=True)),
    (r"grok-", _GROK),
    # OpenAI
    (r"gpt-3\.?5|gpt-4(-32k)?(-\d{4}(-preview)?)?$|gpt-4-turbo-preview", _GPT_3),
    (r"gpt-4-|gpt-4o-2024-05-13", replace(_GPT_4, json_output=False)),
    (r"chatgpt-4o", replace(_GPT_4, function_calling=False, json_output=False)),
    (r"gpt-4o(-mini)?-search", replace(_GPT_4, function_calling=False)),
    (r"gpt-4o-mini", replace(_GPT_4, max_output=16_384, image_tokens=2833 + 8 * 5667)),
    (r"gpt-4o", replace(_GPT_4, max_output=16_384)),
    (r"gpt-4\.1", replace(_GPT_4, max_output=32_768, image_tokens=6200)),
    (r"gpt-4", replace(_GPT_4, image_tokens=6200)),
    (
        r"^o1-(mini|preview)",
        replace(_O_SERIES, vision=False, documents=False, function_calling=False, json_output=False),
    ),
    (r"^o3-mini", replace(_O_SERIES, vision=False, documents=False)),
    (r"^o\d-pro", replace(_O_SERIES, api="responses")),
    (r"^o\d", _O_SERIES),
    (r"gpt-5-chat", replace(_GPT_5, max_output=16_384, reasons=False, efforts=())),
    (r"gpt-5-pro", replace(_GPT_6, max_output=272_000, efforts=("high",))),
    (r"gpt-5\.\d-pro", replace(_GPT_6, efforts=("medium", "high", "xhigh"))),
    (r"gpt-[5-9].*-pro\b", replace(_GPT_6, request_overhead=2048)),  # a gateway's name for `reasoning.mode: "pro"`
    (r"gpt-5.*-codex|^codex-", _GPT_6),
    (r"gpt-5\.\d-chat", replace(_GPT_5, max_output=16_384, efforts=("medium",))),
    (r"gpt-5(?![.\d])", replace(_GPT_5, efforts=("minimal", *_TO_HIGH))),
    (r"gpt-5\.1", replace(_GPT_5, reasons=False, efforts=("none", *_TO_HIGH))),
    (r"gpt-5\.[23]", replace(_GPT_5, reasons=False, efforts=("none", *_TO_HIGH, "xhigh"))),
    (r"gpt-5\.4", replace(_GPT_6, reasons=False, efforts=("none", *_TO_HIGH, "xhigh"))),
    (r"gpt-5\.5", replace(_GPT_6, efforts=("none", *_TO_HIGH, "xhigh"))),
    (r"gpt-5\.6|gpt-6-(luna|sol)|gpt-6\.1-terra", replace(_GPT_6, efforts=("none", *_TO_MAX))),
    (r"gpt-6(\.[1-3])?-(astra|sol)", replace(_GPT_6, efforts=_TO_MAX)),
    (r"gpt-[5-9]", replace(_GPT_6, max_output=0)),
    # Anthropic
    (r"claude-3[-.]7", replace(_CLAUDE_4, json_output=False)),
    (r"claude-3[-.]5", replace(_CLAUDE_4, json_output=False, max_output=8192, efforts=())),
    (r"claude-3", replace(_CLAUDE_4, documents=False, json_output=False, max_output=4096, efforts=())),
    (r"claude-[a-z]+-4([-.]0|[-@]\d{8}|$)", replace(_CLAUDE_4, json_output=False, max_output=64_000)),
    (r"claude-[a-z]+-4[-.][1-5]", replace(_CLAUDE_4, max_output=64_000)),
    (
        r"claude-[a-z]+-4[-.]6",
        replace(_CLAUDE_4, max_output=128_000, efforts=("none", *_TO_HIGH, "max"), thinking="effort"),
    ),
    (r"claude-[a-z]+-4", replace(_CLAUDE_5, reasons=False)),
    (r"claude-sonnet-5[-.]5", replace(_CLAUDE_5, thinking="between_tools")),
    (r"claude-(fable|mythos|opus-5[-.][56]|sonnet-5[-.]6)", replace(_CLAUDE_5, efforts=_TO_MAX)),
    (r"claude-[a-z]+-5", _CLAUDE_5),
    (r"claude-[a-z]+-[6-9]", replace(_CLAUDE_5, max_output=0, efforts=("*",))),
    # Google. From Gemini 3 on, thinking can't be turned off, and "none" stands for its lowest level.
    (r"gemini-(1|2\.0)", replace(_GEMINI, max_output=8192, reasons=False, efforts=(), thinking="budget")),
    (r"gemini-2\.5-pro", replace(_GEMINI_2, efforts=("minimal", *_TO_HIGH))),
    (r"gemini-2", _GEMINI_2),
    (r"gemini-3(\.1)?-pro|gemini-3\.[78]-flash(?!-lite)", replace(_GEMINI, max_output=65_536, efforts=_TO_HIGH)),
    (r"gemini-3", replace(_GEMINI, max_output=65_536, efforts=_BUDGETS)),
    (r"gemini-4-(argon|carbon)", replace(_GEMINI, efforts=_TO_HIGH)),
    (r"gemini-4-(hydrogen|neon)", replace(_GEMINI, efforts=(*_TO_HIGH, "xhigh"))),
    (r"gemini-", _GEMINI),
    (r"thinking|reasoning", _OPEN_REASONER),
)


def own_name(name: str) -> str:
    """The model's name in lower case, less what a gateway, a fine-tune or Bedrock puts before it."""
    last = name.lower().rpartition("/")[2].removeprefix("ft:")
    return re.sub(r"^([a-z-]+\.)?(anthropic|openai|xai)\.", "", last)


def is_named(name: str, pattern: str) -> bool:
    """Whether a word of the model's own name starts with `pattern`, as in the Azure deployment `prod-gpt-6-luna`."""
    return re.search(rf"(?<![a-z0-9])(?:{pattern})", own_name(name)) is not None


def facts_of(name: str) -> Facts:
    """The row of the family that `name` belongs to."""
    # Compiling every row would slow the first call, so only those that share a word with the name are tried.
    words = set(re.findall("[a-z]+", own_name(name)))
    rows = (row for row in _FAMILIES if any(word in row[0] for word in words))
    return next((facts for pattern, facts in rows if is_named(name, pattern)), _OPEN)


def read_family(setting: str | Mapping[str, Any] | None, name: str) -> tuple[str, Facts]:
    """The name that a model is known by, and its facts.

    `setting` is `Model(family=...)`: a known model's name, or changes to the facts of `name` or of the one in `base`.
    """
    if not isinstance(setting, str | Mapping | None):
        raise ConfigError(f"A family is a model's name or a mapping of its facts, not {setting!r}.")
    changes: dict[str, Any] = {"base": setting} if isinstance(setting, str) else dict(setting or {})
    known_as = str(changes.pop("base", name)).strip()
    facts = facts_of(known_as)
    if known_as != name and facts is _OPEN:
        raise ConfigError(
            f'No family is known for "{known_as}". Name a model without its provider, such as "gpt-6-luna", '
            'or give facts, as in family={"reasons": True}.'
        )
    return known_as, with_changes(facts, changes, "family", _CHOICES)
