"""The SDK that the first argument names: sync and async, whole and streamed."""

import asyncio
import os
import sys


def said(text):
    return [{"role": "user", "content": text}]


def on_openai():
    from openai import AsyncOpenAI, OpenAI

    def ask(client, text, **options):
        return client.chat.completions.create(model="gpt-6-luna", messages=said(text), **options)

    async def later():
        print((await ask(AsyncOpenAI(), "Three.")).to_dict())
        print([chunk.to_dict() async for chunk in await ask(AsyncOpenAI(), "Four.", stream=True)])

    print(ask(OpenAI(), "One.").to_dict())
    print([chunk.to_dict() for chunk in ask(OpenAI(), "Two.", stream=True)])
    return later


def on_responses():
    from openai import AsyncOpenAI, OpenAI

    def ask(client, text, **options):
        return client.responses.create(model="gpt-6-luna", input=text, **options)

    async def later():
        print((await ask(AsyncOpenAI(), "Three.", previous_response_id=first.id)).to_dict())
        print([event.to_dict() async for event in await ask(AsyncOpenAI(), "Four.", stream=True)])

    first = ask(OpenAI(), "One.")
    print(first.to_dict())
    print([event.to_dict() for event in ask(OpenAI(), "Two.", stream=True)])
    return later


def on_anthropic():
    from anthropic import Anthropic, AsyncAnthropic

    def request(text):
        return {"model": "claude-haiku-5-5", "max_tokens": 2000, "messages": said(text)}

    async def later():
        print((await AsyncAnthropic().messages.create(**request("Three."))).to_dict())
        async with AsyncAnthropic().messages.stream(**request("Four.")) as stream:
            print([text async for text in stream.text_stream])

    print(Anthropic().messages.create(**request("One.")).to_dict())
    with Anthropic().messages.stream(**request("Two.")) as stream:
        print(list(stream.text_stream))
    return later


def on_google():
    from google.genai import Client

    client, model = Client(), "gemini-3.5-flash-lite"

    async def later():
        print((await client.aio.models.generate_content(model=model, contents="Three.")).text)
        print([part.text async for part in await client.aio.models.generate_content_stream(model=model, contents="4.")])
        await client.aio.aclose()

    print(client.models.generate_content(model=model, contents="One.").text)
    print([part.text for part in client.models.generate_content_stream(model=model, contents="Two.")])
    return later


def on_ollama():
    from ollama import AsyncClient, Client

    async def later():
        print(await AsyncClient().chat("llama3", said("Three.")))
        print([part async for part in await AsyncClient().chat("llama3", said("Four."), stream=True)])

    print(Client().chat("llama3", said("One.")))
    print(list(Client().chat("llama3", said("Two."), stream=True)))
    return later


def on_azure():
    from azure.ai.inference import ChatCompletionsClient, aio
    from azure.core.credentials import AzureKeyCredential

    where = os.environ["PROVIDER_URL"], AzureKeyCredential(os.environ["OPENAI_API_KEY"])

    async def later():
        async with aio.ChatCompletionsClient(*where, model="gpt-6-luna") as client:
            print((await client.complete(messages=said("Three."))).as_dict())
            print([update.as_dict() async for update in await client.complete(messages=said("Four."), stream=True)])

    client = ChatCompletionsClient(*where, model="gpt-6-luna")
    print(client.complete(messages=said("One.")).as_dict())
    print([update.as_dict() for update in client.complete(messages=said("Two."), stream=True)])
    return later


asyncio.run(globals()[f"on_{sys.argv[1]}"]()())
