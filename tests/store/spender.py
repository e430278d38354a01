"""A process that chats until its key's budget runs out."""

import itertools

from folkmoot import Agent, Budget, BudgetExceeded, Chat, Model


def spend_all(store, url, name, limit):
    """After a kill, it replays its finished runs and resumes the last."""
    model = Model("openai:gpt-6-luna", base_url=url, api_key="scripted-key", max_output_tokens=60, retries=9)
    chat = Chat([Agent("a", model), Agent("b", model)], max_turns=3)
    options = {"store": store, "budget": Budget(tokens=limit, key="customer-7"), "labels": {"customer": "7"}}
    try:
        for number in itertools.count():
            chat.run_sync(f"Talk, process {name}.", run_id=f"{name}-{number}", **options)
    except BudgetExceeded as stop:
        assert stop.key == "customer-7"
