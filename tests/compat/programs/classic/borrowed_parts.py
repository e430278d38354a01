"""Subclasses that build on AutoGen's own parts, as its tutorials do."""

# needs: 0.2.40

from dataclasses import asdict, dataclass

from autogen import ChatResult, ConversableAgent, GroupChat, GroupChatManager, UserProxyAgent
from autogen.cache.cache import Cache
from cast import bot, parrot, proxy
from probe import calls, note, said


@dataclass
class LastWord(GroupChat):
    picks: int = 0

    def __post_init__(self):
        super().__post_init__()
        self.picks = 10

    def select_speaker(self, last_speaker, selector):
        self.picks += 1
        picked, candidates, _ = self._prepare_and_select_agents(last_speaker)
        return picked or candidates[-1]


class Remote(UserProxyAgent):
    def run_code(self, code, **settings):
        return 0, f"{code} with {sorted(settings.items())}", None


for method in ("auto", "round_robin"):
    team = [parrot(name) for name in "abc"]
    chat = LastWord(team, [], 3, speaker_selection_method=method)
    team[0].initiate_chat(GroupChatManager(chat, llm_config=False), message="Go.")
    note(f"a dataclass of a group, {method}", [said(chat.messages), chat.picks])
note("names and roles", [chat._mentioned_agents("First a, then b, then a.", team), chat._participant_roles(team[1:])])

code = [{"role": "user", "content": "```python\nprint(1)\n``` TERMINATE"}]
settings = {"use_docker": False, "work_dir": "work", "timeout": 30}
note("run_code overridden", Remote("r", human_input_mode="NEVER", code_execution_config=settings).generate_reply(code))
note("run_code called", proxy().run_code("print(2)", lang="python", **settings))

a, b = parrot("a"), parrot("b")
queue = [{"recipient": parrot("inner"), "max_turns": 1}]
note("a nested queue", ConversableAgent._summary_from_nested_chats(queue, a, code, b, None))
kept = [a._append_oai_message(message, "user", b, is_sending=False) for message in ("Planted.", {})]
note("a planted message", [kept, a.chat_messages[b], a._message_to_dict("Text.")])
a.send({"content": {"score": 3}}, b, silent=True)
note("content that is no text", b.last_message(a))
note("an empty result", asdict(ChatResult()))
note("an unknown keyword", a.generate_reply(code, mood="calm"))

result = a.initiate_chat(bot("c", "Fine.", 400), message="Hi.", max_turns=1, summary_method="reflection_with_llm")
note("a summary that is turned down", [result.summary, said(result.chat_history)])

reply = bot("d", calls(("made.up name", {}))).generate_reply(code)
note("a call as a reply", [reply["function_call"], reply["tool_calls"][0]["function"], Cache.__name__])
