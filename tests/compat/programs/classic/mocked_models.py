"""A program's unit tests put a stand-in where the model is, and then no model may be called."""

import asyncio
from unittest.mock import MagicMock, patch

from autogen import ConversableAgent, GroupChatManager, OpenAIWrapper
from cast import bot, meeting, parrot
from probe import note

HELLO = [{"role": "user", "content": "Hello."}]

agent = bot("agent", "From the model.")
canned = agent.client.create(messages=HELLO)
canned.choices[0].message.content = "c"
note("a response to keep")

with patch.object(OpenAIWrapper, "create", return_value=canned) as create:
    note("create", [agent.generate_reply(HELLO), create.call_args.kwargs["messages"]])
    note("create, async", asyncio.run(agent.a_generate_reply(HELLO)))
    meeting("create, as the selector", [parrot(name) for name in "abc"], picks=["b"], max_round=2)
    chat = parrot("a").initiate_chat(agent, message="Hi.", max_turns=1, summary_method="reflection_with_llm")
    note("create, for a summary", chat.summary)

with patch.object(ConversableAgent, "_generate_oai_reply_from_client", return_value="Mocked."):
    note("the step before create", agent.generate_reply(HELLO))

with patch.object(ConversableAgent, "generate_oai_reply", return_value=(True, "Mocked.")):
    note("a reply function of the class", bot("later", "From the model.").generate_reply(HELLO))

with patch.object(agent, "generate_oai_reply", return_value=(True, "Mocked.")):
    note("a reply function of one agent, async", asyncio.run(agent.a_generate_reply(HELLO)))

with patch.object(GroupChatManager, "run_chat", return_value=(True, None)):
    meeting("run_chat", [parrot("a"), parrot("b")])

with patch.object(agent, "send") as send:
    agent.initiate_chat(parrot("b"), message="Hi.", summary_method=None)
    note("send", send.call_args.kwargs)

note("with the patches gone", agent.generate_reply(HELLO))
agent.client = MagicMock(**{"extract_text_or_completion_object.return_value": ["Mocked."]})
note("the whole client", agent.generate_reply(HELLO))
