"""The programs whose runs are kept in `stores/`. They use only the public API, so any release can run them.

A scenario is `def scenario(world, **options)`, which builds its team afresh and runs it. Stored runs were made by this
very code, so add new scenarios, and leave the old ones as they are.
"""

import asyncio
import json
import operator
import os
import signal
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from folkmoot import (
    END,
    MCP,
    Agent,
    Chat,
    CodeRunner,
    DeepAgent,
    Graph,
    Human,
    Image,
    InputNeeded,
    Memory,
    Message,
    Result,
    Sandbox,
    speakers,
    step,
    stop,
    tool,
)
from folkmoot.models import Reply, Tokens, ToolCall
from folkmoot.testing import ScriptedModel, call
from tests.support.server import Call, ScriptedServer

ANSWERS = {"approval": "yes", "message": "Go on.", "speaker": "ben", "in_doubt": "It was done."}


class World:
    """All that is outside the store: the replies that models have given, and the effects that tools have had.

    A model gives its replies in order, across processes, whatever it is asked. So no scenario depends on folkmoot's
    wording, and a repeated call shows as one act too many.
    """

    def __init__(self, acts=(), *, on_death=None, die_in_call=None, die_after_effect=None):
        self.acts = list(acts)
        self._on_death, self._die_in_call, self._die_after_effect = on_death, die_in_call, die_after_effect
        self._seen = Counter()

    def model(self, name, *replies):
        async def answer(request):
            if self._is_due("call", self._die_in_call):
                await self._die_once_others_settle()
            return _as_reply(self._next(name, replies), len(request.items))

        return ScriptedModel(answer, price=(1, 2))

    def agent(self, name, *replies, tools=(), **settings):
        return Agent(name, self.model(name, *replies), instructions=f"You are {name}.", tools=tools, **settings)

    def server(self, name, *replies):
        """As `model`, for code that only speaks HTTP."""

        def answer(body):
            if self._is_due("call", self._die_in_call):
                self.die()
            return self._next(name, replies)

        return ScriptedServer(answer)

    async def do(self, effect):
        self.acts.append(f"effect: {effect}")
        if self._is_due("effect", self._die_after_effect):
            await self._die_once_others_settle()
        return f"Did {effect}."

    def booking(self):
        @tool(needs_approval=True)
        async def book(hotel: str) -> str:
            """Book a room."""
            return await self.do(f"book {hotel}")

        return book

    def booker(self, name, *replies, **settings):
        """An agent that first books a room, which needs approval."""
        return self.agent(name, call("book", hotel="Sacher"), *replies, tools=[self.booking()], **settings)

    def die(self):
        self._on_death()
        os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(60)

    async def _die_once_others_settle(self):
        await asyncio.sleep(0.3)  # so that no parallel branch is caught between an act and its record
        self.die()

    def _is_due(self, kind, number):
        self._seen[kind] += 1
        return self._seen[kind] == number

    def _next(self, name, replies):
        given = self.acts.count(f"call: {name}")
        self.acts.append(f"call: {name}")
        assert given < len(replies), f"{name} was called once too often"
        return replies[given]


def _as_reply(scripted, place):
    """Every call costs the same, so that usage doesn't depend on wording either."""
    tokens = Tokens(100, 10)
    if isinstance(scripted, str | dict):
        return Reply(scripted if isinstance(scripted, str) else json.dumps(scripted), tokens=tokens)
    calls = [scripted] if isinstance(scripted, ToolCall) else scripted
    return Reply("", tuple(replace(one, id=f"call_{place}_{n}") for n, one in enumerate(calls)), tokens)


async def finish(program, world, pending=(), **options):
    """Run to the end, answering every question. Return the result, and the kinds of question that were answered."""
    kinds = []
    for _ in range(10):
        kinds += [question.kind for question in pending]
        answers = {question.id: ANSWERS[question.kind] for question in pending}
        try:
            return await program(world, answers=answers, **options), sorted(kinds)
        except InputNeeded as pause:
            pending = pause.result.pending
    raise AssertionError(f"The run never stopped asking: {pending}")


STOPS = ("paused", "budget", "killed-in-call", "killed-after-effect", "killed-after-reply")
SCENARIOS = {}


def scenario(*, cut=2, stops=STOPS[:4]):
    """Besides a finished run, one is kept for each of `stops`. Budgets and kills let `cut` model calls finish."""

    def register(program):
        program.cut, program.stops = cut, stops
        SCENARIOS[program.__name__] = program
        return program

    return register


@dataclass
class Sum:
    working: str
    answer: int


# One agent


@scenario(stops=STOPS)
def agent(world, **options):
    """History, an image, a failing tool, parallel calls, an approval and a typed answer that takes two tries."""

    async def weigh(item: str) -> str:
        """Weigh something."""
        if item == "air":
            raise ValueError("Too light.")
        return await world.do(f"weigh {item}")

    replies = [call("weigh", item="air"), call("weigh", item="tea")], call("book", hotel="Sacher"), "Seven."
    clerk = world.agent("clerk", *replies, {"working": "3+4", "answer": 7}, tools=[weigh, world.booking()], output=Sum)
    history = [Message("user", "Hello."), Message("clerk", "Good day.")]
    return clerk.run(["Add 維也納 $3, $4.", Image.from_bytes(b"\x89PNG", "image/png")], history=history, **options)


@scenario()
def delegation(world, **options):
    porter = world.booker("porter", "Booked.", description="Books rooms.")
    return world.agent("boss", call("porter", task="Get a room."), "We have a room.", tools=[porter]).run(
        "Plan.", **options
    )


@scenario(cut=3)
def deep_agent(world, **options):
    reader = world.agent("reader", call("read_file", path="notes.md"), "It says tea.", description="Reads files.")
    model = world.model(
        "digger",
        call("write_file", path="notes.md", text="tea"),
        call("reader", task="Read notes.md."),
        call("book", hotel="Sacher"),
        call("edit_file", path="notes.md", old="tea", new="green tea"),
        "Noted.",
    )
    digger = DeepAgent("digger", model, folder="work", tools=[world.booking()], subagents=[reader])
    return digger.run("Dig.", **options)


@scenario(stops=["paused"])
def mcp(world, **options):
    sums = MCP([sys.executable, str(Path(__file__).with_name("sums_server.py"))])
    replies = call("add", a=1, b=2), call("book", hotel="Sacher"), "Three."
    return world.agent("clerk", *replies, tools=[sums, world.booking()]).run("Add.", **options)


# Who speaks next


@scenario(stops=STOPS)
def round_robin(world, **options):
    """Every kind of member, and a stop word."""

    async def count(messages) -> int:
        await world.do("count")
        return len(messages)

    inner = Chat([world.agent("cy", "Inner one."), world.agent("di", "Inner two.")], name="inner", max_turns=2)
    members = [world.agent("ada", "A draft.", "Final. DONE"), count, inner, Human("editor"), world.booker("ben", "Ok.")]
    return Chat(members, until=stop.says("DONE", by="ada")).run("Write.", **options)


@scenario(cut=3)
def auto(world, **options):
    chair = speakers.auto(world.model("chair", {"next": "cy"}, "Anyone.", "ben", {"next": "ada"}))
    members = [world.agent("ada", "Last."), world.booker("ben", "Booked."), world.agent("cy", "First.")]
    return Chat(members, speaker=chair, max_turns=3).run("Talk.", **options)


@scenario()
def nominate(world, **options):
    cy = world.agent("cy", {"working": "1+1", "answer": 2, "next": "ben"}, output=Sum)
    members = [world.agent("ada", "First.\nNEXT: cy", "Last."), world.booker("ben", "Booked.\nNEXT: ada"), cy]
    return Chat(members, speaker="nominate", max_turns=4).run("Talk.", **options)


@scenario()
def handoff(world, **options):
    ada = world.agent("ada", "Let me see.", call("hand_off_to_ben", message="A room, please."), "All set.")
    ben = world.booker("ben", call("hand_off_to_ada"))
    return Chat([ada, ben, world.agent("cy")], speaker="handoff", max_turns=4).run("Help.", **options)


@scenario(cut=4)
def supervisor(world, **options):
    def orders(*members, answer=""):
        assignments = [{"member": name, "instruction": "Work."} for name in members]
        return {"plan": ["Work"], "progress": True, "assignments": assignments, "answer": answer}

    boss = world.model("boss", "Hm.", orders("ada", "cy"), orders("ben"), orders(answer="All done."))
    members = [world.agent("ada", "Mine."), world.booker("ben", "Booked."), world.agent("cy", "Mine too.")]
    return Chat(members, speaker=speakers.supervisor(boss)).run("Plan.", **options)


@scenario()
def random(world, **options):
    """Every stop comes after the one choice."""
    members = [*(world.agent(name, f"I am {name}.") for name in ("ada", "cy", "di")), world.booker("ben", "Booked.")]
    edges = {"ada": ["cy", "di"], "cy": ["ben"], "di": ["ben"], "ben": []}
    return Chat(members, speaker="random", first="ada", transitions=edges).run("Talk.", **options)


@scenario()
def manual(world, **options):
    members = [world.agent("ada", "First."), world.booker("ben", "Booked.")]
    return Chat(members, speaker="manual", first="ada", max_turns=2).run("Talk.", **options)


@scenario()
def speaker_function(world, **options):
    def pick(messages):
        return {1: "cy", 2: "ada", 3: "ben"}.get(len(messages))

    members = [world.agent("ada", "Second."), world.booker("ben", "Booked."), world.agent("cy", "First.")]
    edges = {"ada": {"ben": lambda message: "Second" in message.text, "cy": None}, "ben": ["ada", "cy"]}
    until = stop.stalled() | stop.when(lambda messages: len(messages) > 9)
    chat = Chat(members, speaker=pick, transitions=edges | {"cy": ["ada", "ben"]}, until=until, answer_by="ada")
    return chat.run("Talk.", **options)


# Agreeing


@scenario(cut=3, stops=STOPS)
def consensus_by_vote(world, **options):
    cy = world.agent("cy", "Too thin.\nVOTE: object", "Stew.\nVOTE: propose", "Stew it is.\nVOTE: agree")
    ben = world.agent(
        "ben",
        "Hm.\nVOTE: agree, but hot",
        "Maybe.",
        call("book", hotel="Sacher"),
        "Yes.\nVOTE: agree",
        tools=[world.booking()],
    )
    ada = world.agent("ada", "Soup.\nVOTE: propose", "Still soup.\nVOTE: agree", "Fine.\nVOTE: agree")
    return Chat([ada, cy, ben], until=stop.consensus(), max_rounds=4).run("Lunch?", **options)


@scenario(cut=3)
def consensus_by_key(world, **options):
    def says(answer):
        return {"working": "Counted.", "answer": answer}

    ada, cy = world.agent("ada", says(15), says(15), output=Sum), world.agent("cy", says(16), says(15), output=Sum)
    ben = world.agent("ben", says(14), call("book", hotel="Sacher"), says(15), tools=[world.booking()], output=Sum)
    return Chat([ada, ben, cy], opening="parallel", until=stop.consensus(key="answer")).run("Primes?", **options)


@scenario()
def memory(world, **options):
    ada = world.agent("ada", call("remember", fact="Likes tea."), "Noted.")
    diet = Memory(["No beef."], name=f"diet of {options['run_id']}", writers=["ada"])
    return Chat([ada, world.booker("ben", "Booked.")], memory=diet, max_turns=2).run("Lunch?", **options)


# Replies that format 1 read as plain text. Every stop comes after the last of them.


@scenario(cut=3, stops=STOPS)
def votes_out_of_place(world, **options):
    ada = world.agent(
        "ada", "Soup.\nVOTE: propose", call("book", hotel="Sacher"), "VOTE: agree", tools=[world.booking()]
    )
    ben = world.agent("ben", "VOTE: agree.\nSoup is warm.", "Yes.\nVOTE: agree")
    cy = world.agent("cy", "Good.\nVOTE: agree.\nI like soup.", "Yes.\nVOTE: agree")
    return Chat([ada, ben, cy], until=stop.consensus(), max_rounds=3).run("Lunch?", **options)


@scenario(cut=1, stops=STOPS)
def nomination_out_of_place(world, **options):
    ada = world.agent("ada", "NEXT: cy\nOver to you.", {"next": "ben"})
    members = [ada, world.booker("ben", "Booked."), world.agent("cy", "Me?")]
    return Chat(members, speaker="nominate", max_turns=2).run("Talk.", **options)


JOKE_CALL = '{"name": "joker", "arguments": {"task": "bees"}}'


def _host(world, reply):
    return world.agent("host", reply, "A joke.", tools=[world.agent("joker", "Buzz.", description="Tells jokes.")])


@scenario(cut=1, stops=["killed-after-reply"])
def call_as_text(world, **options):
    return _host(world, f"[{JOKE_CALL}]").run("Amuse me.", **options)


@scenario(cut=1, stops=STOPS)
def call_in_tags(world, **options):
    members = [_host(world, f"<tool_call>{JOKE_CALL}</tool_call>"), world.booker("ben", "Booked.")]
    return Chat(members, max_turns=2).run("Amuse me.", **options)


@scenario(cut=1, stops=STOPS)
def handoff_as_text(world, **options):
    ada = world.booker("ada", "Booked.")
    triage = world.agent("triage", '[{"name": "hand_off_to_cy", "arguments": {}}]', call("hand_off_to_ada"))
    cy = world.agent("cy", call("hand_off_to_ada"))
    return Chat([triage, ada, cy], speaker="handoff", max_turns=3).run("Help.", **options)


# Code and graphs


@scenario(stops=STOPS[:3])
def code(world, **options):
    sandbox = Sandbox()
    replies = call("run_code", code="print(2 + 2)"), "```python\nprint(6 * 7)\n```", "It works. DONE"
    coder = world.agent("coder", *replies, tools=[sandbox.as_tool()])
    runner = CodeRunner("runner", sandbox, needs_approval=True)
    return Chat([coder, runner], until=stop.says("DONE", by="coder")).run("Multiply.", **options)


@dataclass
class Post:
    topic: str
    draft: str = ""
    notes: Annotated[list[str], operator.add] = field(default_factory=list)
    approved: bool = False


@scenario()
def graph(world, **options):
    async def count(post: Post) -> dict:
        return {"notes": [await world.do(f"count {post.draft}")]}

    nodes = {
        "write": Graph.ask(world.agent("writer", "Rough.", "Smooth."), "Write on {topic}: {notes}", into="draft"),
        "criticise": Graph.ask(world.agent("critic", "Too rough.", "Good."), "{draft}", into="notes"),
        "count": count,
        "review": Graph.approval("Publish {draft}?", into="approved", feedback="notes"),
    }
    review = {END: lambda post: post.draft == "Smooth.", "write": True}
    edges = {"write": ["criticise", "count"], "criticise": "review", "count": "review", "review": review}
    return Graph(Post, nodes, edges).run(Post("tea"), **options)


# Steps


class Customer:
    def __init__(self, email):
        self.email = email


class Shelf:
    def __init__(self, name):
        self.name = name


class Wallet:
    def __init__(self, address):
        self.address = address

    def __repr__(self):
        return f"Wallet({self.address})"


@scenario()
def step_arguments(world, **options):
    """A step for each kind of argument, within a step that has not finished when the run stops."""

    @step
    async def use(label: str, value: object) -> str:
        return await world.do(f"use {label}")

    @step
    async def quote(message: Message, result: Result) -> str:
        return await world.do(f"quote {message.text} {result.output}")

    @step
    async def sold_out() -> str:
        await world.do("look for stock")
        raise KeyError("sku")

    class Shop:
        @step
        async def open(self, hour: int = 9) -> Sum:
            await world.do("open")
            return Sum("hour", hour)

    @step
    async def flow(customer: Customer, client: object) -> list:
        values = {
            "opaque": threading.Lock(),
            "plain class": customer,
            "named": Shelf("top"),
            "repr": Wallet("main"),
            "repr like an address": Wallet("0xAAA"),
            "data": [Sum("1+1", 2), {"b", "a"}, b"\xff", Path("a/b")],
            "agent": world.agent("idle"),
        }
        done = [await use(label, value) for label, value in values.items()]
        try:
            await sold_out()
        except KeyError as error:
            done.append(error.args[0])
        done.append((await Shop().open()).answer)
        pair = [world.agent("ada", "Soup.\nVOTE: propose"), world.agent("cy", "Yes.\nVOTE: agree")]
        agreed = await Chat(pair, until=stop.consensus()).run("Lunch?")
        done.append(await quote(agreed.messages[-1], agreed))
        return [*done, (await world.booker("ben", "Booked.").run("Book.", history=agreed.messages)).output]

    return flow.run(Customer("ann@example.com"), threading.Lock(), **options)


@scenario(cut=3)
def gather(world, **options):
    """Branches that are steps, agents and plain coroutines, and then a pool of workers."""

    @step
    async def charge(name: str) -> str:
        return await world.do(f"charge {name}")

    @step
    async def email(customer: Customer, name: str, receipt: str) -> str:
        return await world.do(f"email {name}: {receipt}")

    async def serve(name):
        receipt = await charge(name)
        note = await world.agent(name, f"Thanks, {name}.").run(receipt)
        return await email(Customer(name), name, note.output)

    @step
    async def flow() -> list:
        done = await asyncio.gather(serve("ann"), serve("bob"), charge("cat"))
        drafts = await asyncio.gather(world.agent("ada", "A poem.").run("Write."), charge("dan"))
        waiting = ["eve", "fay", "gus"]

        async def work():
            while waiting:
                await charge(waiting.pop())

        await asyncio.gather(work(), work())
        last = await asyncio.gather(world.booker("ben", "Booked.").run("Book."), charge("hal"))
        return [*done, drafts[0].output, last[0].output]

    return flow.run(**options)


@scenario(stops=STOPS[1:3])
async def autogen_classic(world, **options):
    from folkmoot.compat import autogen

    async def weigh(item: str) -> str:
        return await world.do(f"weigh {item}")

    @step
    async def flow() -> str:
        config = {"model": "gpt-4o-mini", "base_url": server.url, "api_key": "none", "cache_seed": None}
        user = autogen.UserProxyAgent("user", human_input_mode="NEVER", code_execution_config=False)
        clerk, writer = (autogen.AssistantAgent(name, llm_config=config) for name in ("clerk", "writer"))
        autogen.register_function(weigh, caller=clerk, executor=user, description="Weigh something.")
        chat = autogen.GroupChat([user, clerk, writer], [], max_round=5, speaker_selection_method="round_robin")
        return (await user.a_initiate_chat(autogen.GroupChatManager(chat), message="Tea?", silent=True)).summary

    with world.server("openai", Call("weigh", {"item": "tea"}), "It is light.", "Light tea.") as server:
        return await flow.run(**options)
