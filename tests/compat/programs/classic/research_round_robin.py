"""A proxy, researcher, analyst and writer in round robin, sharing one flat llm_config."""

import autogen
from probe import llm, note, said


def run(label, *replies):
    llm_config = llm("team", *replies)
    proxy = autogen.UserProxyAgent("proxy", human_input_mode="NEVER", code_execution_config=False)
    team = [
        autogen.AssistantAgent(name, system_message=f"You are the #{name}.", llm_config=llm_config)
        for name in ("researcher", "analyst", "writer")
    ]
    chat = autogen.GroupChat([proxy, *team], messages=[], max_round=12, speaker_selection_method="round_robin")
    result = proxy.initiate_chat(autogen.GroupChatManager(chat, llm_config=llm_config), message="Study #tides.")
    note(label, said(chat.messages))
    note(f"{label}: result", [said(result.chat_history), result.summary, result.cost, result.human_input])


run("the writer ends it", "#facts", "#trends", "TERMINATE")
run("nobody ends it", "More.")
run("the word is not the whole message", "Facts.", "Trends.", "Done. TERMINATE", "More.")
