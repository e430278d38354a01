import asyncio

from autogen_core.models import UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient

client = OpenAIChatCompletionClient(model="gpt-6-luna")
print(asyncio.run(client.create([UserMessage(content="Any news?", source="user")])).content)
