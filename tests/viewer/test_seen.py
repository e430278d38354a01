"""The dialog that shows what a model saw."""

import subprocess
import sys
from contextlib import suppress

from playwright.sync_api import expect

import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, Chat, Hooks, Message
from folkmoot.errors import ModelError, RunFailed
from folkmoot.testing import ScriptedModel
from tests.server.hostile import markdown, markup
from tests.server.shop import as_
from tests.viewer import kettles
from tests.viewer.browsing import check_looks, in_a_thread, press, visit


def openers(page):
    return page.locator(".transcript button[data-call]")


def part(page, title):
    return page.get_by_role("dialog").locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def sent(page):
    return part(page, "Messages").locator("li .written")


def test_a_turn_opens_its_last_call_and_the_keyboard_steps_through_the_others(serve, store, page):
    kettles.support().run_sync(kettles.LEAK, store=store, run_id="r")
    visit(page, serve(), "runs/r")

    openers(page).press("Enter")

    dialog = page.get_by_role("dialog", name="What the model saw")
    expect(dialog).to_contain_text("Call 2 of 2: support on large")
    expect(part(page, "Instructions")).to_contain_text("Look up an order before you promise anything.")
    expect(part(page, "Tools").locator("summary b")).to_have_text(["find_order", "refund"])
    expect(sent(page)).to_contain_text([kettles.LEAK, "Calls find_order with", "Order 1042: Brook"])
    expect(part(page, "Reply")).to_contain_text("Order **1042** is a *Brook 1.7 l*")
    part(page, "Tools").locator("summary").first.press("Enter")
    expect(page.get_by_text('"type": "integer"').first).to_be_visible()
    check_looks(page, "seen")

    dialog.get_by_role("button", name="Previous call").press("Enter")
    expect(sent(page)).to_have_text([kettles.LEAK])
    expect(part(page, "Reply")).to_contain_text("Calls find_order with")
    expect(dialog.get_by_role("button", name="Previous call")).to_be_focused()
    page.keyboard.press("Escape")
    expect(openers(page)).to_be_focused()


def test_the_timeline_opens_a_call_that_failed(serve, store, page):
    with suppress(RunFailed):
        Agent("ann", ScriptedModel([ModelError("No such model.", "bad-request")])).run_sync(
            "Go.", store=store, run_id="r"
        )
    visit(page, serve(), "runs/r")

    page.get_by_role("tab", name="Timeline").click()
    page.locator(".timeline button").click()

    expect(sent(page)).to_have_text(["Go."])
    expect(part(page, "Reply")).to_contain_text("No such model.")
    check_looks(page, "seen-failed")


def test_a_deploy_in_mid_run_shows_as_a_difference(serve, store, page):
    def team(last_line):
        return Chat([kettles.support(f"You help the customers of a kettle shop.\n{last_line}")], max_turns=2)

    with suppress(BudgetExceeded):
        team("Be brief.").run_sync(kettles.REPAIR, store=store, run_id="r", budget=Budget(requests=1))
    in_a_thread(team("Offer a repair first.").resume("r", store=store, budget=Budget(requests=9)))
    visit(page, serve(), "runs/r")

    openers(page).last.click()

    expect(part(page, "Changed by a deploy").locator("del")).to_have_text("- Be brief.")
    expect(part(page, "Changed by a deploy").locator("ins")).to_have_text("+ Offer a repair first.")
    check_looks(page, "seen-deploy")
    press(page, "Previous call")
    expect(part(page, "Instructions")).to_contain_text("Be brief.")
    expect(part(page, "Changed by a deploy")).to_have_count(0)


def test_a_summary_is_marked_where_it_stands_in_for_earlier_messages(serve, store, page):
    model = ScriptedModel(lambda _: "We spoke of kettles. " * 20, context_window=1500)
    members = [Agent(name, model, overflow="summarize") for name in ("ann", "bob")]
    Chat(members, max_turns=14).run_sync("Talk.", store=store, run_id="r")
    visit(page, serve(), "runs/r")

    openers(page).last.click()

    expect(part(page, "Messages").locator("mark")).to_have_text(["summary"])
    expect(part(page, "Messages")).to_contain_text("to fit the model's window")
    check_looks(page, "seen-summary")


def test_of_many_messages_the_latest_are_shown_first(serve, store, page):
    history = [Message("ann" if number % 2 else "user", f"Message {number}.") for number in range(60)]
    Agent("ann", ScriptedModel(["Yes."])).run_sync("The last.", history=history, store=store, run_id="r")
    visit(page, serve(), "runs/r")
    openers(page).last.click()
    expect(sent(page)).to_have_count(50)

    page.get_by_role("button", name="Show earlier messages (11 more)").press("Enter")

    expect(sent(page)).to_have_text([*(message.text for message in history), "The last."])
    expect(page.get_by_role("region", name="The call")).to_be_focused()


def test_a_call_of_another_program_is_shown_as_it_was_sent(serve, store, page, scripted_server, tmp_path):
    scripted_server(["At 06:40."])
    messages = [{"role": "system", "content": "Know the tides."}, {"role": "user", "content": "High tide?"}]
    program = f"import openai\nopenai.chat.completions.create(model='gpt-6-luna', temperature=0.5, messages={messages})"
    (tmp_path / "tides.py").write_text(program)
    line = [sys.executable, "-m", "folkmoot", "exec", "--store", store, "--run-id", "r", "tides.py"]
    subprocess.run(line, cwd=tmp_path, check=True)
    visit(page, serve(), "runs/r")

    openers(page).click()

    expect(sent(page)).to_have_text(["Know the tides.", "High tide?"])
    expect(part(page, "Settings")).to_contain_text('"temperature": 0.5')
    expect(part(page, "Reply")).to_contain_text("At 06:40.")
    check_looks(page, "seen-program")


def test_a_reply_is_shown_as_the_hooks_left_it(serve, store, page):
    class NoCards(Hooks):
        def on_reply(self, text, context):
            return text.replace("4111", "[card]")

    Agent("ann", ScriptedModel(["It is 4111."]), hooks=[NoCards()]).run_sync("Which card?", store=store, run_id="r")
    visit(page, serve(), "runs/r")

    openers(page).click()

    expect(part(page, "Reply").locator(".written")).to_have_text("It is [card].")
    expect(part(page, "Reply")).to_contain_text("as the hooks left it")


def test_what_cannot_be_shown_is_said(serve, store, page):
    for run_id in ("first", "second"):
        kettles.support().run_sync(f"The {run_id} secret.", store=store, conversation_id="c", run_id=run_id)
    folkmoot.delete(store=store, run_id="first")
    visit(page, serve(), "runs/second")

    openers(page).click()
    expect(part(page, "Messages")).to_contain_text("They can't be shown.")
    assert "first secret" not in page.content()
    check_looks(page, "seen-unknown")
    press(page, "Close")
    folkmoot.delete(store=store, run_id="second")
    openers(page).click()

    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text('no run "second"')


def test_instructions_messages_and_replies_stay_text(serve, store, page):
    agent = Agent(markup("/x")[:100], ScriptedModel([markdown("/x")], name=markup("/x")), instructions=markup("/x"))
    agent.run_sync(markdown("/x"), store=store, run_id="r")
    visit(page, serve(), "runs/r")

    openers(page).click()

    expect(part(page, "Instructions")).to_contain_text(markup("/x"))
    assert part(page, "Reply").locator(".written").text_content() == markdown("/x")
    assert page.locator("dialog :is(img, script, iframe, a)").count() == 0
    check_looks(page, "seen-hostile")


def test_it_is_for_staff_alone(shop, page):
    client = shop.open_to_callers()
    client.post("api/runs", json={"task": "Hello.", "team": "echo", "run_id": "r"}, headers=as_("owner"))
    visit(page, client, "runs/@owner:r", caller="staff")
    expect(page.get_by_text("Heard: Hello.")).to_be_visible()
    call = openers(page).get_attribute("data-call")

    visit(page, client, "runs/r", caller="owner")

    expect(page.get_by_text("Heard: Hello.")).to_be_visible()
    expect(openers(page)).to_have_count(0)

    def status(name, run, call):
        return client.get("api/viewer/seen", params={"run": run, "call": call}, headers=as_(name)).status_code

    assert [status(name, "@owner:r", call) for name in ("staff", "owner", "bob")] == [200, 403, 404]
    assert [status("staff", "@owner:r", entry) for entry in (-1, 0, 1, 10**30)] == [404] * 4
