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

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|prompt is too long|exceeds the maximum number of tokens"
    r"|maximum context length|(exceeds?|longer than) (the )?(available )?context|request_too_large"
)
_BILLING = (
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|usage_limit_exceeded"
    r"|billing_(error|hard_limit|not_active)|credit balance is too low|specified (workspace )?API usage limits"
    r"|quotaId[^,]*PerDay"
)
_AUTH = r"API_KEY_INVALID|invalid_api_key|authentication_error"
_REFUSED = r"content_filter|content_policy_violation|invalid_prompt"
_NEVER_OPENED = ("ClientConnectorError", "ConnectionTimeoutError", "InvalidURL", "ConnectError", "ConnectTimeout")

_NEXT_STEP: dict[ModelFault, str] = {
    "auth": "Check the API key, and that it may use this model.",
    "bad-request": "Check the model's settings. A compatible server may need Model(profile=...).",
    "billing": "Add credit or raise the account's limit with the provider.",
    "overflow": "Give its true window as Model(context_window=...), or shorten the task.",
    "rate-limit": "Wait and resume, or lower Model(concurrency=...).",
    "refused": "Reword the task or the instructions.",
    "server": "Try again later, or give the model a fallback.",
    "timeout": "Try again later, or give the model a fallback.",
    "unknown-model": "Check the model's name and base URL.",
}


def provider_error(body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> ModelError:
    """The error for a provider's error `body`. Without a `status` it came after HTTP 200, so it may be billed."""
    headers = headers or {}
    said = body if isinstance(body, str) else json.dumps(body)
    detail = body.get("error") or body if isinstance(body, dict) else body
    message = detail.get("message") or said if isinstance(detail, dict) else detail or said
    inner = detail.get("code") if isinstance(detail, dict) else None
    code = _kind(status or (inner if isinstance(inner, int) and inner >= 400 else None), said)
    wait = _wait(headers, said)
    # OpenRouter's 402 comes with a wait when credit is only held by requests in flight.
    retry = code in ("rate-limit", "server", "timeout") or (status == 402 and wait is not None)
    if code != "billing" and headers.get("x-should-retry") in ("true", "false"):
        retry = headers["x-should-retry"] == "true"
    opening = f"The provider answered HTTP {status}" if status else "The provider's reply held an error"
    # Only whole words are dropped: half a key would slip past redaction.
    reason = (
        textwrap.shorten(encodable(str(message)), 2000, break_on_hyphens=False, break_long_words=False).rstrip(".")
        or "no reason given"
    )
    # A gateway that gave up waiting can't tell whether the model behind it went on to answer.
    billed = status in (None, 504, 524)
    text = f"{opening}: {reason}. {_NEXT_STEP[code]}"
    return ModelError(text, code, retry=retry, retry_after=wait, billed=billed, status=status)


async def raise_for_status(response: Any) -> None:
    """An httpx response hook, for the SDKs whose own errors lose the headers or the body."""
    if not response.is_success:
        await response.aread()
        body = response.text
        with suppress(ValueError):
            body = json.loads(body)
        raise provider_error(body, response.status_code, response.headers)


def _kind(status: int | None, said: str) -> ModelFault:
    def says(words: str) -> bool:
        return re.search(words, said, re.IGNORECASE) is not None

    if status == 402 or says(_BILLING):
        return "billing"
    if status == 429 or says("rate_limit_(error|exceeded)"):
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
        return "bad-request" if says("invalid_request_error") else "server"
    return "server" if status == 409 or status >= 500 else "bad-request"


def _wait(headers: Mapping[str, str], said: str) -> float | None:
    seconds = math.nan
    with suppress(ValueError, OverflowError):
        if value := headers.get("retry-after-ms"):
            seconds = float(value) / 1000
        elif value := headers.get("retry-after"):
            seconds = parsedate_to_datetime(value).timestamp() - time.time() if ":" in value else float(value)
        elif delay := re.search(r'"retryDelay":\s*"([\d.]+)s"', said):
            seconds = float(delay[1])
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
    return ModelError(
        f"The reply stopped before its end. {_NEXT_STEP['server']}", "connection", retry=True, billed=True
    )


@contextmanager
def reading_reply() -> Iterator[None]:
    """Blame the server for a reply that lacks the shape that its API promises."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"The reply is not in this API's format ({type(error).__name__}: {error}). Check the base URL.",
            retry=True,
            billed=True,
        ) from None
