"""The viewer with no pointer: Tab reaches each control, the focus can be seen, and no action drops it."""

from playwright.sync_api import expect

from folkmoot import Budget
from tests.server.serving import Paced, pair
from tests.viewer.browsing import tab_to, visit


def use(page, role, name, within=None):
    """Tab to a control, and press Enter on it."""
    control = (within or page).get_by_role(role, name=name, exact=True)
    tab_to(page, control)
    expect(control).not_to_have_css("outline-style", "none")
    page.keyboard.press("Enter")


def expect_status(page, status):
    expect(page.locator(".heading .status")).to_have_text(status)
    expect(page.locator(".run:focus-within")).to_have_count(1)


def test_a_run_is_started_cancelled_resumed_forked_and_deleted(serve, page):
    model = Paced(allowed=1)
    visit(page, serve(pair(model, turns=3), budget=Budget(requests=9)))

    use(page, "link", "New run")
    expect(page.get_by_role("textbox", name="Task")).to_be_focused()
    page.keyboard.type("Count.")
    tab_to(page, page.get_by_label("Requests"))
    page.keyboard.type("2\n")
    expect(page.locator(".wait")).to_be_visible()
    expect(page.get_by_text("Reply 1.")).to_be_visible()
    use(page, "button", "Cancel")
    expect_status(page, "cancelled")

    model.allowed = 9
    use(page, "button", "Resume")
    expect_status(page, "budget")
    use(page, "spinbutton", "New limit, in requests")
    expect_status(page, "max turns")

    use(page, "button", "Fork after turn 1")
    expect_status(page, "ready")
    use(page, "button", "Delete")
    use(page, "button", "Delete", within=page.get_by_role("alertdialog"))
    expect(page.locator("#run-list .status")).to_have_text(["max turns"])
    expect(page.locator("main")).to_be_focused()


def test_a_call_is_found_in_waiting_edited_and_approved(shop, page):
    client = shop.open()
    run = client.wait_for(client.start("A refund, please.", team="desk"), "waiting")
    visit(page, client)

    use(page, "link", "Waiting 1")
    use(page, "button", "Edit arguments")
    page.keyboard.press("ArrowDown")
    use(page, "button", "Approve with changes")

    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()
    expect(page.locator("main")).to_be_focused()
    client.wait_for(run["id"], "done")
    assert shop.refunds == [(None, 79)]
