"""How the servers that speak Chat Completions differ. The defaults suit a server that we know nothing about."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from folkmoot.errors import ConfigError, suggest
from folkmoot.models.settings import with_changes


@dataclass(frozen=True, slots=True)
class Profile:
    """One kind of server. The manual's page on models describes each field."""

    # A server that doesn't take `max_tokens` says so, whereas several silently ignore `max_completion_tokens`.
    cap_field: str = "max_tokens"
    response_format: str = "json_schema"
    format_with_tools: bool = False  # most servers hold the whole reply to the format, which rules out a tool call
    stream_options: bool = True
    reasoning_fields: tuple[str, ...] = ("reasoning_content", "reasoning_details")  # sent back as they came
    reasoning_required: bool = False  # every assistant message needs `reasoning_content`, if only a blank one
    nine_character_ids: bool = False
    user_after_tool: bool = True
    cache_control: bool = False  # Claude caches only when asked to


_CHOICES = {
    "cap_field": ("max_tokens", "max_completion_tokens"),
    "response_format": ("json_schema", "json_object", "none"),
}

PROFILES = {
    "generic": Profile(),
    "openai": Profile(cap_field="max_completion_tokens", format_with_tools=True),
    "deepseek": Profile(response_format="json_object", reasoning_required=True),
    "llama.cpp": Profile(),
    "mistral": Profile(stream_options=False, reasoning_fields=(), nine_character_ids=True, user_after_tool=False),
    "openrouter": Profile(reasoning_fields=("reasoning_details",), cache_control=True),
    "vllm": Profile(reasoning_fields=("reasoning", "reasoning_content")),
}


def profile_for(setting: str | Mapping[str, Any] | None, profile: Profile) -> Profile:
    """Read `Model(profile=...)`: a profile's name, or changes to `profile` or to the one named as `base`."""
    if not isinstance(setting, str | Mapping | None):
        raise ConfigError(f"A profile is a name or a mapping of its settings, not {setting!r}.")
    changes: dict[str, Any] = {"base": setting} if isinstance(setting, str) else dict(setting or {})
    if "base" in changes:
        base = str(changes.pop("base")).strip().lower()
        if base not in PROFILES:
            raise ConfigError(f'"{base}" is not a profile. {suggest(base, PROFILES)}')
        profile = PROFILES[base]
    return with_changes(profile, changes, "profile", _CHOICES)
