"""One run, as it is watched and moved on."""

import asyncio
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect

from folkmoot import Agent, Budget, Chat, Human, tool
from folkmoot.models import Reply, ToolCall
from folkmoot.server import create_app
from folkmoot.testing import ScriptedModel, call
from tests.server.hostile import hostile_chat, markdown, markup
from tests.server.serving import TOKEN, Paced, command, hosted, pair, team_file, texts
from tests.support.programs import free_port
from tests.viewer.browsing import check_looks, notices, press


def open_run(page, client, run_id):
    page.goto(f"{client.url}#/runs/{run_id}")


def messages(page):
    return page.locator(".block > .turn > .body > .message")


def status(page):
    return page.locator(".heading .status")


def test_a_run_is_started_from_the_form_and_watched_as_it_goes(serve, page):
    model = Paced(allowed=0)
    client = serve(pair(model, turns=3, transitions={"ann": ["bob"], "bob": ["ann"]}), budget=Budget(requests=10))
    page.goto(client.url)
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()

    page.get_by_role("link", name="New run").click()
    page.get_by_label("Task").fill("Discuss **this**.")
    page.get_by_role("spinbutton", name="Requests").fill("5")
    press(page, "Start run")

    expect(page.locator(".turn").last.locator(".prose")).to_have_text("Reply")
    expect(status(page)).to_have_text("running")
    model.allowed = 1
    expect(messages(page)).to_have_text(["Discuss **this**.", "Reply 1."])
    model.allowed = 3
    expect(status(page)).to_have_text("max turns")
    expect(messages(page)).to_have_text(["Discuss **this**.", "Reply 1.", "Reply 2.", "Reply 3."])
    expect(page.locator(".why")).to_have_text(["in order", "only candidate", "only candidate"])
    expect(page.locator(".limit")).to_have_text("Requests3 of 5")
    expect(page.locator(".edge.taken")).to_have_count(2)
    expect(page.locator("#run-list .status")).to_have_text("max turns")
    check_looks(page, "run")
    page.get_by_role("tab", name="Timeline").click()
    expect(page.locator(".timeline .speaker")).to_have_text(["ann", "bob", "ann"])


def test_a_tool_is_approved_and_a_pause_is_answered(serve, page):
    paid = []

    @tool(needs_approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    model = ScriptedModel([[call("pay", amount=5), call("pay", amount=500)], "Paid five."])
    client = serve(Chat([Agent("ann", model, tools=[pay]), Human("me")], max_turns=2))
    open_run(page, client, client.start())

    page.locator(".card", has_text="500").get_by_role("button", name="Decline").click()
    expect(page.locator(".card")).to_have_count(1)
    press(page, "Approve")
    page.get_by_role("textbox", name="Your message").fill("Thank you.")
    page.keyboard.press("Control+Enter")

    expect(messages(page)).to_have_text(["Go.", "Paid five.", "Thank you."])
    assert paid == [5]
    expect(page.get_by_text("paid", exact=True)).to_be_hidden()
    page.locator(".fold > summary").first.click()
    expect(page.get_by_text("paid", exact=True)).to_be_visible()


def payer(*payees):
    """Asks for approval to pay all of them at once."""

    @tool(needs_approval=True)
    def pay(to: str) -> str:
        return "paid"

    calls = tuple(ToolCall(str(number), "pay", f'{{"to": "{to}"}}') for number, to in enumerate(payees))
    return Agent("ann", ScriptedModel([Reply("", tool_calls=calls), "Done."]), tools=[pay])


def test_a_double_click_does_not_approve_the_call_that_comes_next(serve, page):
    client = serve(payer("bob", "eve"))
    open_run(page, client, run_id := client.start())

    page.get_by_role("button", name="Approve").first.click()
    expect(page.locator(".card")).to_have_count(1)
    page.get_by_role("button", name="Approve").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Decline")

    expect(status(page)).to_have_text("done")
    assert [event["answer"] for event in client.events(run_id) if "answer" in event] == ["yes", "no"]


def test_what_is_typed_for_one_question_outlasts_the_answer_to_another(serve, page):
    client = serve(payer("bob", "eve"))
    open_run(page, client, client.start())

    page.locator(".card", has_text="eve").get_by_role("textbox", name="why").fill("Not her.")
    page.locator(".card", has_text="bob").get_by_role("button", name="Approve").click()

    expect(page.locator(".card")).to_have_count(1)
    assert page.get_by_role("textbox", name="why").input_value() == "Not her."


def test_a_model_cannot_reorder_the_text_of_what_is_to_be_approved(serve, page):
    client = serve(payer("\u202ebob"))
    open_run(page, client, client.start())

    assert r"\u202ebob" in page.locator(".call").inner_text()


def test_why_a_speaker_was_picked_is_not_cut_short(serve, page):
    def policy(*_):
        return "ann"

    policy.__name__ = policy.__qualname__ = "a long reason " * 12
    client = serve(pair(turns=1, speaker=policy))
    client.wait_for(run_id := client.start(), "max_turns")
    open_run(page, client, run_id)

    expect(page.locator(".why")).to_contain_text(policy.__name__.strip())
    assert page.locator(".why").evaluate("why => why.scrollWidth <= why.clientWidth")


def test_a_tool_that_was_cut_off_runs_again_only_when_a_person_says_so(serve, page):
    entered = []

    async def send() -> str:
        entered.append(True)
        await asyncio.sleep(600 if len(entered) == 1 else 0)
        return "sent"

    client = serve(Agent("ann", ScriptedModel([call("send"), "Sent."]), tools=[send]))
    open_run(page, client, client.start())
    expect(page.locator(".fold .state")).to_have_text("no result yet")
    press(page, "Cancel")
    press(page, "Resume")
    expect(page.get_by_role("heading", name="Did send take effect?")).to_be_visible()
    assert len(entered) == 1

    press(page, "Run it again")

    expect(messages(page)).to_have_text(["Go.", "Sent."])
    assert len(entered) == 2


def test_a_person_picks_the_speaker_and_an_answer_from_elsewhere_shows_up(serve, page):
    client = serve(pair(turns=2, speaker="manual"))
    open_run(page, client, run_id := client.start())

    press(page, "bob")
    expect(messages(page)).to_have_count(2)
    expect(page.get_by_role("button", name="ann", exact=True)).to_be_visible()
    client.post(f"api/runs/{run_id}/answer", json={"answers": {"pick2": "ann"}})

    expect(page.locator(".turn .speaker")).to_have_text(["user", "bob", "ann"])
    expect(page.locator(".card")).to_have_count(0)


def test_a_run_is_forked_from_a_message(serve, page):
    client = serve(pair(turns=3))
    client.wait_for(client.start(run_id="first"), "max_turns")
    open_run(page, client, "first")

    press(page, "Fork after turn 1")
    expect(status(page)).to_have_text("ready")
    press(page, "Run this fork")

    expect(messages(page)).to_have_text(["Go.", "Reply 1.", "Reply 4.", "Reply 5."])
    expect(page.locator("#run-list a")).to_have_count(2)
    assert texts(client.run("first")) == ["Go.", "Reply 1.", "Reply 2.", "Reply 3."]


def test_a_run_is_cancelled_resumed_and_given_more_budget(serve, page):
    model = Paced(allowed=0)
    client = serve(pair(model, turns=3), budget=Budget(requests=3))
    open_run(page, client, client.start(budget={"requests": 2}))

    press(page, "Cancel")
    expect(status(page)).to_have_text("cancelled")
    model.allowed = 9
    press(page, "Resume")
    expect(page.get_by_label("New limit, in requests")).to_have_value("3")
    press(page, "Resume")

    expect(page.locator(".card")).to_contain_text("This server allows a run 3 requests.")
    expect(messages(page)).to_have_text(["Go.", "Reply 2.", "Reply 3."])


def test_after_the_server_is_killed_and_restarted_nothing_is_lost_or_doubled(page, store, scripted_server, tmp_path):
    models, port = scripted_server(hang_on=3), free_port()
    arguments = [team_file(tmp_path, turns=6), "--store", store]
    with command(*arguments, port=port) as client:
        open_run(page, client, run_id := client.start())
        models.wait_for_hang()
        expect(messages(page)).to_have_count(3)
    expect(notices(page)).to_contain_text("Can't reach the server")

    with command(*arguments, port=port) as client:
        expect(status(page)).to_have_text("max turns")
        expect(messages(page)).to_have_text(texts(client.run(run_id)))
        expect(page.locator(".turn")).to_have_count(7)
        expect(notices(page)).to_have_count(0)


def test_a_fold_that_the_reader_opened_stays_open_as_its_turn_goes_on(serve, page):
    inner = Paced(allowed=0)
    boss = Agent("boss", ScriptedModel([call("clerk", task="Look."), "Done."]), tools=[Agent("clerk", inner)])
    client = serve(boss)
    open_run(page, client, client.start())

    page.locator(".fold > summary").first.click()
    inner.allowed = 1

    expect(status(page)).to_have_text("done")
    expect(page.locator(".fold .message").last).to_have_text("Reply 1.")
    expect(page.locator(".fold .message").last).to_be_visible()


def test_a_long_run_opens_at_its_end_and_pages_back_to_its_start(serve, page):
    client = serve(pair(turns=130))
    run = client.wait_for(client.start(), "max_turns")
    open_run(page, client, run["id"])
    expect(messages(page).last).to_be_in_viewport()
    expect(messages(page)).to_have_count(60)

    press(page, "Show earlier turns")
    expect(messages(page)).to_have_count(120)
    press(page, "Show earlier turns")

    expect(messages(page)).to_have_text(texts(run))
    expect(page.locator(".earlier")).to_be_hidden()


@pytest.fixture
def bystander():
    """A server that notes each request that it gets."""

    class Noting(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Noting) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_hostile_text_is_shown_as_text_in_the_viewer_and_the_export(serve, page, bystander, tmp_path):
    url = bystander.url
    client = serve(hostile_chat(url))
    run_id = client.wait_for(client.start(markdown(url)), "waiting")["id"]

    def assert_inert():
        expect(page.locator(".turn .speaker").nth(1)).to_have_text(markup(url))
        expect(messages(page).nth(1)).to_contain_text("[a](javascript:window.ran=1)")
        expect(messages(page).nth(1).locator("td.right")).to_have_count(1)
        expect(page.locator(".timeline .speaker").first).to_have_text(markup(url))
        expect(page.locator("body :is(script, iframe, style, link, img:not(.brand *))")).to_have_count(0)
        assert all(
            link.startswith(url) for link in page.locator(".prose a").evaluate_all("all => all.map(a => a.href)")
        )
        assert page.evaluate("window.ran") is None

    open_run(page, client, run_id)
    expect(page.locator(".card h2")).to_contain_text(markup(url))
    page.get_by_role("tab", name="Timeline").click()
    assert_inert()

    page.get_by_text("Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="HTML", exact=True).click()
    download.value.save_as(saved := tmp_path / "run.html")
    fetched = []
    page.goto("about:blank")
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(saved.as_uri())
    assert_inert()
    expect(page.locator("body")).to_have_css("display", "grid")
    assert (fetched, bystander.asked) == ([saved.as_uri()], [])


def test_a_mounted_viewer_asks_for_its_token_and_then_follows_runs(page, store):
    site, model = FastAPI(), Paced(allowed=0)
    site.mount("/teams", create_app([pair(model, turns=1)], store=store, token=TOKEN))
    with hosted(site, "/teams") as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        open_run(page, client, client.start())
        token = page.get_by_label("Token", exact=True)

        token.fill("not-the-right-token")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_have_text("This server doesn't know that token.")
        token.fill(TOKEN)
        press(page, "Sign in")
        expect(status(page)).to_have_text("running")
        model.allowed = 1

        expect(messages(page)).to_have_text(["Go.", "Reply 1."])
        assert page.evaluate("document.cookie") == ""


def test_a_row_keeps_the_focus_when_a_late_search_redraws_it(serve, page):
    client = serve(pair(turns=1))
    client.start("Pears")
    open_run(page, client, "nope")
    row = page.locator("#run-list a")
    row.focus()

    page.locator("#search").evaluate(
        "box => { box.value = 'pear'; box.dispatchEvent(new Event('input', { bubbles: true })); }"
    )

    expect(page.locator("#run-list a[href$='search=pear']")).to_be_focused()


def test_runs_are_searched_and_opened_by_keyboard(serve, page):
    client = serve(pair(turns=1))
    for task in ("Apples", "Pears", "Plums"):
        client.start(task)
    open_run(page, client, "nope")
    expect(page.get_by_role("heading", name="No such run")).to_be_visible()

    page.keyboard.type("/pear")
    expect(page.locator("#run-list .task")).to_have_text(["Pears"])
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".heading h1")).to_have_text("Pears")
    for key in ("Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".timeline")).to_be_visible()

    page.keyboard.type("/zzz")
    expect(page.locator("#list-note")).to_contain_text("No run matches")


def test_at_phone_width_every_view_fits_and_the_theme_is_kept(serve, page):
    wide = "w" * 300
    client = serve(Chat([Agent(wide, ScriptedModel([f"{wide}\n```\n{wide}\n```\n|{wide}|\n|-|\n|a|"]))], max_turns=1))
    client.wait_for(client.start(wide), "max_turns")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(client.url)
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", re.compile(r"rgb\(\d\d, "))

    page.locator("#run-list a").click()
    for tab, shown in {"Timeline": ".timeline", "Details": ".graph", "Transcript": ".turn"}.items():
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(shown).first).to_be_visible()
        assert page.locator("html, .scroll").evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")
    page.get_by_role("link", name="All runs").click()
    expect(page.locator("#run-list")).to_be_visible()
