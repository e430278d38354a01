"""Which of OpenAI's two APIs serves a model that is named `openai:` or `azure:`."""

from __future__ import annotations

import os
import re

from folkmoot.models.adapter import Adapter
from folkmoot.models.providers.openai_chat import AZURE, Azure, OpenAIChat, azure_url
from folkmoot.models.providers.responses import OpenAIResponses
from folkmoot.models.settings import Settings


class AzureResponses(OpenAIResponses):
    """Responses on Azure's v1 API."""

    service = AZURE

    def full_url(self, url: str) -> str:
        return azure_url(url)


def on_openai(model: Settings, name: str) -> Adapter:
    """Responses at home. Any other address gets Chat Completions, which is what compatible servers speak."""
    has_address = model.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
    if model.client is None and not has_address:
        return OpenAIResponses(model, name)
    chat = OpenAIChat(model, name)
    is_openais_own = chat.official or re.fullmatch(AZURE.hosts, chat.host)
    return OpenAIResponses(model, name) if is_openais_own and _needs_responses(chat) else chat


def on_azure(model: Settings, name: str) -> Adapter:
    """Chat Completions, which every deployment has, unless the model's family needs Responses."""
    chat = Azure(model, name)
    return AzureResponses(model, name) if _needs_responses(chat) else chat


def _needs_responses(chat: OpenAIChat) -> bool:
    return chat.facts.api == "responses" and chat.model.profile is None  # a profile asks for Chat Completions
