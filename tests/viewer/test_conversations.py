"""The Conversations section."""

import base64
import re

import pytest
from playwright.sync_api import expect

import folkmoot
from folkmoot import Agent, Blocked, Budget, Chat, Hooks, Human
from folkmoot.errors import ModelError
from folkmoot.server.conversations import RUNS_PER_PAGE
from folkmoot.testing import ScriptedModel
from folkmoot.views.formatting import money
from tests.server.hostile import markdown, markup
from tests.server.shop import as_
from tests.support.pdfs import pdf
from tests.viewer import kettles
from tests.viewer.browsing import PHONE, check_looks, in_a_thread, notices, press, visit

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def say(page, text):
    box(page).fill(text)
    box(page).press("Enter")


def messages(page):
    """Those that are whole, and so open their runs."""
    return page.locator(".bubble:has(> header > a) > .message")


def listed(page):
    return page.locator("#conversation-list .task")


def problem(page):
    return page.locator(".composer .problem")


def parrot(name="parrot", **settings):
    return Agent(name, ScriptedModel(lambda request: f"You said {request.items[-1].text}", price=(1, 2)), **settings)


def talk(store, conversation_id, *texts, team=None):
    async def work():
        for text in texts:
            await (team or parrot()).run(text, store=store, conversation_id=conversation_id)

    in_a_thread(work())


def test_with_no_conversation_it_offers_to_begin_one_if_a_team_can_hold_it(serve, page):
    visit(page, serve(), "conversations")
    expect(page.get_by_text("This server has no agent or chat to begin one with.")).to_be_visible()
    expect(page.get_by_role("link", name="New conversation")).to_have_count(0)

    visit(page, serve(parrot()), "conversations")

    expect(page.get_by_text("No conversations yet.")).to_be_visible()
    expect(box(page)).to_be_visible()
    check_looks(page, "conversations-empty")


def test_a_conversation_is_held_by_keyboard_with_streamed_replies_and_its_cost_so_far(shop, page):
    shop.model.held = True
    visit(page, shop.open(), "conversations")
    page.get_by_role("link", name="New conversation").press("Enter")
    expect(box(page)).to_be_focused()

    page.keyboard.type("One")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("two.")
    page.keyboard.press("Enter")
    expect(page.locator(".bubble > .message")).to_have_text(["One two.", "Heard:"])
    expect(page.get_by_text("Working…")).to_be_visible()
    shop.model.held = False
    expect(messages(page)).to_have_text(["One two.", "Heard: One two."])
    expect(page.get_by_text("Working…")).to_have_count(0)
    expect(box(page)).to_be_focused()
    page.keyboard.type("Three.")
    page.keyboard.press("Enter")

    expect(messages(page).last).to_have_text("Heard: One two. | Three.")
    expect(page.locator(".bubble")).to_have_count(4)
    expect(page.locator(".facts")).to_contain_text(f"{money(folkmoot.spend(store=shop.store)[()].usd)} so far")
    expect(listed(page)).to_have_text(["One two."])
    assert shop.model.requests[0].items[0].text == "One\ntwo."


def test_it_reads_as_one_thread_whichever_way_in_it_came_by_and_each_message_opens_its_run(serve, store, page):
    client = serve(parrot("first"), parrot())
    talk(store, "a/b ü?", "by Python")
    visit(page, client, "conversations")
    listed(page).click()
    expect(messages(page)).to_have_count(2)
    expect(page.get_by_label("Team", exact=True)).to_have_value("parrot")

    client.wait_for(client.start("by the API", team="parrot", conversation_id="a/b ü?", run_id="second"), "done")
    said = [{"id": "m", "role": "user", "content": "by AG-UI"}]
    ids = {"threadId": "a/b ü?", "runId": "third", "state": {}, "forwardedProps": {}}
    client.post("ag-ui/parrot", json={**ids, "messages": said, "tools": [], "context": []}).raise_for_status()

    ways = ["by Python", "by the API", "by AG-UI"]
    expect(messages(page)).to_have_text([text for way in ways for text in (way, f"You said {way}")])
    page.get_by_role("link", name="Open run").nth(3).click()
    expect(page).to_have_url(re.compile("#/runs/second$"))


def test_an_approval_is_answered_in_the_thread_and_holds_the_next_message_until_then(serve, store, page):
    kettles.fill(store, busiest_day=1)
    visit(page, serve(kettles.support(), kettles.newsletter()), "conversations/leak")
    expect(page.get_by_text("Called find_order")).to_be_visible()
    say(page, "Thank you.")
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    check_looks(page, "conversation")

    press(page, "Approve")

    expect(messages(page).last).to_contain_text("Paid $49.00 back on order 1042.")
    expect(box(page)).to_have_value("Thank you.")
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    visit(page, serve(kettles.support()), "conversations")
    expect(listed(page).first).to_have_text(kettles.LEAK)
    check_looks(page, "conversations")


def test_a_chat_with_a_person_in_it_takes_their_reply_in_the_thread(serve, page):
    visit(page, serve(Chat([parrot(), Human("me")], max_turns=2)), "conversations")
    say(page, "Hello.")

    page.get_by_role("textbox", name="Your message").fill("Quite so.")
    page.keyboard.press("Control+Enter")

    expect(messages(page)).to_have_count(3)
    expect(messages(page).last).to_have_text("Quite so.")


def test_pictures_and_pdfs_are_attached_and_other_files_refused_by_name(shop, page):
    visit(page, shop.open(), "conversations?new=1")
    kinds = {
        "leak.png": "image/png",
        "bill.pdf": "application/pdf",
        "spare.png": "image/png",
        "notes.txt": "text/plain",
    }
    files = [
        {"name": name, "mimeType": kind, "buffer": PNG if kind == "image/png" else pdf(2)}
        for name, kind in kinds.items()
    ]
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Attach").press("Enter")
    chooser.value.set_files(files)
    expect(problem(page)).to_contain_text('Can\'t attach "notes.txt"')
    press(page, "Remove spare.png")
    check_looks(page, "conversation-attachments")

    say(page, "See these.")

    expect(messages(page)).to_have_count(2)
    expect(messages(page).first.get_by_role("img")).to_have_count(1)
    expect(messages(page).first).to_contain_text("bill.pdf")
    [sent] = shop.model.requests[0].items
    assert [base64.b64decode(image.base64) for image in sent.images] == [PNG]
    assert [document.name for document in sent.documents] == ["bill.pdf"]


def test_a_picture_is_pasted_or_dropped_unless_it_only_comes_with_copied_text(shop, page):
    offer = """(box, [way, name, text]) => {
        const data = new DataTransfer();
        data.items.add(new File(["picture"], name, { type: "image/png" }));
        if (text) data.setData("text/plain", text);
        const isPaste = way === "paste";
        box.dispatchEvent(new (isPaste ? ClipboardEvent : DragEvent)(way, { clipboardData: data, dataTransfer: data }));
    }"""
    visit(page, shop.open(), "conversations")

    for offered in (["paste", "cells.png", "1\t2"], ["paste", "pasted.png", ""], ["drop", "dropped.png", ""]):
        box(page).evaluate(offer, offered)

    expect(page.locator(".attached bdi")).to_have_text(["pasted.png", "dropped.png"])


def test_a_file_that_is_damaged_or_too_large_is_refused_and_stays_attached(shop, page):
    visit(page, shop.open(max_body_bytes=2000), "conversations")
    for name, data, why in [("torn.pdf", b"%PDF-1.4", "it is damaged"), ("big.pdf", bytes(1800), "smaller files")]:
        page.locator("[type=file]").set_input_files({"name": name, "mimeType": "application/pdf", "buffer": data})

        say(page, "See this.")

        expect(problem(page)).to_contain_text(why)
        expect(box(page)).to_have_value("See this.")
        press(page, f"Remove {name}")
    assert shop.runs() == []


def test_a_message_that_is_not_taken_says_why_and_is_kept_even_through_a_reload(shop, page):
    visit(page, shop.open(max_body_bytes=2000), "conversations")
    say(page, "  ")
    expect(problem(page)).to_have_text("Write a message, or attach a file.")
    say(page, "long " * 500)
    expect(problem(page)).to_have_text("This comes to 2,500 bytes, and the server takes 2,000. Shorten it.")
    say(page, '"' * 1500)  # twice as long in JSON, so that it is the server that refuses it
    expect(problem(page)).to_contain_text("more than the server takes")
    shop.model.held = True
    say(page, "First.")
    expect(page.get_by_text("Working…")).to_be_visible()

    say(page, "Too soon.")
    expect(problem(page)).to_contain_text("still being answered")
    shop.model.held = False
    expect(problem(page)).to_be_empty()
    page.route("**/api/runs", lambda route: route.abort())
    box(page).press("Enter")
    expect(problem(page)).to_have_text("The server could not be reached.")
    page.reload()

    expect(box(page)).to_have_value("Too soon.")
    assert shop.statuses() == ["done"]


def test_a_reply_that_is_stopped_or_fails_says_so_and_can_be_tried_again(shop, page):
    flaky = Agent("flaky", ScriptedModel([ModelError("The provider is down.", "bad-request"), "Back again."]))
    shop.model.held = True
    visit(page, shop.open(flaky), "conversations")
    say(page, "Hello.")
    press(page, "Stop")
    expect(page.get_by_text("This message was cancelled.")).to_be_visible()
    expect(page.locator(".bubble")).to_have_count(1)

    page.get_by_label("Team", exact=True).select_option("flaky")
    say(page, "And you?")
    expect(page.locator(".exchange").last).to_contain_text("The provider is down.")
    check_looks(page, "conversation-failed")
    press(page, "Try again")

    expect(messages(page)).to_have_text(["Hello.", "And you?", "Back again."])
    page.reload()
    expect(messages(page)).to_have_text(["Hello.", "And you?", "Back again."])


def test_a_blocked_message_and_a_spent_budget_read_as_what_they_are(serve, page):
    class NoCards(Hooks):
        def on_input(self, text, context):
            if "4111" in text:
                raise Blocked("Never send a card number.")
            return text

    client = serve(parrot(hooks=[NoCards()]), budget=Budget(requests=1, key="all"))
    visit(page, client, "conversations")
    say(page, "My card is 4111.")
    expect(page.get_by_text("This was blocked. Never send a card number.")).to_be_visible()
    say(page, "Sorry.")
    expect(messages(page).last).to_have_text("You said Sorry.")
    expect(page.get_by_text("Working…")).to_have_count(0)

    say(page, "And?")

    expect(page.locator(".exchange").last).to_contain_text('1 request under the key "all" has run out.')
    expect(page.get_by_role("heading", level=1)).to_have_text("Sorry.")
    assert "4111" not in page.content()
    check_looks(page, "conversation-blocked")


def test_a_long_thread_opens_at_its_end_and_shows_earlier_messages_on_request(serve, store, page):
    texts = [f"number {number}" for number in range(RUNS_PER_PAGE + 3)]
    talk(store, "long", *texts)
    visit(page, serve(), "conversations/long")
    expect(messages(page)).to_have_count(2 * RUNS_PER_PAGE)
    expect(messages(page).last).to_be_in_viewport()
    page.set_viewport_size({"width": 1280, "height": 400})
    expect(messages(page).last).to_be_in_viewport()

    page.get_by_role("button", name="Show earlier messages").press("Enter")

    expect(messages(page)).to_have_text([one for text in texts for one in (text, f"You said {text}")])
    expect(page.get_by_role("region", name="Thread")).to_be_focused()
    expect(page.get_by_text("number 3", exact=True)).to_be_in_viewport()


def test_a_run_that_is_deleted_elsewhere_leaves_an_open_thread(serve, store, page):
    talk(store, "c", "one", "secret", "three")
    visit(page, serve(), "conversations/c")
    expect(messages(page)).to_have_count(6)

    folkmoot.delete(store=store, run_id=folkmoot.list_runs(store=store)[1].id)

    expect(messages(page)).to_have_text(["one", "You said one", "three", "You said three"])


def test_deleting_asks_first_and_removes_only_that_conversation(serve, store, page):
    talk(store, "kept", "Keep me.")
    talk(store, "gone", "Forget me.", "Really.")
    client = serve(parrot())
    visit(page, client, "conversations/gone")
    page.get_by_role("button", name="Delete").press("Enter")
    check_looks(page, "conversation-delete")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Delete")).to_be_focused()
    assert len(folkmoot.list_runs(store=store)) == 3

    page.keyboard.press("Enter")
    page.get_by_role("alertdialog").get_by_role("button", name="Delete").press("Enter")

    expect(listed(page)).to_have_text(["Keep me."])
    expect(listed(page).locator("..")).to_be_focused()
    assert [run.conversation_id for run in folkmoot.list_runs(store=store)] == ["kept"]
    page.go_back()
    expect(page.get_by_role("heading", name="No such conversation")).to_be_visible()


def test_a_conversation_is_not_deleted_while_it_runs_and_one_deleted_elsewhere_keeps_what_was_typed(shop, page):
    shop.model.held = True
    client = shop.open()
    run_id = client.start("Hello.", team="echo", conversation_id="c")
    visit(page, client, "conversations/c")
    press(page, "Delete")
    page.get_by_role("alertdialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".thread > header")).to_contain_text("is running. Cancel that first.")
    shop.model.held = False
    client.wait_for(run_id, "done")
    box(page).fill("Half a thought")

    client.delete("api/viewer/conversation?id=c").raise_for_status()

    expect(notices(page)).to_contain_text("This conversation has been deleted.")
    expect(messages(page)).to_have_count(0)
    expect(box(page)).to_have_value("Half a thought")


def test_on_a_phone_the_list_and_the_thread_take_turns(serve, store, page):
    talk(store, "c", "Hello.")
    page.set_viewport_size(PHONE)
    visit(page, serve(parrot()), "conversations")

    listed(page).click()
    expect(box(page)).to_be_in_viewport()
    expect(listed(page)).to_be_hidden()
    page.get_by_role("link", name="All conversations").click()

    expect(listed(page)).to_be_visible()


def test_ids_names_and_messages_stay_text(serve, store, page):
    text = markup("/x")
    team = Agent(text[:100], ScriptedModel(lambda _: markdown("/x")))
    talk(store, text, text + " 2*3*4 " + "long" * 80, team=team)
    visit(page, serve(team, parrot()), "conversations")
    listed(page).click()

    expect(messages(page).first).to_contain_text(f"{text} 2*3*4")
    expect(page.locator(".speaker").last).to_have_text(text[:100])
    assert page.locator("main :is(img, script, iframe, style, a[href^=javascript])").count() == 0
    assert page.evaluate("window.ran") is None
    check_looks(page, "conversation-hostile")


def test_a_customer_has_only_their_own_and_staff_read_and_approve_but_do_not_write(shop, page):
    client = shop.open_to_callers()
    client.post("api/runs", json={"task": "Bob's.", "team": "echo", "conversation_id": "c"}, headers=as_("bob"))
    visit(page, client, "conversations", caller="alice")
    expect(page.get_by_text("No conversations yet.")).to_be_visible()
    page.get_by_label("Team", exact=True).select_option("desk")
    say(page, "A refund, please.")
    expect(page.get_by_text("This waits for review by a member of staff.")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    alices = page.url.partition("#/")[2]

    visit(page, client, "conversations", caller="staff")
    expect(listed(page)).to_have_text(["A refund, please.", "Bob's."])
    expect(page.locator("#conversation-list li").first).to_contain_text("alice")
    listed(page).first.click()
    press(page, "Approve")
    expect(messages(page).last).to_have_text("Result: Paid 80.")
    expect(box(page)).to_be_hidden()
    check_looks(page, "conversation-staff")

    visit(page, client, alices, caller="alice")
    expect(messages(page).last).to_have_text("Result: Paid 80.")
    assert shop.refunds == [("alice", 80)]


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_a_customer_cannot_name_anothers_conversation(method, shop):
    client = shop.open_to_callers()
    client.post("api/runs", json={"task": "Bob's.", "team": "echo", "conversation_id": "c"}, headers=as_("bob"))

    for name in ("c", "@bob:c"):
        response = client.request(method, "api/viewer/conversation", params={"id": name}, headers=as_("alice"))
        assert response.status_code == 404
    assert len(shop.runs()) == 1
