"""Programs override these methods to put a chat on a web page."""

from autogen import ConversableAgent
from cast import meeting, parrot
from probe import note, quietly, said

seen = []


class Watched(ConversableAgent):
    def send(self, message, recipient, request_reply=None, silent=False):
        seen.append(f"{self.name} sends")
        super().send(message, recipient, request_reply, silent)
        seen.append(f"{self.name} sent")

    def receive(self, message, sender, request_reply=None, silent=False):
        seen.append(f"{self.name} receives")
        super().receive(message, sender, request_reply, silent)

    def _process_received_message(self, message, sender, silent):
        seen.append(f"{self.name} shows {message}")
        return super()._process_received_message(message, sender, silent)

    def get_human_input(self, prompt, **kwargs):
        return "From the page." if len(seen) < 6 else "exit"


class Oracle(ConversableAgent):
    def generate_reply(self, messages=None, sender=None, **kwargs):
        return f"{len(self._oai_messages[sender])} so far"


watched = Watched("watched", llm_config=False, human_input_mode="ALWAYS")
note("two agents", [said(watched.initiate_chat(Oracle("oracle"), message="Hi.").chat_history), seen])
meeting("in a group", [parrot("a"), Oracle("oracle"), parrot("c")], max_round=5, speaker_selection_method="round_robin")
talker = Watched("talker", llm_config=False, human_input_mode="NEVER")
with quietly():
    result = talker.initiate_chat(parrot("b"), message="Go.")
note("a long chat", len(result.chat_history))
