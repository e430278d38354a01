"""A config_list is tried in order, and its settings reach the model."""

from autogen import ConversableAgent
from probe import attempt, model, note

hello = [{"role": "user", "content": "#hello"}]


def ask(*configs, **shared):
    return ConversableAgent(
        "a", "#a", llm_config={"config_list": list(configs), "cache_seed": None, **shared}
    ).generate_reply(hello)


note("the first works", ask(model("first", "One."), model("second", "Two.")))
note("the first is refused", ask(model("first", 401), model("second", 400), model("third", "Three.")))
note("no retries", ask(model("first", 500, max_retries=0), model("second", "Two.")))
note("settings", ask(model("first", "One.", top_p=0.5, tags=["x"]), temperature=0.25, seed=7, timeout=30))
for status in (400, 401, 402, 403, 404, 408, 409, 413, 422, 429, 500, 504):
    attempt(
        f"all fail with {status}", lambda status=status: ask(model("first", 401), model("last", status, max_retries=0))
    )
attempt("an empty config", lambda: ConversableAgent("a", llm_config={}))
attempt("an empty list", lambda: ConversableAgent("a", llm_config={"config_list": []}))
attempt("True", lambda: ConversableAgent("a", llm_config=True))
