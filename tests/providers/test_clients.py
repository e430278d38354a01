"""`Model(client=...)`, and subclasses that send through `Model`."""

import json
from dataclasses import replace

import anthropic
import httpx2
import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from folkmoot import Agent, Budget
from folkmoot.errors import ConfigError, ModelError
from folkmoot.models import Item, Model, Reply, Request, Tokens
from folkmoot.testing import ScriptedModel
from tests.providers.strict import chat, gemini, messages, ollama, responses
from tests.providers.strict.server import KEY, Fails, Says

HELLO = Request("Be brief.", [Item("user", "Hello")])


class ClassicAzure(chat.Chat):
    model_name = "azure:prod"
    prefix = ""
    route = "/openai/deployments/prod/chat/completions?api-version=2026-06-01"


class CloudClaude(messages.Messages):
    """Messages as Bedrock and Vertex AI serve it: the model is in the path, and the API's version in the body."""

    def read(self, path, seen):
        body = dict(seen.body)
        self.require(path in self.routes and "model" not in body and body.pop("anthropic_version"), f"no route {path}")
        self.require("cache_control" not in body, "cache_control: extra inputs are not permitted")
        seen.body = {**body, "model": "claude-sonnet-5-6"}
        seen.headers.setdefault("anthropic-version", "in the body")
        super().read("/v1/messages", seen)


class Bedrock(CloudClaude):
    model_name = "anthropic:us.anthropic.claude-sonnet-5-6"
    routes = ("/model/us.anthropic.claude-sonnet-5-6/invoke",)


class VertexClaude(CloudClaude):
    routes = tuple(
        f"/projects/p/locations/global/publishers/anthropic/models/claude-sonnet-5-6:{method}"
        for method in ("rawPredict", "streamRawPredict")
    )


class VertexGemini(gemini.Gemini):
    def key_in(self, headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    def read(self, path, seen):
        route = "/v1beta1/projects/p/locations/global/publishers/google/models/"
        self.require(path.startswith(route), f"no route {path}")
        if path.endswith(self.counting_path):
            seen.body = {"generateContentRequest": seen.body}
        super().read(path.replace(route, "/v1beta/models/"), seen)


def eager(url):
    return {"base_url": url, "retry_options": {"attempts": 5, "initial_delay": 0.01}}


# Each is set up to retry, as most are by default.
CLIENTS = {
    chat.Compatible: lambda url: openai.AsyncOpenAI(base_url=url, api_key=KEY),
    responses.Responses: lambda url: openai.AsyncOpenAI(base_url=url, api_key=KEY),
    ClassicAzure: lambda url: openai.AsyncAzureOpenAI(
        azure_endpoint=url, api_version="2026-06-01", azure_ad_token_provider=lambda: KEY
    ),
    messages.Messages: lambda url: anthropic.AsyncAnthropic(base_url=url, auth_token=KEY),
    Bedrock: lambda url: anthropic.AsyncAnthropicBedrock(base_url=url, api_key=KEY, aws_region="us-east-1"),
    VertexClaude: lambda url: anthropic.AsyncAnthropicVertex(
        base_url=url, access_token=KEY, region="global", project_id="p"
    ),
    gemini.Gemini: lambda url: genai.Client(api_key=KEY, http_options=eager(url)),
    VertexGemini: lambda url: genai.Client(
        vertexai=True, project="p", location="global", credentials=Credentials(KEY), http_options=eager(url)
    ),
    ollama.Ollama: lambda url: httpx2.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {KEY}"}),
}


@pytest.fixture(params=CLIENTS, ids=lambda kind: kind.__name__)
async def through_client(request, start):
    """Starts a server with a script, and gives it with a model that reaches it through the user's own client."""
    clients = []

    def connect(script=None, **settings):
        server = start(request.param, script)
        clients.append(CLIENTS[request.param](server.url))
        return server, Model(server.model_name, client=clients[-1], **settings)

    yield connect
    for client in clients:
        closable = getattr(client, "aio", client)
        await (closable.aclose() if hasattr(closable, "aclose") else closable.close())


async def test_a_request_goes_through_the_users_client(through_client):
    server, model = through_client(lambda seen: Says("Good day", usage=(30, 7)), extra_headers={"X-Team": "blue"})
    pieces = []

    replies = [await model.complete(HELLO)]
    if not isinstance(server, Bedrock):  # its streams are in Amazon's binary framing, which the SDK decodes
        replies.append(await model.complete(HELLO, pieces.append))
        assert "".join(pieces) == "Good day"

    assert {(reply.text, reply.tokens) for reply in replies} == {("Good day", Tokens(30, 7))}
    assert {(seen.system, *seen.texts, seen.headers["x-team"]) for seen in server.seen} == {
        ("Be brief.", ("user", "Hello"), "blue")
    }


async def test_the_clients_own_retries_hide_no_attempt_from_the_budget(through_client, monkeypatch):
    monkeypatch.setattr("folkmoot.gates.model.FIRST_BACKOFF_SECONDS", 0.001)
    server, model = through_client([Fails("server"), Fails("server"), "Fine."])

    result = await Agent("a", model).run("Go.", budget=Budget(requests=5))

    assert (result.output, result.usage.requests, server.hits) == ("Fine.", 3, 3)


async def test_a_clients_count_is_never_too_few(through_client):
    _, model = through_client()

    counted, billed = await model.count_tokens(HELLO), (await model.complete(HELLO)).tokens.input

    assert counted is None or billed <= counted <= billed + 20


async def test_the_clients_key_stays_out_of_errors(start):
    async with openai.AsyncOpenAI(base_url=start(chat.Compatible).url, api_key="sk-wrong-0123456789") as client:
        with pytest.raises(ModelError, match=r"Incorrect API key provided: \[key\]"):
            await Agent("a", Model("openai:some-model", client=client)).run("Go.")


async def test_claude_on_a_cloud_is_cached_by_its_blocks_and_keeps_its_thinking(start):
    server = start(Bedrock, [Says("One.", signature="c2ln"), "Two."])
    async with CLIENTS[Bedrock](server.url) as client:
        model = Model(server.model_name, client=client)
        reply = await model.complete(HELLO)
        said = Item("assistant", reply.text, native=reply.native)

        await model.complete(replace(HELLO, items=[*HELLO.items, said, Item("user", "Go on.")]))

    assert (server.seen[1].signatures, json.dumps(server.seen[1].body).count("cache_control")) == (["c2ln"], 2)


def test_a_clouds_client_selects_that_clouds_price():
    client = anthropic.AsyncAnthropicBedrock(api_key="k", aws_region="us-east-1")

    regional = Model("anthropic:us.anthropic.claude-haiku-4-5-20251001-v1:0", client=client).price_at(0)

    assert regional.input > Model("anthropic:claude-haiku-4-5", api_key="k").price_at(0).input


@pytest.mark.parametrize(
    ("name", "settings", "complaint"),
    [
        ("openai:m", {}, r"an async client such as openai\.AsyncOpenAI, not openai\.OpenAI"),
        ("anthropic:m", {}, r"anthropic\.AsyncAnthropic, not openai"),
        ("google:m", {}, r"google\.genai\.Client"),
        ("ollama:m", {}, r"httpx2\.AsyncClient with a base_url"),
        ("local", {}, "takes no client"),
        ("openai:m", {"api_key": "k"}, "has a client"),
    ],
)
def test_a_client_of_the_wrong_kind_is_refused(name, settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        _ = Model(name, client=openai.OpenAI(api_key="k"), **settings).adapter


class Loud(Model):
    async def complete(self, request, on_text=None):
        reply = await super().complete(request, on_text)
        return replace(reply, text=reply.text.upper())


async def test_a_subclass_can_send_through_model_and_has_its_price(start):
    server = start(responses.Responses, [Says("Fine.", usage=(100, 10))])
    model = Loud(server.model_name, base_url=server.url, api_key=KEY)

    result = await Agent("a", model).run("Go.", budget=Budget(usd=1))

    assert (result.output, result.usage.usd) == ("FINE.", server.model().price_at(0).of(Tokens(100, 10)))


async def test_a_subclass_that_sends_through_model_is_told_of_a_missing_key():
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        await Loud("openai:gpt-6-luna").complete(HELLO)


async def test_a_subclass_that_answers_by_itself_needs_no_key_and_reaches_no_provider(start):
    class Canned(Model):
        async def complete(self, request, on_text=None):
            return Reply("Canned.", tokens=Tokens(5, 2))

    server = start(responses.Responses)
    with_key = Canned(server.model_name, base_url=server.url, api_key=KEY)

    for model in (Canned("openai:gpt-6-luna"), with_key, ScriptedModel(["Canned."], name="local")):
        assert (await Agent("a", model).run("Go.", budget=Budget(tokens=2000))).output == "Canned."
    assert server.hits == 0
