"""AutoGen lets the OpenAI SDK's exceptions through, and programs catch them by type."""

from folkmoot.errors import ModelError

_KINDS = {
    "auth": ("AuthenticationError", 401),
    "bad-request": ("BadRequestError", 400),
    "billing": ("RateLimitError", 429),
    "overflow": ("BadRequestError", 400),
    "rate-limit": ("RateLimitError", 429),
    "refused": ("BadRequestError", 400),
    "server": ("InternalServerError", 500),
    "unknown-model": ("NotFoundError", 404),
}


def as_openai_error(error: ModelError) -> Exception:
    """The SDK's exception for this kind of fault, with our message. It is the same when the fault is replayed."""
    import httpx2
    import openai

    request = httpx2.Request("POST", "/chat/completions")  # without the URL and headers, which may hold a key
    if error.code == "connection":
        return openai.APIConnectionError(message=str(error), request=request)
    if error.code == "timeout":
        return openai.APITimeoutError(request)
    if error.code not in _KINDS:
        return openai.APIError(str(error), request, body=None)
    name, status = _KINDS[error.code]
    translated: Exception = getattr(openai, name)(
        str(error), response=httpx2.Response(status, request=request), body=None
    )
    return translated
