"""Imports the frameworks once, which takes many seconds, and then forks a process for each line of standard input.

A line has the `argv`, `cwd` and `env` of `python` or `folkmoot`. This prints the child's id, and then its exit status.
"""

import gc
import json
import os
import runpy
import sys
from importlib import import_module

for name in (
    *("agents", "anthropic", "autogen_agentchat.teams", "autogen_agentchat.tools", "autogen_ext.models.openai"),
    *("azure.ai.inference.aio", "google.genai", "langchain.agents", "langchain_openai", "ollama", "openai.resources"),
    *(
        "pydantic_ai.models.openai",
        "pydantic_ai.models.anthropic",
        "openai.resources.chat",
        "openai.resources.responses",
    ),
    *("folkmoot.compat.launcher", "folkmoot.compat.metering.autogen", "folkmoot.chat.chat", "folkmoot.store.sqlite"),
):
    import_module(name)
import_module("genai_prices.data_snapshot").get_snapshot()
gc.freeze()

for line in sys.stdin:
    child = os.fork()
    if not child:
        order = json.loads(line)
        break
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
else:
    sys.exit()

os.chdir(order["cwd"])
os.environ.update(order["env"])
for number, (name, mode) in enumerate([("stdin", "r"), ("stdout", "w"), ("stderr", "w")]):
    with open(name, mode) as file:
        os.dup2(file.fileno(), number)
command, *sys.argv[1:] = order["argv"]
status = 0
try:
    if command == "folkmoot":
        import_module("folkmoot.cli").main()
    else:
        sys.argv, sys.path[0] = sys.argv[1:], order["cwd"]
        runpy.run_path(sys.argv[0], run_name="__main__")
except SystemExit as leaving:
    status = leaving.code
sys.stdout.flush()
os._exit(status)  # taking so many modules apart would cost more than most programs do
