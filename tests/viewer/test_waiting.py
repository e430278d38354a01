"""The Waiting section, and the cards on which questions are answered."""

import re
from typing import Annotated, Literal

import pytest
from playwright.sync_api import expect
from pydantic import Field

from folkmoot import Agent, Chat, Human, tool
from folkmoot.testing import ScriptedModel, call
from tests.server.hostile import markup
from tests.viewer.browsing import check_looks, notices, press, tab_to, visit

LONG_ID = 2**60 + 1  # which a JavaScript number would round
CODE = "\n".join(f'print("Step {number}: " + "привет " * 30)' for number in range(40))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def clerk(paid):
    @tool(needs_approval=True)
    def refund(
        order: int,
        amount: Annotated[float, Field(ge=0, le=100, description="In dollars.")],
        to: Literal["card", "voucher"],
        items: list[str],
        note: str | None = None,
        notify: bool = True,
    ) -> str:
        """Pay money back."""
        paid.append({"order": order, "amount": amount, "to": to, "items": items, "note": note, "notify": notify})
        return "Paid."

    def answer(request):
        if request.items[-1].role == "tool":
            return f"Result: {request.items[-1].text}"
        return ["It is under warranty.", call("refund", order=LONG_ID, amount=80, to="card", items=["kettle"])]

    return Agent("clerk", ScriptedModel(answer), tools=[refund])


def ask(client, task="Go.", **fields):
    return client.wait_for(client.start(task, **fields), "waiting")


def answer(client, run, given):
    client.post(f"api/runs/{run['id']}/answer", json={"answers": {run["pending"][0]["id"]: given}})


def cards(page):
    return page.locator(".question")


def interview():
    return Chat([Agent("ann", ScriptedModel(lambda _: "And then?")), Human("me")], name="interview", max_turns=4)


def test_all_questions_are_listed_oldest_first_and_counted_as_they_come_and_go(serve, page, clerk, paid):
    client = serve(clerk, interview())
    visit(page, client, "waiting")
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()
    check_looks(page, "waiting-empty")

    ask(client, "My kettle leaks.", team="clerk")
    ask(client, "Ask about my day.", team="interview")
    expect(cards(page).locator("h2")).to_have_text(["Approve refund?", "Reply as me"])
    expect(page.locator(".badge")).to_have_text("2")
    expect(page).to_have_title("(2) Waiting · folkmoot")
    expect(cards(page).first.locator(".said")).to_have_text(["My kettle leaks.", "It is under warranty."])
    expect(cards(page).first.locator("dd")).to_have_text([str(LONG_ID), "80", "card", '["kettle"]'])
    check_looks(page, "waiting")

    tab_to(page, page.get_by_role("button", name="Approve"))
    page.keyboard.press("Enter")
    expect(cards(page)).to_have_count(1)
    expect(cards(page)).to_be_focused()
    expect(page.locator(".badge")).to_have_text("1")
    assert [payment["amount"] for payment in paid] == [80]
    page.get_by_role("link", name="Ask about my day.").click()
    expect(page.locator(".heading h1")).to_have_text("Ask about my day.")


def test_what_led_to_a_question_reaches_back_through_its_conversation(shop, page):
    client = shop.open()
    for task in ("Hello.", "It leaks.", "It is new."):
        client.wait_for(client.start(task, team="desk", conversation_id="leak"), "done")
    ask(client, "A refund, please.", team="desk", conversation_id="leak")
    visit(page, client, "waiting")

    said = ["Heard: Hello. | It leaks.", "It is new.", "Heard: Hello. | It leaks. | It is new.", "A refund, please."]
    expect(page.locator(".said")).to_have_text(said)
    cards(page).get_by_role("link", name="Conversation").click()
    expect(page.locator(".thread h1")).to_have_text("Hello.")


def test_what_one_agent_told_another_is_not_put_in_the_user_s_mouth(serve, page, clerk):
    client = serve(Agent("boss", ScriptedModel([call("clerk", task="Refund it all.")]), tools=[clerk]))
    ask(client, "My kettle leaks.")
    visit(page, client, "waiting")

    expect(page.locator(".said")).to_have_text(["My kettle leaks.", "Refund it all.", "It is under warranty."])
    expect(page.locator(".who")).to_have_text(["user", "task", "clerk"])


def test_arguments_are_edited_in_a_form_made_from_the_schema(serve, page, clerk, paid):
    client = serve(clerk)
    run = ask(client)
    visit(page, client, "waiting")

    press(page, "Edit arguments")
    amount = page.get_by_role("spinbutton", name="amount In dollars.")
    expect(amount).to_have_attribute("max", "100")
    amount.fill("49.5")
    page.get_by_role("spinbutton", name="order").fill(str(LONG_ID + 2))
    page.get_by_role("combobox", name=re.compile("^to")).select_option("voucher")
    page.get_by_role("combobox", name="notify").select_option("false")
    page.get_by_role("textbox", name="note").fill('A "dent"')
    page.reload()
    expect(amount).to_have_value("49.5")
    check_looks(page, "waiting-edit")
    press(page, "Approve with changes")

    client.wait_for(run["id"], "done")
    changes = {"order": LONG_ID + 2, "amount": 49.5, "to": "voucher", "note": 'A "dent"', "notify": False}
    assert paid == [changes | {"items": ["kettle"]}]
    visit(page, client, f"runs/{run['id']}")
    expect(page.locator(".fold > summary")).to_contain_text("amount: 49.5")
    expect(page.locator(".fold .note")).to_contain_text("Approved with changes")


def test_an_edit_that_does_not_fit_is_refused_and_kept(serve, page, clerk, paid):
    client = serve(clerk)
    run = ask(client)
    visit(page, client, "waiting")
    press(page, "Edit arguments")
    items = page.get_by_role("textbox", name="items")

    for typed, cause in (("[lid]", '"items" is not JSON'), ("[7]", "string")):
        items.fill(typed)
        press(page, "Approve with changes")
        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(items).to_have_value(typed)
    assert (client.run(run["id"])["status"], paid) == ("waiting", [])

    press(page, "Discard changes")
    press(page, "Approve")
    client.wait_for(run["id"], "done")
    assert paid[0]["items"] == ["kettle"]


def test_no_key_or_wording_decides_an_approval(serve, page, clerk, paid):
    client = serve(clerk)
    run = ask(client)
    visit(page, client, f"runs/{run['id']}")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data_json))

    page.get_by_role("textbox", name="why").fill("yes, go ahead")
    page.keyboard.press("Control+Enter")
    press(page, "Edit arguments")
    page.keyboard.press("Enter")
    press(page, "Decline")

    expect(page.locator(".fold .state")).to_have_text("declined")
    assert ([list(body["answers"].values()) for body in sent], paid) == ([["No: yes, go ahead"]], [])


def test_code_that_is_to_be_approved_is_shown_whole_and_as_it_will_run(serve, page):
    @tool(needs_approval=True)
    def run_python(code: str) -> str:
        return "Ran."

    client = serve(Agent("coder", ScriptedModel([call("run_python", code=CODE)]), tools=[run_python]))
    ask(client)
    visit(page, client, "waiting")

    code = page.locator(".call pre")
    assert code.inner_text() == CODE
    assert code.evaluate("one => one.scrollHeight <= one.clientHeight && one.scrollWidth <= one.clientWidth")
    check_looks(page, "waiting-code")


def test_half_a_reply_outlasts_a_reload_and_the_focus_stays_after_it_is_sent(serve, page):
    client = serve(interview())
    visit(page, client, f"runs/{ask(client)['id']}")
    box = page.get_by_role("textbox", name="Your message")

    box.fill("  ")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_have_text("Write a message first.")
    box.fill("I woke")
    page.reload()
    expect(box).to_have_value("I woke")
    press(page, "Send")

    expect(page.locator(".message")).to_have_text(["Go.", "And then?", "I woke", "And then?"])
    expect(box).to_have_value("")
    expect(box).to_be_focused()


def test_an_answer_that_another_beat_says_what_happened_until_it_is_dismissed(serve, page, clerk, paid):
    client = serve(clerk)
    run = ask(client)
    visit(page, client, f"runs/{run['id']}")

    def approve_first(route):
        answer(client, run, "yes")
        client.wait_for(run["id"], "done")
        route.continue_()

    page.route("**/answer", approve_first)
    page.get_by_role("textbox", name="why").fill("Too much.")
    press(page, "Decline")

    expect(page.locator(".heading .status")).to_have_text("done")
    page.get_by_role("link", name="Waiting").click()
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()
    expect(notices(page)).to_have_text(
        "Your answer was not used. Someone had already approved refund. You had written: Too much."
    )
    press(page, "Dismiss")
    expect(notices(page)).to_have_count(0)


def test_a_card_that_is_answered_elsewhere_does_not_slide_the_next_under_the_hand(serve, page, clerk):
    client = serve(clerk)
    first, _ = ask(client, "First"), ask(client, "Second")
    visit(page, client, "waiting")
    approve = page.get_by_role("button", name="Approve")
    approve.first.hover()

    answer(client, first, "no")

    expect(cards(page).first).to_contain_text("No longer waiting.")
    expect(approve.first).to_be_disabled()
    page.get_by_role("heading", name="Waiting").hover()
    expect(cards(page).locator(".origin a")).to_have_text(["Second"])


def test_an_answer_that_does_not_get_through_is_kept_to_be_sent_again(serve, page):
    client = serve(interview())
    run = ask(client)
    visit(page, client, "waiting")
    page.get_by_role("textbox", name="Your message").fill("I woke.")

    page.route("**/answer", lambda route: route.abort(), times=1)
    press(page, "Send")
    expect(page.get_by_role("alert")).to_have_text("The server could not be reached.")
    press(page, "Send")

    expect(page.locator(".said", has_text="I woke.")).to_be_visible()
    assert client.run(run["id"])["messages"][2]["text"] == "I woke."


def test_a_question_of_a_team_that_is_not_served_is_shown_with_no_buttons(serve, page, clerk):
    ask(serve(clerk))
    visit(page, serve(), "waiting")

    expect(cards(page)).to_contain_text("This server was not given the run's team")
    expect(cards(page).get_by_role("button")).to_have_count(0)


def test_hostile_names_arguments_and_labels_stay_text(serve, page):
    hostile = markup("http://127.0.0.1:1")  # the content policy would report any attempt to load it

    @tool(name=hostile, description=hostile, needs_approval=True)
    def send(what: dict[str, str], text: Annotated[str, Field(description=hostile)]) -> str:
        return "Sent."

    model = ScriptedModel([[hostile, call(hostile, what={hostile: hostile}, text=hostile)]])
    client = serve(Agent("ann", model, tools=[send]))
    run = ask(client, hostile, labels={"from": hostile})

    for address in ("waiting", f"runs/{run['id']}"):
        visit(page, client, address)
        expect(page.locator(".run" if "/" in address else ".origin")).to_contain_text(hostile)
        expect(cards(page).locator(".purpose")).to_contain_text(hostile)
        press(page, "Edit arguments")
        expect(page.get_by_role("textbox", name=re.compile("^text"))).to_have_value(hostile)
        expect(page.locator("main :is(img, script)")).to_have_count(0)
    expect(page.locator(".tags")).to_have_text(f"from={hostile}")
