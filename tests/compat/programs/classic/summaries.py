"""The three ways to summarise."""

from cast import bot, meeting, parrot
from probe import attempt, note, said


def chat(**settings):
    return parrot("a").initiate_chat(bot("b", "#answer TERMINATE", "#gist"), message="#ask", max_turns=1, **settings)


note("last_msg", chat().summary)
note("none", chat(summary_method=None).summary)
result = chat(summary_method="reflection_with_llm", summary_args={"summary_prompt": "#sum"})
note("reflection", [result.summary, said(result.chat_history)])
note("default prompt", chat(summary_method="reflection_with_llm").summary)
note(
    "callable", chat(summary_method=lambda s, r, args: f"{s.name} {r.name} {args['n']}", summary_args={"n": 1}).summary
)
attempt("unknown", lambda: chat(summary_method="haiku"))
only = {"message": "#ask", "max_turns": 1, "summary_method": "reflection_with_llm"}
note("the sender's model", bot("c", "#mine").initiate_chat(parrot("d"), **only).summary)
attempt("no model", lambda: parrot("e").initiate_chat(parrot("f"), **only))
first = parrot("first")
_, manager, _ = meeting(
    "group", [first, parrot("g", "#g")], picks=["#whole"], max_round=2, speaker_selection_method="round_robin"
)
note("of a group", first.initiate_chat(manager, message="#topic", summary_method="reflection_with_llm").summary)
