"""Termination, then functions, tools, code, the model and the default reply."""

from autogen import ConversableAgent
from probe import calls, llm, note, said

agent = ConversableAgent(
    "all",
    llm_config=llm("all", "From the model."),
    human_input_mode="NEVER",
    function_map={"one": lambda: "function ran", "two": lambda: "tool ran"},
    code_execution_config={"use_docker": False, "work_dir": "work"},
)
code = "```sh\necho code ran\n```"
tool, function = calls(("two", {})), {"function_call": {"name": "one", "arguments": "{}"}}
for label, message in {
    "termination": {"content": "TERMINATE", **function, **tool},
    "function": {"content": code, **function, **tool},
    "tool": {"content": code, **tool},
    "code": {"content": code},
    "model": {"content": "Plain."},
}.items():
    note(label, agent.generate_reply([{"role": "user", **message}]))

a, b = (ConversableAgent(n, llm_config=False, human_input_mode="NEVER", max_consecutive_auto_reply=2) for n in "ab")
note("the default reply", said(a.initiate_chat(b, message="Anyone?").chat_history))
