"""AutoGen lets the OpenAI SDK's exceptions through, and programs catch them by type."""

from folkmoot.errors import ModelError

_BY_STATUS = {
    400: "BadRequestError",
    401: "AuthenticationError",
    403: "PermissionDeniedError",
    404: "NotFoundError",
    409: "ConflictError",
    422: "UnprocessableEntityError",
    429: "RateLimitError",
}


def as_openai_error(error: ModelError) -> Exception:
    """The SDK's exception for this kind of fault, with our message. It is the same when the fault is replayed."""
    import httpx2
    import openai

    request = httpx2.Request("POST", "/chat/completions")  # without the URL and headers, which may hold a key
    if status := error.status:
        kind = getattr(openai, _BY_STATUS.get(status, "InternalServerError" if status >= 500 else "APIStatusError"))
        rejection: Exception = kind(str(error), response=httpx2.Response(status, request=request), body=None)
        return rejection
    if error.code == "connection":
        return openai.APIConnectionError(message=str(error), request=request)
    if error.code == "timeout":
        return openai.APITimeoutError(request)
    return openai.APIError(str(error), request, body=None)
