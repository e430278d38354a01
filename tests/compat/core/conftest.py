import textwrap

import pytest

PRELUDE = """
from dataclasses import dataclass
from autogen_core import *
from autogen_core.models import *
from autogen_core.tool_agent import ToolAgent, tool_agent_caller_loop
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient

@dataclass
class Text:
    text: str

client = OpenAIChatCompletionClient(model="gpt-4o-mini")

async def ask(text):
    return (await client.create([UserMessage(content=text, source="user")])).content
"""


@pytest.fixture
def core_program(classic_program):
    return lambda source: classic_program(PRELUDE + textwrap.dedent(source))
