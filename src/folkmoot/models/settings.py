"""A model's settings and their checks. A budget holds only if the request sent is the one that it reserved for."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from folkmoot.errors import ConfigError, suggest

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Row = TypeVar("Row", bound="DataclassInstance")


class Settings(Protocol):
    """The part of a `Model` that an adapter reads. `Model` describes each."""

    name: str
    base_url: str | None
    api_key: str | None
    client: Any
    capabilities: dict[str, bool]
    context_window: int | None
    max_output_tokens: int | None
    temperature: float | None
    reasoning_effort: str | None
    extra_body: dict[str, Any]
    extra_headers: dict[str, str]
    profile: str | Mapping[str, Any] | None
    family: str | Mapping[str, Any] | None
    timeout: float


# Each API's spellings, without underscores or capitals, and what to do instead.
_RESERVED = {
    "maxtokens maxcompletiontokens maxoutputtokens maxnewtokens numpredict npredict": "Use max_output_tokens= instead.",
    "n ncmpl bestof candidatecount prediction": "Each call makes one reply; run the agent again for another.",
    "numctx": "Use context_window= instead.",
    "model models": "Name the model in Model(...), and others in fallback=.",
    "tools functions mcpservers": "Give tools to the agent.",
    "messages input contents system instructions systeminstruction prompt": "Give text to the agent or in the task.",
    "previousresponseid conversation cachedcontent": "Pass earlier messages as history=.",
    "stream background": "Use .stream() to stream a run.",
}
_INSTEAD = {spelling: advice for spellings, advice in _RESERVED.items() for spelling in spellings.split()}

_PLACEHOLDER_WORDS = {
    *("lm", "studio", "lmstudio", "ollama", "vllm", "llama", "cpp", "llamacpp", "llamafile", "litellm", "sglang"),
    *("local", "localai", "localhost", "docker", "openai", "sk", "api", "key", "apikey", "token", "your", "here"),
    *("no", "not", "none", "null", "empty", "needed", "required", "used", "unused", "ignored", "a", "real"),
    *("dummy", "fake", "placeholder", "any", "anything", "whatever", "something", "default", "example"),
}


def with_changes(row: Row, changes: Mapping[str, Any], what: str, choices: Mapping[str, tuple[str, ...]]) -> Row:
    """`row`, a profile or a family, with the user's `changes`. Each must have the type of the value it replaces."""
    names = [field.name for field in fields(row)]
    checked = {}
    for name, value in changes.items():
        if name not in names:
            raise ConfigError(f'"{name}" is not a setting of a {what}. {suggest(str(name), names)}')
        usual = getattr(row, name)
        checked[name] = tuple(value) if isinstance(value, list) else value
        if type(checked[name]) is not type(usual) or (isinstance(value, int) and value < 0):
            raise ConfigError(f"A {what}'s {name} takes a value like {usual!r}, not {value!r}.")
        if name in choices and value not in choices[name]:
            raise ConfigError(f"A {what}'s {name} can't be \"{value}\". {suggest(value, choices[name])}")
    return replace(row, **checked)


def check_extra_body(extra: Mapping[str, Any]) -> None:
    """Refuse what would make a request cost more than its text and cap say."""
    try:
        json.dumps(dict(extra), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"extra_body must be a mapping of JSON values: {error}.") from None
    for key, value in extra.items():
        plain = str(key).replace("_", "").lower()
        if plain in ("generationconfig", "options"):  # where Gemini and Ollama keep the cap
            if key not in ("generationConfig", "options") or not isinstance(value, Mapping):
                raise ConfigError(f'In extra_body, write "{key}" as a mapping under "generationConfig" or "options".')
            check_extra_body(value)
        elif plain in _INSTEAD and (plain, value) != ("n", 1):
            raise ConfigError(f'extra_body can\'t set "{key}": a budget could not account for it. {_INSTEAD[plain]}')


def require_type(settings: Mapping[str, object], kind: type | tuple[type, ...], wanted: str) -> None:
    """Refuse any of `settings` that is neither None nor of `kind`, which `wanted` says in words."""
    for name, value in settings.items():
        if value is not None and not isinstance(value, kind):
            raise ConfigError(f"{name} must be {wanted}, not {type(value).__name__}.")  # the value may be a key


def check_headers(headers: Mapping[str, str], owner: str) -> None:
    """Refuse a header that could not be sent, without quoting its value."""
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", str(name), re.ASCII):
            raise ConfigError(f"{name!r} can't be a header's name. Use letters, digits and hyphens.")
        if not isinstance(value, str) or not (value.isascii() and value.isprintable()):
            raise ConfigError(f'The {name} of "{owner}" must be one line of ASCII text. Copy it again.')


def secrets_in(named: Mapping[str, str]) -> list[str]:
    """The values of the headers or variables that are named like a secret, less any scheme such as "Bearer"."""
    secret = re.compile("auth|key|token|secret|passw|cookie", re.IGNORECASE)
    return [str(value).rpartition(" ")[2] for name, value in named.items() if secret.search(str(name))]


def is_placeholder(key: str) -> bool:
    """Whether a key only fills the place of one, as `lm-studio` and `sk-no-key-required` do where none is asked.

    It is one if it has no word but those that such keys are made of. Hiding it would garble honest text.
    """
    return set(re.findall(r"[^\W_]+", key.lower())) <= _PLACEHOLDER_WORDS
