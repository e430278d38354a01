"""Reading a run in the browser: discussions, hooks, other frameworks' programs, and text of every kind."""

import shlex
import subprocess
import sys

from playwright.sync_api import expect

from folkmoot import Agent, Chat, stop, tool
from folkmoot.testing import ScriptedModel, call
from tests.server.reading import agent
from tests.server.serving import Paced, pair
from tests.server.test_transcripts import SUM, Guard, look
from tests.support.server import Call
from tests.viewer.browsing import check_looks, in_a_thread, press, tab_to, visit

PROGRAM = """
from openai import OpenAI

tools = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
messages = [{"role": "user", "content": "When is high tide at Dover?"}]
while True:
    reply = OpenAI().chat.completions.create(model="gpt-6-luna", messages=messages, tools=tools).choices[0].message
    messages.append(reply.to_dict())
    messages += [{"role": "tool", "tool_call_id": one.id, "content": "*06:40*"} for one in reply.tool_calls or ()]
    if not reply.tool_calls:
        messages.append({"role": "user", "content": "And low tide?"})
"""


def test_votes_show_on_their_turns_and_each_nested_discussion_s_panel_is_live(serve, page):
    def discussion(name, *members):
        return Chat(members, name=name, until=stop.consensus(), max_turns=len(members))

    design = discussion("design", agent("ann", "Paint it red."), agent("bob", "VOTE: agree"))
    objector, abstainer = agent("di", "Too dear.\nVOTE: object"), agent("ed", "Hard to say.")
    costs = discussion("costs", agent("cy", "Spend $90."), objector, abstainer, Agent("flo", Paced(allowed=0)))
    client = serve(Chat([design, costs], max_turns=2))
    visit(page, client, f"runs/{client.start('Plan the door.')}")

    expect(page.locator(".discussion h3")).to_have_text(["design: Reached", "costs: Not reached yet"])
    expect(page.locator(".discussion").last).to_contain_text("Spend $90. In favourcyOpen objectionsdi Too dear.")
    expect(page.locator(".discussion").last).to_contain_text("Abstaininged")
    expect(page.locator(".vote")).to_have_text(["proposes", "agrees", "proposes", "objects", "abstains"])
    expect(page.locator(".message:empty")).to_have_count(0)
    expect(page.locator(".heading .status")).to_have_text("running")
    check_looks(page, "run-discussion")


def test_a_reply_s_raw_text_is_one_click_away(serve, page):
    client = serve(agent("ann", SUM))
    visit(page, client, f"runs/{client.wait_for(client.start(SUM), 'done')['id']}")
    expect(page.locator(".message")).to_have_text([SUM, r"234 in main of C:\Users\me_temp"])

    page.get_by_text("Raw text").click()

    expect(page.locator(".raw pre")).to_be_visible()
    expect(page.locator(".raw pre")).to_have_text(SUM)


def test_wide_tables_long_code_and_long_results_can_be_read_by_keyboard(serve, page):
    @tool
    def read_log() -> str:
        return "A line.\n" * 100

    reply = f"{'| A heading ' * 12}|\n{'|-' * 12}|\n{'| A cell ' * 12}|\n\n```\n{'word ' * 60}\n```"
    client = serve(agent("ann", call("read_log"), reply, tools=[read_log]))
    visit(page, client, f"runs/{client.wait_for(client.start(), 'done')['id']}")

    page.locator(".fold > summary").click()

    check_looks(page, "run-wide-content")


def test_hooks_that_acted_and_a_blocked_ending_read_plainly(serve, page):
    calls = call("look", what="order"), call("look", what="salaries")
    client = serve(agent("ann", *calls, tools=[look], hooks=[Guard()]))
    visit(page, client, f"runs/{client.start('My card is 4111111111111111.')}")

    expect(page.locator(".ending")).to_have_text("The hook Guard.around_tool blocked the run. That is private.")
    expect(page.locator(".fold > summary")).to_contain_text(["hook acted", "blocked"])
    expect(page.locator("#run-list .task")).to_have_text("My card is [card].")
    expect(page.locator(".next .card")).to_have_count(0)
    check_looks(page, "run-blocked")


def test_a_program_s_run_reads_as_a_conversation_and_says_how_to_go_on(serve, page, store, scripted_server, tmp_path):
    def execute(*options):
        line = [sys.executable, "-m", "folkmoot", "exec", *options, "tides.py"]
        return subprocess.run(line, cwd=tmp_path, capture_output=True).returncode

    scripted_server([Call("tide", {"port": "__Dover__"}), "At **06:40**.", "At 12:55.", "That too."])
    (tmp_path / "tides.py").write_text(PROGRAM)
    assert execute("--store", store, "--run-id", "tides", "--max-requests", "2") == 3
    visit(page, serve(), "runs/tides")

    expect(page.locator(".heading h1")).to_be_visible()
    check_looks(page, "run-program")
    said = ["When is high tide at Dover?", "*06:40*", "At 06:40.", "And low tide?"]
    expect(page.locator(".message")).to_have_text(said)
    expect(page.locator(".fold > summary")).to_have_text("tooltideport: __Dover__")
    expect(page.locator(".next pre")).to_contain_text(f"--run-id tides --store {store} --max-requests 4")

    press(page, "Fork after turn 1")
    expect(page.locator(".heading .status")).to_have_text("ready")
    assert execute(*shlex.split(page.locator(".next pre").inner_text()), "--rerun-tools") == 3
    expect(page.locator(".message")).to_contain_text(["*06:40*", "At 12:55."])


def test_a_live_transcript_is_still_followed_after_a_look_at_the_timeline(serve, page):
    model = Paced(allowed=15)
    client = serve(pair(model, turns=50))
    visit(page, client, f"runs/{client.start()}")
    expect(page.get_by_text("Reply 15.")).to_be_in_viewport()

    page.get_by_role("tab", name="Timeline").click()
    model.allowed = 30
    expect(page.locator(".timeline tbody tr")).to_have_count(31)
    check_looks(page, "timeline")
    page.get_by_role("tab", name="Transcript").click()
    model.allowed = 45

    expect(page.get_by_text("Reply 45.")).to_be_in_viewport()


def test_an_export_keeps_its_run_s_name_in_any_script_and_its_menu_closes_on_escape(serve, page, store):
    in_a_thread(agent("ann", "Готово.").run("Go.", store=store, run_id="отчёт"))
    visit(page, serve(), "runs/отчёт")
    markdown = page.get_by_role("link", name="Markdown")

    tab_to(page, page.get_by_text("Export"))
    page.keyboard.press("Enter")
    expect(markdown).to_be_visible()
    page.keyboard.press("Escape")
    expect(markdown).to_be_hidden()
    page.keyboard.press("Enter")
    with page.expect_download() as download:
        markdown.click()

    assert download.value.suggested_filename == "отчёт.md"


def test_long_names_in_wide_letters_stay_within_their_nodes(serve, page):
    model = ScriptedModel(lambda _: "Yes.")
    client = serve(Chat([Agent(name, model) for name in ("高级市场调研与数据分析专员", "W" * 30)], max_turns=2))
    visit(page, client, f"runs/{client.start()}")
    expect(page.locator(".node")).to_have_count(2)

    fits = "node => node.querySelector('text').getBBox().width < node.querySelector('rect').getBBox().width"
    assert [node.evaluate(fits) for node in page.locator(".node").all()] == [True, True]
    expect(page.locator(".node text").first).to_have_text("高级市场调研与…")
