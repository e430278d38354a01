"""The same team, with a model choosing each speaker."""

import autogen
from probe import llm, note, said


def run(label, picks, last_word, **proxy_settings):
    proxy = autogen.UserProxyAgent(
        "proxy", description="#asks", human_input_mode="NEVER", code_execution_config=False, **proxy_settings
    )
    lines = {"researcher": "#facts", "analyst": "#trends", "writer": last_word}
    team = [autogen.AssistantAgent(n, f"You are the #{n}.", llm(n, line)) for n, line in lines.items()]
    chat = autogen.GroupChat([proxy, *team], messages=[], max_round=12)
    result = proxy.initiate_chat(autogen.GroupChatManager(chat, llm_config=llm("selector", *picks)), message="#task")
    note(label, [said(chat.messages), result.summary, result.cost])


def ends(message):
    return "TERMINATE" in (message["content"] or "")


order = ["researcher", "analyst", "writer"]
run("the writer ends it", order, "TERMINATE")
run("nobody ends it", order * 4, "A draft.")
run("the proxy's test is missed", order * 4, "Done. TERMINATE", is_termination_msg=ends)
run("the proxy is picked in time", [*order, "proxy"], "Done. TERMINATE", is_termination_msg=ends)
