"""A queue of chats, each carrying over the summaries before it."""

import autogen
from cast import bot, parrot
from probe import attempt, note

boss, a, b, c = parrot("boss"), bot("a", "#one"), bot("b", "#two"), bot("c", "#three")
results = boss.initiate_chats(
    [
        {"recipient": a, "message": "First.", "max_turns": 1},
        {"recipient": b, "message": "Second.", "max_turns": 1, "carryover": "#extra"},
        {"recipient": c, "message": "Third.", "max_turns": 1, "carryover": ["#x", "#y"]},
        {
            "sender": a,
            "recipient": c,
            "message": "Fourth.",
            "max_turns": 1,
            "finished_chat_indexes_to_exclude_from_carryover": [0],
        },
    ]
)
note("queue", [[result.chat_history[0]["content"], result.summary] for result in results])
note("kept", [len(boss.get_chat_results()), boss.get_chat_results(1).summary])


def opener(sender, recipient, context):
    return f"{sender.name} to {recipient.name}: {context.get('topic')} {context.get('carryover')}"


queue = [{"sender": boss, "recipient": r, "message": opener, "topic": "tea", "max_turns": 1} for r in (a, b)]
note("a callable opener", [result.chat_history[0]["content"] for result in autogen.initiate_chats(queue)])
note("a dict opener", boss.initiate_chat(a, message={"content": "Hi."}, carryover=["x"], max_turns=1).chat_history[0])
attempt("a bad carryover", lambda: boss.initiate_chat(a, message="Hi.", carryover=3))
attempt("no recipient", lambda: boss.initiate_chats([{"message": "Hi."}]))
