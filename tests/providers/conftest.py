from contextlib import ExitStack

import pytest

from tests.providers.strict import chat, gemini, messages, ollama, responses

# One server for each adapter, and then those that differ from the first only by a profile.
APIS = [chat.Chat, responses.Responses, messages.Messages, gemini.Gemini, ollama.Ollama]
PROFILES = [chat.Azure, chat.Compatible, chat.Vllm, chat.LlamaCpp, chat.DeepSeek, chat.Mistral, chat.OpenRouter]


@pytest.fixture
def start():
    """Starts a strict server of the given kind."""
    with ExitStack() as servers:

        def start(kind, *script, **options):
            server = kind(*script, **options)
            servers.callback(server.close)
            return server

        yield start


@pytest.fixture(params=APIS + PROFILES, ids=lambda kind: kind.__name__)
def provider(request):
    return request.param


@pytest.fixture(params=APIS, ids=lambda kind: kind.__name__)
def api(request):
    return request.param


@pytest.fixture(params=["whole", "streamed"])
def on_text(request):
    return None if request.param == "whole" else lambda text: None
