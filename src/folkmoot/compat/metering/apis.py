"""The paid APIs that other frameworks call: how to know each by its URL, and where it keeps what a budget needs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from folkmoot.models import Model, Reply
from folkmoot.models.formats import Json, Reader
from folkmoot.models.profiles import Profile
from folkmoot.models.providers.openai_chat import OpenAIChat
from folkmoot.models.providers.remote import Remote
from folkmoot.usage import Tokens

# The kinds of tool that the program runs itself. Any other is the provider's, and reads as much as it likes.
_OPENAI_CLIENT_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
_ANTHROPIC_CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "memory_")


class Api:
    """One wire format.

    Attributes:
        path: Matches the end of its URL's path, and may name the `model`.
        provider: The prefix of our own adapter for it, which knows its prices, overheads and replies.
        history: The field of a request that holds the conversation.
        cap_paths: Where a request may give its output cap.
        choices_path: Where a request may ask for several replies.
        server_side: Fields that bring in text which the request doesn't hold, or a bill which the reply doesn't.
    """

    path: str
    provider: str
    history: str
    cap_paths: tuple[tuple[str, ...], ...] = ()
    choices_path: tuple[str, ...] = ()
    server_side: tuple[str, ...] = ()

    def is_request(self, body: Json) -> bool:
        """Whether the body is this API's, and not that of another service with the same path."""
        return self.history in body

    def messages(self, body: Json) -> list[Any]:
        """The conversation, as a list."""
        given = body.get(self.history) or []
        return given if isinstance(given, list) else [{"role": "user", "content": given}]

    def cap_path(self, model: Model) -> tuple[str, ...]:
        """Where to put a cap in a request that has none."""
        return self.cap_paths[0]

    def thinking_tokens(self, body: Json) -> int:
        """The part of the cap that the request sets aside to think with, and that a lower cap must still exceed."""
        return 0

    def unbounded(self, body: Json) -> Iterator[str]:
        """The settings whose cost can't be known beforehand, by name."""
        yield from (f'"{field}"' for field in self.server_side if body.get(field) not in (None, False, []))

    def lacks_usage(self, body: Json, model: Model) -> bool:
        """Whether its stream would report no usage unless we ask."""
        return False

    def reader(self, body: Json, model: Model) -> Reader:
        """What reads its reply: the very reader that our own agents use."""
        assert isinstance(model.adapter, Remote)
        return model.adapter.reader(body)

    def is_ending(self, event: Json) -> bool:
        """Whether this event of a stream tells the program that the reply is over."""
        return True


class ChatCompletions(Api):
    """OpenAI's first chat API, which Azure's and most other servers copy."""

    path = r"(/deployments/(?P<model>[^/]+))?/chat/completions"
    provider = "openai-chat"
    history = "messages"
    cap_paths = (("max_completion_tokens",), ("max_tokens",))
    choices_path = ("n",)
    server_side = ("web_search_options", "search_parameters", "data_sources", "plugins", "prediction", "audio")

    def cap_path(self, model: Model) -> tuple[str, ...]:
        return (_profile(model).cap_field,)

    def unbounded(self, body: Json) -> Iterator[str]:
        yield from super().unbounded(body)
        yield from _hosted_tools(body, _OPENAI_CLIENT_TOOLS)

    def lacks_usage(self, body: Json, model: Model) -> bool:
        has_asked = (body.get("stream_options") or {}).get("include_usage")
        return bool(body.get("stream") and not has_asked and _profile(model).stream_options)

    def is_ending(self, event: Json) -> bool:
        return any(choice.get("finish_reason") for choice in event.get("choices") or ())


class Responses(Api):
    """OpenAI's Responses API."""

    path = r"(/deployments/(?P<model>[^/]+))?/responses"
    provider = "openai-responses"
    history = "input"
    cap_paths = (("max_output_tokens",),)
    server_side = ("conversation", "prompt", "background")

    def is_request(self, body: Json) -> bool:
        return "model" in body or "prompt" in body

    def unbounded(self, body: Json) -> Iterator[str]:
        yield from super().unbounded(body)
        yield from _hosted_tools(body, _OPENAI_CLIENT_TOOLS)
        if (body.get("reasoning") or {}).get("mode") == "pro":
            yield 'the reasoning mode "pro"'

    def is_ending(self, event: Json) -> bool:
        return event.get("type") in ("response.completed", "response.incomplete", "response.failed")


class Messages(Api):
    """Anthropic's Messages API, at Anthropic and on Vertex AI."""

    path = r"/v1/messages|/publishers/anthropic/models/(?P<model>(?!count-tokens)[^/:]+):(raw|streamRaw)Predict"
    provider = "anthropic"
    history = "messages"
    cap_paths = (("max_tokens",),)
    server_side = ("mcp_servers", "container")

    def thinking_tokens(self, body: Json) -> int:
        return int((body.get("thinking") or {}).get("budget_tokens") or 0)

    def unbounded(self, body: Json) -> Iterator[str]:
        yield from super().unbounded(body)
        yield from _hosted_tools(body, _ANTHROPIC_CLIENT_TOOLS)

    def is_ending(self, event: Json) -> bool:
        return event.get("type") == "message_delta"


class Gemini(Api):
    """Google's Gemini API, at Google and on Vertex AI."""

    path = r"/(models|tunedModels|endpoints)/(?P<model>[^/:]+):(generate|streamGenerate)Content"
    provider = "google"
    history = "contents"
    cap_paths = (("generationConfig", "maxOutputTokens"), ("generation_config", "max_output_tokens"))
    choices_path = ("generationConfig", "candidateCount")
    server_side = ("cachedContent", "cached_content")

    def unbounded(self, body: Json) -> Iterator[str]:
        yield from super().unbounded(body)
        kinds = (kind for tool in body.get("tools") or () for kind in tool)
        yield from (f'the hosted tool "{kind}"' for kind in kinds if not kind.startswith("function"))
        modalities = (body.get("generationConfig") or {}).get("responseModalities") or ()
        yield from (f"{modality.lower()} output" for modality in modalities if modality.upper() != "TEXT")

    def is_ending(self, event: Json) -> bool:
        return any(candidate.get("finishReason") for candidate in event.get("candidates") or ())


class OllamaChat(Api):
    """Ollama's own chat API."""

    path = "/api/chat"
    provider = "ollama"
    history = "messages"
    cap_paths = (("options", "num_predict"),)

    def is_request(self, body: Json) -> bool:
        return "model" in body and self.history in body

    def is_ending(self, event: Json) -> bool:
        return bool(event.get("done"))


class OllamaGenerate(OllamaChat):
    """Ollama's API for one prompt."""

    path = "/api/generate"
    history = "prompt"

    def reader(self, body: Json, model: Model) -> Reader:
        return _GenerateReader(super().reader(body, model))


class Embeddings(Api):
    """OpenAI's embeddings API. Like those below, it has no output to cap."""

    path = r"(/deployments/(?P<model>[^/]+))?(?<!/api)(?<!/images)/embeddings"
    provider = "openai-chat"
    history = "input"

    def reader(self, body: Json, model: Model) -> Reader:
        return _EmbeddingsReader()


class OllamaEmbeddings(Embeddings):
    """Ollama's embeddings API, and its older form."""

    path = "/api/embed(dings)?"
    provider = "ollama"

    def is_request(self, body: Json) -> bool:
        return "model" in body


class GeminiEmbeddings(Embeddings):
    """Gemini's embeddings API."""

    path = r"/models/(?P<model>[^/:]+):(embedContent|batchEmbedContents)"
    provider = "google"
    history = "requests"

    def is_request(self, body: Json) -> bool:
        return True


class Unknown(Api):
    """What else the official SDKs can pay for. It is counted as a request and recorded, but has no bound or price."""

    path = (
        r"/(?P<model>images/\w+|audio/(speech|transcriptions|translations)|videos(/[^/]+/\w+)?|(?<!chat/)completions"
        r"|complete|batches|runs|submit_tool_outputs|fine_tuning/jobs|responses/compact|interactions|cachedContents"
        r"|batchPredictionJobs|tuningJobs|invoke(-with-response-stream)?"
        r"|[^/:]+:(predict|predictLongRunning|batchGenerateContent|asyncBatchEmbedContent))"
    )
    provider = "openai-chat"
    history = ""

    def reader(self, body: Json, model: Model) -> Reader:
        return _SilentReader()

    def is_ending(self, event: Json) -> bool:
        return False


_APIS = [
    (re.compile(f"(?:{api.path})/?$"), api())
    for api in (
        *(ChatCompletions, Responses, Messages, Gemini, OllamaChat, OllamaGenerate),
        *(Embeddings, OllamaEmbeddings, GeminiEmbeddings, Unknown),
    )
]


def find_api(path: str) -> tuple[Api, re.Match[str]] | None:
    """The API that a POST to `path` may be a call to."""
    for pattern, api in _APIS:
        if found := pattern.search(path):
            return api, found
    return None


def _profile(model: Model) -> Profile:
    assert isinstance(model.adapter, OpenAIChat)
    return model.adapter.profile


def _hosted_tools(body: Json, client_kinds: tuple[str, ...]) -> Iterator[str]:
    kinds = (tool.get("type") or "custom" for tool in body.get("tools") or ())
    return (f'the hosted tool "{kind}"' for kind in kinds if not kind.startswith(client_kinds))


class _GenerateReader(Reader):
    def __init__(self, chat: Reader) -> None:
        super().__init__()
        self._chat = chat

    def feed(self, event: Json) -> str:
        return self._chat.feed({**event, "message": {"content": event.get("response")}})

    def reply(self) -> Reply:
        return self._chat.reply()


class _EmbeddingsReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._count = 0

    def feed(self, event: Json) -> str:
        usage = event.get("usage") or event.get("usageMetadata") or event
        counts = (usage.get(field) for field in ("prompt_tokens", "promptTokenCount", "prompt_eval_count"))
        self._count = int(next(filter(None, counts), 0))
        return ""

    def reply(self) -> Reply:
        return Reply(tokens=Tokens(self._count) if self._count else None)


class _SilentReader(Reader):
    def feed(self, event: Json) -> str:
        return ""

    def reply(self) -> Reply:
        return Reply()
