"""Turning what went wrong at a provider into a `ModelError` with a next step.

Providers disagree on status codes and on where an error's code sits, and gateways wrap one error in another. So the
kind of fault is read from the status together with telltale words anywhere in the body.
"""

from __future__ import annotations

import json
import math
import re
import textwrap
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

from folkmoot.errors import ModelError, ModelFault
from folkmoot.messages import encodable

_OVERFLOW = "|".join(
    [
        r"context[_ ]length[_ ]exceeded|context_window_exceeded|exceed_context_size|request_too_large",  # codes
        r"maximum context length|reduce the length of the messages",  # OpenAI and its copies; Groq, Cerebras
        r"(prompt|input) (is )?too long|too many input tokens",  # Anthropic, Bedrock, Ollama, Z.ai
        r"exceeds the maximum number of tokens",  # Gemini
        r"maximum prompt length",  # xAI
        r"(exceed(s|ed)?|(longer|greater) than) (the |this )?(model's |model |available |max |maximum )*context",
        r"exceeds the maximum allowed (input )?length|longer than the maximum model length",  # SGLang, vLLM
        r"exceeded model token limit|context window exceeds limit",  # Kimi, MiniMax
        r"range of input length should be|prompt exceeds max length",  # Alibaba, Z.ai
        r"token count of \d+ exceeds the limit|input tokens exceed the configured limit",  # Copilot, OpenAI
        r"`max_new_tokens` must be <=",  # Hugging Face's TGI
    ]
)
_BILLING = (
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|usage_limit_exceeded"
    r"|billing_(error|hard_limit|not_active)|credit balance is too low|specified (workspace )?API usage limits"
    r"|quotaId[^,]*PerDay"
)
_AUTH = r"API_KEY_INVALID|invalid_api_key|authentication_error"
_REFUSED = r"content_filter|content_policy_violation|invalid_prompt"
# The server could not parse what the model wrote, and the next sample may well parse.
_BAD_SAMPLE = r"tool_use_failed|json_validate_failed|output_parse_failed"
_OVERLOADED = r"overloaded|slow_down|\bUNAVAILABLE\b|service_unavailable"
# As in "try again in 1m12.5s", "retry after 8 seconds" and Gemini's "retryDelay": "7s".
_SPAN = r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|s|m|h)"
_WAIT_IN_WORDS = rf'(?:try again in |retry (?:after|in) |"retryDelay":\s*")((?:{_SPAN})+)(?!illi)'
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NEVER_OPENED = ("ClientConnectorError", "ConnectionTimeoutError", "InvalidURL", "ConnectError", "ConnectTimeout")

_NEXT_STEP: dict[ModelFault, str] = {
    "auth": "Check the API key, and that it may use this model.",
    "bad-output": "Resume to ask again, or simplify the tools' arguments.",
    "bad-request": "Check the model's settings. A compatible server may need Model(profile=...).",
    "billing": "Add credit or raise the account's limit with the provider.",
    "overflow": "Give its true window as Model(context_window=...), or shorten the task.",
    "rate-limit": "Wait and resume, or lower Model(concurrency=...).",
    "refused": "Reword the task or the instructions.",
    "server": "Try again later, or give the model a fallback.",
    "timeout": "Try again later, or give the model a fallback.",
    "unknown-model": "Check the model's name and base URL.",
}
_USE_RESPONSES = 'Name it as "openai-responses:NAME" or, for an Azure deployment, give its model as Model(family=...).'


def provider_error(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None, *, began: bool = True
) -> ModelError:
    """The error for a provider's error `body`.

    Without a `status` it came after HTTP 200, so it may be billed. It is not if the provider turned the request away
    and no output `began`.
    """
    headers = headers or {}
    said = body if isinstance(body, str) else json.dumps(body)
    detail = _detail(body)
    inner = detail.get("code") if isinstance(detail, dict) else None
    meant_status = status or (inner if isinstance(inner, int) and inner >= 400 else None)
    code = _kind(meant_status, said)
    wait = _wait(headers, said)
    # OpenRouter's 402 comes with a wait when credit is only held by requests in flight.
    retry = code in ("rate-limit", "server", "timeout", "bad-output") or (status == 402 and wait is not None)
    if code not in ("billing", "bad-output") and headers.get("x-should-retry") in ("true", "false"):
        retry = headers["x-should-retry"] == "true"
    if status:
        # A gateway that gave up waiting can't tell whether the model behind it went on to answer.
        billed = status in (504, 524)
    else:
        is_overloaded = meant_status in (503, 529) or re.search(_OVERLOADED, said, re.IGNORECASE)
        turned_away = is_overloaded or code in ("auth", "billing", "overflow", "rate-limit", "unknown-model")
        billed = began or not turned_away
    opening = f"The provider answered HTTP {status}" if status else "The provider's reply held an error"
    wants_responses = code == "bad-request" and "v1/responses" in said
    text = f"{opening}: {_reason(detail, said)}. {_USE_RESPONSES if wants_responses else _NEXT_STEP[code]}"
    return ModelError(text, code, retry=retry, retry_after=wait, billed=billed, status=status)


def _detail(body: Any) -> Any:
    if isinstance(body, list) and len(body) == 1:  # Google's Chat Completions puts its error in a list
        return _detail(body[0])
    return body.get("error") or body if isinstance(body, dict) else body


def _reason(detail: Any, said: str) -> str:
    """The provider's own words, and those of the provider behind it where a gateway passes them on."""
    message = str((detail.get("message") if isinstance(detail, dict) else detail) or said)
    metadata = detail.get("metadata") if isinstance(detail, dict) else None
    if isinstance(metadata, dict) and metadata.get("raw"):
        message = f"{message.rstrip('.')}. {metadata.get('provider_name') or 'Its host'} said: {metadata['raw']}"
    # Only whole words are dropped: half a key would slip past redaction.
    shortened = textwrap.shorten(encodable(message), 2000, break_on_hyphens=False, break_long_words=False)
    return shortened.rstrip(".") or "no reason given"


def rejection(text: str, status: int, headers: Mapping[str, str]) -> ModelError:
    """The error for an HTTP rejection whose body may or may not be JSON."""
    try:
        return provider_error(json.loads(text), status, headers)
    except ValueError:
        return provider_error(text, status, headers)


def _kind(status: int | None, said: str) -> ModelFault:
    def says(words: str) -> bool:
        return re.search(words, said, re.IGNORECASE) is not None

    if says(_BAD_SAMPLE):  # first, as such a body quotes the model, which may have written anything
        return "bad-output"
    if status == 402 or says(_BILLING):
        return "billing"
    if status == 429 or says("rate_limit_(error|exceeded)|too_many_requests|throttlingException"):
        return "rate-limit"
    if status == 413 or says(_OVERFLOW):
        return "overflow"
    if status in (401, 403) or says(_AUTH):
        return "auth"
    if status == 404 or says("model_not_found|invalid_model|not a valid model|Model Not Exist"):
        return "unknown-model"
    if says(_REFUSED):
        return "refused"
    if status in (408, 504, 524):
        return "timeout"
    if status is None:
        return "bad-request" if says("invalid_request_error") and not says(_OVERLOADED) else "server"
    return "server" if status == 409 or status >= 500 else "bad-request"


def _wait(headers: Mapping[str, str], said: str) -> float | None:
    seconds = math.nan
    with suppress(ValueError, OverflowError):
        if value := headers.get("retry-after-ms"):
            seconds = float(value) / 1000
        elif value := headers.get("retry-after"):
            seconds = parsedate_to_datetime(value).timestamp() - time.time() if ":" in value else float(value)
        elif phrase := re.search(_WAIT_IN_WORDS, said, re.IGNORECASE):
            seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_SPAN, phrase[1].lower()))
    return max(seconds, 0) if math.isfinite(seconds) else None


def connection_error(error: BaseException, host: str) -> ModelError:
    """The error for a failed exchange. Only one that never connected is sure to have cost nothing."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    reason = next((str(cause) for cause in reversed(causes) if str(cause)), type(error).__name__).rstrip(".")
    # Only the socket library's own error will do: the SDKs report a dropped connection as a failure to connect.
    root = next((cause for cause in causes if type(cause).__module__.startswith(("aiohttp", "httpcore"))), None)
    if any(kind.__name__ in _NEVER_OPENED for kind in type(root).__mro__):
        step = "Check the base URL, the network, and that the server is running."
        return ModelError(f"Can't connect to {host}: {reason}. {step}", "connection", retry=True)
    message = f"The connection to {host} broke: {reason}. {_NEXT_STEP['server']}"
    return ModelError(message, "connection", retry=True, billed=True)


def unfinished() -> ModelError:
    """The error for a stream that ended before its last event."""
    return ModelError(
        f"The reply stopped before its end. {_NEXT_STEP['server']}", "connection", retry=True, billed=True
    )


SHAPE_ERRORS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def misshapen(error: Exception) -> ModelError:
    """The fault of a server whose reply lacks the shape that its API promises, as one of `SHAPE_ERRORS` shows."""
    problem = f"The reply is not in this API's format ({type(error).__name__}: {error}). Check the base URL."
    return ModelError(problem, retry=True, billed=True)


@contextmanager
def reading_reply() -> Iterator[None]:
    """Blame the server for a reply that is `misshapen`."""
    try:
        yield
    except SHAPE_ERRORS as error:
        raise misshapen(error) from None
