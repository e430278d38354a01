"""The older function_call style."""

from autogen import AssistantAgent
from cast import proxy
from probe import llm, note

schema = {"name": "shout", "description": "Shout.", "parameters": {"type": "object", "properties": {}}}
asks = {"function_call": {"name": "shout", "arguments": '{"text": "#hi"}'}}
helper = AssistantAgent("helper", "#helper", llm("helper", asks, "TERMINATE", functions=[schema]))
user = proxy(function_map={"shout": lambda text: text.upper()})
note("history", user.initiate_chat(helper, message="#go").chat_history)
