import asyncio
import random
import subprocess
import sys
from dataclasses import dataclass

from folkmoot import Budget, Chat, Image, Message, ModelError, step, stop
from folkmoot.graph import END, Graph
from folkmoot.run import lease
from folkmoot.run.manage import read_run
from folkmoot.store import open_store
from folkmoot.testing import call
from folkmoot.views import as_html, as_markdown
from folkmoot.views.markdown import _prose
from folkmoot.views.markup import prose
from folkmoot.views.outline import Outline
from tests.server.hostile import hostile_chat, markdown, markup
from tests.server.reading import Parsed, agent, assert_in_order, carelessly_rendered
from tests.server.serving import pair

URL = "http://127.0.0.1:1"  # only ever parsed


async def test_an_export_has_turns_reasons_tools_nested_runs_the_ending_and_costs(log_of, read):
    clerk = agent("clerk", "In the attic.")
    ann = agent("ann", ["Let me ask.", call("clerk", task="Where is it?")], "Found **it**. DONE", tools=[clerk])
    chat = Chat([ann, agent("bob")], until=stop.says("DONE"))

    log = await log_of(chat, "Find it.", history=[Message("user", "Earlier on.")], budget=Budget(tokens=90_000))

    told = ["Earlier on.", "Find it.", "ann", "in order", "Let me ask.", "Where is it?", "In the attic.", "Found it."]
    assert_in_order(read(log), *told, '"ann" ended the run.', "90,000", "clerk", "scripted", f"{log.usage().tokens:,}")


async def test_an_export_shows_open_objections(log_of, read):
    chat = Chat(
        [agent("ann", "Paint it red."), agent("bob", "Too loud.\nVOTE: object")], until=stop.consensus(), max_turns=2
    )

    assert_in_order(read(await log_of(chat)), "limit of turns", "Open objection", "bob", "Too loud.")


async def test_an_export_says_why_a_run_failed(log_of, read):
    log = await log_of(agent("ann", ModelError("The key was refused.", "auth")))

    assert_in_order(read(log), "The run failed.", "The key was refused.")


async def test_a_run_with_no_entry_yet_can_be_exported(store, read):
    async with open_store(store) as opened:
        await lease.create(opened, "r", "chat", "Go.")
        assert "still going" in as_markdown(log := await read_run(opened, "r"))
        assert "Go." in read(log)


@dataclass
class Tally:
    count: int = 0


async def test_a_graph_shows_its_nodes_and_the_edges_that_it_took(log_of, read):
    def add(state: Tally) -> dict:
        return {"count": state.count + 1}

    def check(state: Tally) -> dict:
        return {}

    graph = Graph(
        Tally, {"add": add, "check": check}, {"add": "check", "check": {"add": lambda s: s.count < 3, END: True}}
    )

    log = await log_of(graph, Tally())

    assert_in_order(read(log), "add", '"count": 1', "check", "add", '"count": 2', "The run is done.")
    assert_in_order(Parsed(as_html(log)).text, "add to check: 3 times", "check to add: 2 times")


async def test_both_branches_into_a_join_are_drawn_as_taken_and_a_skipped_edge_is_not(log_of):
    def work(state: Tally) -> dict:
        return {}

    edges = {"split": ["a", "b"], "a": "join", "b": "join", "join": {"split": lambda state: False, END: True}}

    log = await log_of(Graph(Tally, dict.fromkeys(edges, work), edges), Tally())

    drawn = ["split to a: 1", "split to b: 1", "a to join: 1", "b to join: 1", "join to split: 0"]
    assert_in_order(Parsed(as_html(log)).text, *drawn)


async def test_a_chat_within_a_step_is_still_a_block_a_turn(log_of):
    @step
    async def both(task: str) -> int:
        return len(await asyncio.gather(pair(turns=5).run(task), pair(turns=5, name="other").run(task)))

    outline = Outline(await log_of(both))

    parts = [part for block in outline.blocks for part in outline.parts(block)]
    assert sorted(filter(None, (getattr(part, "fork_at", None) for part in parts))) == list(range(1, 11))


async def test_images_are_embedded_in_the_html(log_of):
    image = Image.from_bytes(b"pixels", "image/png")

    page = Parsed(as_html(await log_of(agent("ann", "A cat."), ["What is it?", image])))

    assert [attributes["src"] for name, attributes in page.elements if name == "img"] == [image.data_url]


async def test_hostile_text_stays_text_in_both_exports(log_of):
    log = await log_of(hostile_chat(URL), markdown(URL))

    for page in (Parsed(as_html(log)), Parsed(carelessly_rendered(as_markdown(log)))):
        page.assert_inert()
        assert page.text.count(markup(URL)) >= 5
    assert "\x1b" not in as_markdown(log)
    assert "<h2>Cost</h2>" in carelessly_rendered(as_markdown(log)), "the unclosed fence must end with its message"


def test_no_mix_of_markdown_pieces_becomes_active():
    pieces = [
        "![",
        "[",
        "]",
        "](",
        ")",
        "]: ",
        "<",
        ">",
        "`",
        "```",
        "\\",
        "\n",
        "\n\n",
        "\t",
        "    ",
        "|",
        "\n|-|-|\n",
    ]
    pieces += [
        "> ",
        "- ",
        "a",
        " ",
        "\r",
        "javascript:x",
        URL,
        "<img src=x>",
        "<script>",
        '"',
        "&lt;",
        "![a](b)",
        "> " * 9,
    ]
    chance = random.Random(0)
    for _ in range(1500):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 14)))
        Parsed(prose(text)).assert_inert()
        Parsed(carelessly_rendered(_prose(text))).assert_inert()


def test_exports_need_no_web_framework():
    program = "import sys, folkmoot.views; assert not {'fastapi', 'starlette', 'uvicorn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
