"""One classic AutoGen program, on the real package or under folkmoot's launcher."""

import json
import sys
import time


def chat(url, turns):
    import autogen

    from benchmarks.teams import KEY, MODEL, NAMES, TASK, instructions

    config = {"config_list": [{"model": MODEL, "base_url": url, "api_key": KEY}], "cache_seed": None}
    settings = {"llm_config": config, "human_input_mode": "NEVER", "max_consecutive_auto_reply": turns}
    agents = [autogen.ConversableAgent(name, instructions(name), **settings) for name in NAMES]
    group = autogen.GroupChat(agents, messages=[], max_round=turns + 1, speaker_selection_method="round_robin")
    manager = autogen.GroupChatManager(group, llm_config=False)
    started = time.process_time()
    agents[-1].initiate_chat(manager, message=TASK)
    if len(group.messages) != turns + 1:
        raise RuntimeError(f"The chat took {len(group.messages) - 1} turns of {turns}.")
    return time.process_time() - started


if __name__ == "__main__":
    chat(sys.argv[1], 4)  # so that no lazy import is timed as part of the chat
    print(json.dumps({"chat": chat(sys.argv[1], 200)}))
