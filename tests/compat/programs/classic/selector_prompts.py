"""The selector's templates, and overriding them in a subclass."""

from autogen import GroupChat, GroupChatManager
from autogen.agentchat.contrib.capabilities import transform_messages, transforms
from cast import meeting, parrot
from probe import attempt, llm, note

a, b, c = parrot("a"), parrot("b", "#from_b", description="Knows #bees"), parrot("c")
chat = GroupChat([a, b, c], messages=[])
note("defaults", ["Knows #bees" in chat.select_speaker_msg(), str(["a", "b"]) in chat.select_speaker_prompt([a, b])])
own = {
    "select_speaker_message_template": "#intro {roles} {agentlist}",
    "select_speaker_prompt_template": "#ask {agentlist}",
}
chat, _, _ = meeting("own templates", [a, b, c], picks=["b", "c"], max_round=3, message="#task", **own)
note("filled in", [chat.select_speaker_msg([b]), chat.select_speaker_prompt([b, c])])
meeting("no closing prompt", [a, b, c], picks=["c"], max_round=2, select_speaker_prompt_template=None)
again = {"select_speaker_auto_multiple_template": "#many {agentlist}", "select_speaker_auto_none_template": "#none"}
meeting("own retries", [a, b, c], picks=["a b #first", "#second", "c"], max_round=2, **own, **again)
last = transform_messages.TransformMessages(transforms=[transforms.MessageHistoryLimiter(1)], verbose=False)
meeting("transformed", [a, b, c], picks=["b"], max_round=3, message="#task", select_speaker_transform_messages=last)


class Brief(GroupChat):
    def select_speaker_msg(self, agents=None):
        return "#subclass"


a.initiate_chat(GroupChatManager(Brief([a, b, c], [], max_round=2), llm_config=llm("selector", "c")), message="#go")
note("a subclass")
attempt("an empty template", lambda: GroupChat([a, b], [], select_speaker_message_template=""))
attempt("an empty role", lambda: GroupChat([a, b], [], role_for_select_speaker_messages=""))
attempt("negative retries", lambda: GroupChat([a, b], [], max_retries_for_selecting_speaker=-1))
