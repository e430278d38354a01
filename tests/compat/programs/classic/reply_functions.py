"""register_reply and its triggers."""

from autogen import Agent, AssistantAgent, ConversableAgent
from cast import parrot
from probe import attempt, note

ann, bob, helper = parrot("ann"), parrot("bob"), AssistantAgent("helper")
hello = [{"role": "user", "content": "Hello."}]


def answer(recipient, messages, sender, config):
    return True, f"{recipient.name} heard {messages[-1]['content']} {config}"


triggers = {
    "class": AssistantAgent,
    "base": Agent,
    "name": "ann",
    "agent": bob,
    "test": lambda s: s is ann,
    "list": [None, bob],
}
for label, trigger in triggers.items():
    agent = parrot("agent")
    agent.register_reply(trigger, answer, config=label)
    note(label, [agent.generate_reply(hello, sender) for sender in (ann, bob, helper)])

agent, seen = parrot("agent"), []
agent.register_reply([Agent, None], lambda *args, **kwargs: (seen.append("first"), "ignored"))
agent.register_reply([Agent, None], lambda *args, **kwargs: (seen.append("second"), None), position=1)
note("not final", [agent.generate_reply(hello), seen])
for position in (0, 1, 2):
    agent = parrot("agent")
    agent.register_reply([Agent, None], answer, position=position)
    note(f"position {position}", agent.generate_reply([{"role": "user", "content": "TERMINATE"}]))


def count(recipient, messages, sender, config):
    config["n"] += 1
    return True, str(config["n"])


counter = parrot("counter")
counter.register_reply([Agent, None], count, config={"n": 0})
before = [counter.generate_reply(hello), counter.generate_reply(hello)]
counter.reset()
note("config is reset", [*before, counter.generate_reply(hello)])
counter.replace_reply_func(count, answer)
note("replaced", counter.generate_reply(hello))
counter.register_reply(ann, answer, remove_other_reply_funcs=True)
note("the others removed", counter.generate_reply([{"role": "user", "content": "TERMINATE"}], bob))
note(
    "excluded",
    parrot("p").generate_reply(
        [{"content": "TERMINATE"}], exclude=[ConversableAgent.check_termination_and_human_reply]
    ),
)
named = parrot("named")
named.register_reply("ann", answer)
attempt("a name needs a sender", lambda: named.generate_reply(hello))
attempt("a bad trigger", lambda: named.register_reply(3, answer))
attempt("no arguments", named.generate_reply)
