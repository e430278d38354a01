"""What ChatResult.cost and the usage summaries count."""

import autogen
from cast import bot, meeting, parrot
from probe import llm, note


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(part) for key, part in value.items()}
    return round(value, 9) if isinstance(value, float) else value


a, b = bot("a", "A."), bot("b", "B.")
note("unused", [a.get_total_usage(), parrot("p").get_actual_usage()])
note("two agents", rounded(a.initiate_chat(b, message="Go.", max_turns=2).cost))
note("it adds up", rounded(a.initiate_chat(b, message="Go.", max_turns=1).cost))
note("one agent", rounded(b.get_actual_usage()))
b.reset()
note("after a reset", b.get_total_usage())
_, _, result = meeting("group", [parrot("p"), b, bot("c", "C.")], picks=["b", "c"], max_round=3)
note("a group shows nothing", [result.cost, rounded(autogen.gather_usage_summary([b]))])
priced = autogen.ConversableAgent(
    "priced", llm_config={"config_list": [llm("priced", "P.", model="own", price=[1, 2])]}
)
note("a price per thousand", rounded(parrot("p").initiate_chat(priced, message="Go.", max_turns=1).cost))
