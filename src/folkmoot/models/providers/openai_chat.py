"""Chat Completions: on OpenAI, on Azure, and on the servers that copy it."""

from __future__ import annotations

import re
from dataclasses import replace

from folkmoot.models.facts import is_named
from folkmoot.models.formats import Json, cache_control
from folkmoot.models.profiles import PROFILES, Profile, profile_for
from folkmoot.models.providers.chat_format import ChatReader, chat_body
from folkmoot.models.providers.remote import Service
from folkmoot.models.providers.sdk import OpenAIAdapter
from folkmoot.models.settings import Settings
from folkmoot.models.wire import Request

OPENAI = Service(
    "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "openai", r"(\w+\.)?api\.openai\.com"
)
AZURE = Service(
    "",
    ("AZURE_OPENAI_API_KEY",),
    "AZURE_OPENAI_ENDPOINT",
    "azure",
    r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
)


def azure_url(url: str) -> str:
    """Azure's v1 API, from any address of the resource. It needs no API version, and takes a key or a token alike."""
    return re.sub(r"(/openai(/v1|/deployments/[^/]+)?)?/*$", "", url, count=1) + "/openai/v1"


class OpenAIChat(OpenAIAdapter):
    """OpenAI's Chat Completions, or any server at a base URL. The profile follows from the host or the model."""

    service = OPENAI
    path = "chat/completions"
    has_profiles = True
    usual_profile = ""

    def __init__(self, model: Settings, name: str) -> None:
        super().__init__(model, name)
        self.profile = profile_for(model.profile, self._guess_profile())
        if self.profile.cap_field == "max_completion_tokens":
            self.min_output_tokens = 16

    def _guess_profile(self) -> Profile:
        if self.usual_profile:
            return PROFILES[self.usual_profile]
        for known in (Azure, DeepSeek, Mistral, OpenRouter):
            if re.fullmatch(known.service.hosts, self.host):
                return PROFILES[known.usual_profile]
        if self.official or self.facts.cap_field == "max_completion_tokens":  # which holds behind a proxy too
            return PROFILES["openai"]
        return Profile(format_with_tools=self.name.startswith("gpt-4"))

    def body(self, request: Request, stream: bool) -> Json:
        if request.output and not self.can("json_output"):
            request = replace(request, output=None)
        body = chat_body(request, self.name, self.profile, stream=stream)
        if self.temperature is not None:
            body["temperature"] = self.temperature
        if self.effort:
            body["reasoning_effort"] = self.effort
        if self.profile.cache_control and is_named(self.known_as, "claude"):
            self._ask_to_cache(body)
        return body

    def _ask_to_cache(self, body: Json) -> None:
        """Have Claude cache the whole prompt for the next turn, and the instructions alone for the next task."""
        control = cache_control(self.model.extra_body)
        if control:
            body["cache_control"] = control
            first = body["messages"][0]
            if first["role"] == "system":
                first["content"] = [{"type": "text", "text": first["content"], "cache_control": control}]

    def reader(self, body: Json) -> ChatReader:
        return ChatReader(self.profile, body.get(self.profile.cap_field))


class Azure(OpenAIChat):
    """The name is a deployment's."""

    service = AZURE
    usual_profile = "openai"

    def full_url(self, url: str) -> str:
        return azure_url(url)


class DeepSeek(OpenAIChat):
    """DeepSeek's own API."""

    service = Service("https://api.deepseek.com", ("DEEPSEEK_API_KEY",), "", "deepseek", r"api\.deepseek\.com")
    usual_profile = "deepseek"


class Mistral(OpenAIChat):
    """Mistral's own API."""

    service = Service("https://api.mistral.ai/v1", ("MISTRAL_API_KEY",), "", "mistral", r"\w+\.mistral\.ai")
    usual_profile = "mistral"


class OpenRouter(OpenAIChat):
    """OpenRouter, where a name is `maker/model`."""

    service = Service("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "", "openrouter", r"openrouter\.ai")
    usual_profile = "openrouter"
    maps_efforts = True


class Vllm(OpenAIChat):
    """A vLLM server, by default on this machine."""

    service = Service("http://127.0.0.1:8000/v1")
    usual_profile = "vllm"


class LlamaServer(OpenAIChat):
    """llama.cpp's server, by default on this machine."""

    service = Service("http://127.0.0.1:8080/v1")
    usual_profile = "llama.cpp"
