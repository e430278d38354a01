"""Chat Completions, on OpenAI or on any compatible server."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from folkmoot.models.chat_format import ChatReader, chat_body
from folkmoot.models.formats import Json
from folkmoot.models.profiles import profile_for
from folkmoot.models.remote import Service
from folkmoot.models.sdk import SdkAdapter
from folkmoot.models.wire import Request

if TYPE_CHECKING:
    from folkmoot.models.base import Model

OPENAI = Service("https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "openai")


class OpenAIChat(SdkAdapter):
    service = OPENAI
    path = "chat/completions"

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        self.profile = profile_for(
            model.profile, "openai" if self.official or re.match(r"o\d|gpt-[5-9]", name) else "generic"
        )

    def body(self, request: Request, stream: bool) -> Json:
        if not self.model.can("json_output"):
            request = replace(request, output=None)
        body = chat_body(request, self.name, self.profile, stream=stream)
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        if self.model.reasoning_effort:
            body["reasoning_effort"] = self.model.reasoning_effort
        return body

    def reader(self) -> ChatReader:
        return ChatReader(self.profile)
