"""Groq, a stray api_base, and a function as a message's content."""

# needs: 0.2.40
import os

from autogen import ConversableAgent
from probe import attempt, llm, note

config = llm("groq", "Fast.", temperature=0.5, top_p=0.5, seed=1)
os.environ.update(GROQ_BASE_URL=config.pop("base_url"), GROQ_API_KEY=config.pop("api_key"))
quick = ConversableAgent("quick", llm_config={"config_list": [{**config, "api_type": "groq"}], "cache_seed": None})
reply = quick.generate_reply([{"role": "user", "content": "#hello"}])
note("groq", reply if isinstance(reply, str) else reply["content"])

stray = {"model": "llama3", "api_type": "ollama", "api_base": "http://127.0.0.1:9"}
attempt("api_base for ollama", lambda: ConversableAgent("a", llm_config={"config_list": [stray]}))

sender = ConversableAgent("sender", llm_config=False, human_input_mode="NEVER", max_consecutive_auto_reply=0)
for name, settings in {"plain": {"llm_config": False}, "with a model": {"llm_config": llm("bot", "Noted.")}}.items():
    receiver = ConversableAgent("receiver", human_input_mode="NEVER", is_termination_msg=lambda _: False, **settings)
    message = {"content": lambda context: f"Hello, #{context['name']}.", "context": {"name": "ann"}}
    sender.send(message, receiver, request_reply=True)
    kept, answer = receiver.chat_messages[sender]
    note(name, [callable(kept["content"]), answer["content"]])
