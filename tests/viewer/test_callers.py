"""Under `caller=`, the viewer shows what is the caller's, and offers only what the caller may do."""

from playwright.sync_api import expect

from tests.server.shop import as_
from tests.viewer.browsing import check_looks, press, visit


def ask_for_a_refund(client, name):
    client.post("api/runs", json={"team": "desk", "task": f"A refund for {name}.", "run_id": "r"}, headers=as_(name))
    list(client.events("r", headers=as_(name)))


def test_a_customer_sees_only_their_own_and_cannot_review_it(shop, page):
    client = shop.open_to_callers()
    for name in ("alice", "bob"):
        ask_for_a_refund(client, name)

    visit(page, client, "waiting", caller="alice")
    expect(page.locator(".origin a")).to_have_text(["A refund for alice."])
    expect(page.locator(".badge")).to_have_text("1")
    expect(page.locator(".question")).to_contain_text("This waits for review")
    expect(page.locator(".question").locator("button, textarea")).to_have_count(0)
    page.locator(".origin a").click()
    expect(page.locator("#run-list .task")).to_have_text(["A refund for alice."])
    expect(page.locator(".facts code")).to_have_text("r")
    expect(page.locator(".run").get_by_role("button")).to_have_text(["Cancel", "Delete"])
    check_looks(page, "run-customer")

    visit(page, client, "runs/@bob:r")
    expect(page.get_by_role("heading", name="No such run")).to_be_visible()


def test_staff_see_whose_each_question_is_and_an_owner_who_approves_answers_only_their_own(shop, page):
    client = shop.open_to_callers()
    for name in ("alice", "owner"):
        ask_for_a_refund(client, name)
    visit(page, client, "waiting", caller="staff")
    expect(page.locator(".origin")).to_contain_text(["for alice", "for owner"])

    for name in ("owner", "staff"):
        visit(page, client, "waiting", caller=name)
        press(page, "Approve")
        expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()

    list(client.events("r", headers=as_("alice")))
    assert sorted(shop.refunds) == [("alice", 80), ("owner", 80)]


def test_what_one_caller_typed_is_not_there_for_the_next(shop, page):
    client = shop.open_to_callers()
    visit(page, client, "new", caller="alice")
    page.get_by_role("textbox", name="Task").fill("My address is")

    visit(page, client, "new", caller="bob")

    expect(page.get_by_role("textbox", name="Task")).to_have_value("")


def test_signing_out_leaves_nothing_of_one_caller_for_the_next(shop, page):
    def sign_in(name):
        page.get_by_label("Token", exact=True).fill(name)
        press(page, "Sign in")
        expect(page.locator("#caller")).to_have_text(name)

    client = shop.open_to_callers()
    ask_for_a_refund(client, "alice")
    visit(page, client, "new")
    sign_in("alice")
    page.get_by_role("textbox", name="Task").fill("My address is")
    check_looks(page, "signed-in")

    press(page, "Sign out")
    sign_in("bob")

    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    assert "My address" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_customer_is_not_told_how_the_server_is_set_up(shop):
    ask_for_a_refund(shop.open_to_callers(), "alice")
    shop.teams = []
    client = shop.restart()

    told = {name: client.get("api/viewer/run?run=@alice:r", headers=as_(name)) for name in ("alice", "staff")}

    assert "no longer has the team" in told["alice"].json()["next"]["advice"]
    assert "run its script again" in told["staff"].json()["next"]["advice"]
    assert shop.store not in told["alice"].text
