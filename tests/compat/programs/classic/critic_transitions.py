"""A critic bound by transitions."""

from cast import bot, meeting, proxy


def run(label, **settings):
    user, researcher, writer = proxy(description="#asks"), bot("researcher", "Facts."), bot("writer", "Draft.")
    critic = bot("critic", "Again.", "Again.", "TERMINATE")
    graph = {user: [researcher], researcher: [writer], writer: [critic], critic: [writer, researcher]}
    members = [user, researcher, writer, critic]
    settings |= {"allowed_or_disallowed_speaker_transitions": graph, "speaker_transitions_type": "allowed"}
    meeting(label, members, max_round=12, **settings)


run("only the branch costs a call", picks=["writer", "researcher"])
run("a pick outside the graph", picks=["critic"])
run("round robin", speaker_selection_method="round_robin")
