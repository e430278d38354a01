"""LLMConfig."""
# needs: 0.14.1

import json
import os
from pathlib import Path

from autogen import ConversableAgent, GroupChat, LLMConfig
from probe import attempt, model, note

configs = [model("small", "Small.", tags=["cheap"]), model("large", "Large.", model="gpt-4o")]
Path("list.json").write_text(json.dumps(configs))
os.environ["LIST"] = json.dumps(configs)


def ask(config):
    return ConversableAgent("a", "#a", llm_config=config).generate_reply([{"role": "user", "content": "#hi"}])


config = LLMConfig(*configs, temperature=0.5)
note(
    "built", [ask(config), config.temperature, config["temperature"], [entry["model"] for entry in config.config_list]]
)
note("where", ask(config.where(model="gpt-4o")))
note("where not", ask(config.where(tags=["cheap"], exclude=True)))
note("from a file", ask(LLMConfig.from_json(path="list.json").where(tags=["cheap"])))
note("from a variable", ask(LLMConfig.from_json(env="LIST")))
note("an entry's attributes", config.config_list[1].model)
attempt("no match", lambda: config.where(model="none"))
attempt("no source", LLMConfig.from_json)
attempt("two sources", lambda: LLMConfig.from_json(env="LIST", path="list.json"))
note("messages are optional", GroupChat([ConversableAgent("a"), ConversableAgent("b")]).messages)
