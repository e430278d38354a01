"""code_execution_config with work_dir and use_docker=False."""

import os
from pathlib import Path

from autogen import UserProxyAgent
from autogen.code_utils import decide_use_docker
from cast import bot, proxy
from probe import attempt, note, said

user = proxy(code_execution_config={"work_dir": "work", "use_docker": False, "timeout": 2})


def reply(text):
    return user.generate_reply([{"role": "user", "content": text}])


note(
    "a chat",
    said(user.initiate_chat(bot("coder", "```python\nprint(6 * 7)\n```", "TERMINATE"), message="Go.").chat_history),
)
note("two blocks", reply("```sh\necho one\n```\nand\n```python\nprint('two')\n```"))
note("a failure", reply("```sh\necho bad >&2; exit 3\n```\n```sh\necho never\n```"))
note("no language", reply("```\nprint('guessed')\n```"))
note("an unknown language", reply("```cobol\nDISPLAY 1\n```"))
note(
    "a named file",
    [reply("```python\n# filename: kept.py\nprint(1)\n```"), sorted(p.name for p in Path("work").iterdir())],
)
note("a time-out", reply("```python\nimport time\ntime.sleep(30)\n```"))
note("no code", reply("Just words."))
os.environ["AUTOGEN_USE_DOCKER"] = "False"
note("the variable", [decide_use_docker(None), decide_use_docker(True), UserProxyAgent("u").use_docker])
os.environ["AUTOGEN_USE_DOCKER"] = "perhaps"
attempt("a bad variable", lambda: decide_use_docker(None))
attempt("a bad config", lambda: proxy(code_execution_config=True))
