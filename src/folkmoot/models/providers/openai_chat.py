"""Chat Completions: on OpenAI, on Azure, and on the servers that copy it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from folkmoot.models.formats import Json
from folkmoot.models.known import OPENAI_REASONING, is_named
from folkmoot.models.profiles import PROFILES, Profile, profile_for
from folkmoot.models.providers.chat_format import ChatReader, chat_body
from folkmoot.models.providers.remote import Service
from folkmoot.models.providers.sdk import SdkAdapter
from folkmoot.models.wire import Request

if TYPE_CHECKING:
    from folkmoot.models.base import Model

OPENAI = Service(
    "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "openai", r"(\w+\.)?api\.openai\.com"
)
_AZURE_HOSTS = r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com"


class OpenAIChat(SdkAdapter):
    service = OPENAI
    path = "chat/completions"
    has_profiles = True
    usual_profile = ""

    def __init__(self, model: Model, name: str) -> None:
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
        if self.official or re.match(OPENAI_REASONING, self.name):  # these reject `max_tokens`, even behind a proxy
            return PROFILES["openai"]
        return Profile(format_with_tools=self.name.startswith("gpt-4"))

    def body(self, request: Request, stream: bool) -> Json:
        if request.output and not self.model.can("json_output"):
            request = replace(request, output=None)
        body = chat_body(request, self.name, self.profile, stream=stream)
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        if self.model.reasoning_effort:
            body["reasoning_effort"] = self.model.reasoning_effort
        if self.profile.cache_control and is_named(self.name, "claude"):
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def reader(self, body: Json) -> ChatReader:
        return ChatReader(self.profile)


class Azure(OpenAIChat):
    """The name is a deployment's. Azure's v1 API needs no API version, and takes a key or an Entra token alike."""

    service = Service("", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT", "azure", _AZURE_HOSTS)
    usual_profile = "openai"

    def full_url(self, url: str) -> str:
        return re.sub(r"(/openai(/v1|/deployments/[^/]+)?)?/*$", "", url, count=1) + "/openai/v1"


class DeepSeek(OpenAIChat):
    service = Service("https://api.deepseek.com", ("DEEPSEEK_API_KEY",), "", "deepseek", r"api\.deepseek\.com")
    usual_profile = "deepseek"


class Mistral(OpenAIChat):
    service = Service("https://api.mistral.ai/v1", ("MISTRAL_API_KEY",), "", "mistral", r"\w+\.mistral\.ai")
    usual_profile = "mistral"


class OpenRouter(OpenAIChat):
    service = Service("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "", "openrouter", r"openrouter\.ai")
    usual_profile = "openrouter"


class Vllm(OpenAIChat):
    service = Service("http://127.0.0.1:8000/v1")
    usual_profile = "vllm"


class LlamaServer(OpenAIChat):
    service = Service("http://127.0.0.1:8080/v1")
    usual_profile = "llama.cpp"
