"""cache_seed keeps replies on disk."""

from autogen import Cache, ConversableAgent
from cast import bot, parrot
from probe import model, note

config = model("model", "One.", "Two.", "Three.", "Four.")


def ask(seed, text="#hello"):
    agent = ConversableAgent("a", "#a", llm_config={"config_list": [config], "cache_seed": seed})
    result = parrot("user").initiate_chat(agent, message=text, max_turns=1)
    return [
        result.summary,
        {key: usage.get("gpt-4o-mini", {}).get("total_tokens") for key, usage in result.cost.items()},
    ]


note("first", ask(1))
note("again", ask(1))
note("another seed", ask(2))
note("another question", ask(1, "#other"))
note("off", ask(None))
helper = bot("helper", "First.", "Second.")
for n in range(2):
    with Cache.disk(cache_seed=5, cache_path_root="kept") as cache:
        note(
            f"a cache object, {n}",
            parrot("user").initiate_chat(helper, message="Hi.", max_turns=1, cache=cache).summary,
        )
