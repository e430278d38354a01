"""A tool that fails answers with text."""

import json

from cast import bot, proxy
from probe import brief, calls, note


def divide(a, b):
    return a / b


def refuse():
    raise RuntimeError("not today")


user = proxy(function_map={"divide": divide, "refuse": refuse, "nothing": lambda: None, "table": lambda: {"k": [1]}})
for label, call in {
    "raises": ("divide", {"a": 1, "b": 0}),
    "unknown": ("multiply", {}),
    "broken arguments": ("divide", '{"a": 1,,'),
    "a missing argument": ("divide", {"a": 1}),
    "a raw line break": ("divide", '{"a": 6,\n"b": 3}'),
    "None": ("nothing", {}),
    "a dict": ("table", {}),
}.items():
    history = user.initiate_chat(bot("helper", calls(call), "TERMINATE"), message="Go.").chat_history
    note(label, [len(history), history[2]["role"], brief(history[2]["content"])])
note("the cause is kept", user.execute_function({"name": "refuse", "arguments": "{}"}))
note("direct", user.execute_function({"name": "divide", "arguments": json.dumps({"a": 1, "b": 2})}))
