"""The sections that have queries of their own, on PostgreSQL."""

import pytest
from playwright.sync_api import expect

import folkmoot
from folkmoot.views.formatting import money
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.viewer import kettles
from tests.viewer.browsing import press, visit


@pytest.fixture
def store(request):
    return request.getfixturevalue("postgres_url")


def test_a_conversation_is_carried_on_explained_billed_and_deleted(serve, store, page):
    kettles.fill(store, busiest_day=1)
    client = serve(kettles.support())
    visit(page, client, "conversations")
    page.get_by_role("link", name=kettles.LEAK).click()
    press(page, "Approve")
    expect(page.locator(".bubble").last).to_contain_text("Paid $49.00")

    page.get_by_role("link", name="Open run").last.click()
    page.locator(".transcript button[data-call]").click()
    expect(page.locator(".sent .written")).to_contain_text([kettles.LEAK, kettles.REPAIR, kettles.REFUND, "Paid"])

    visit(page, client, "spend")
    expect(page.locator(".total")).to_have_text(money(folkmoot.spend(store=store)[()].usd))
    birch = folkmoot.spend(store=store, labels={"customer": "birch-cafe"})[()]
    expect(page.get_by_role("table", name="By label")).to_contain_text(money(birch.usd))
    expect(page.get_by_role("table", name="Keyed budgets")).to_contain_text("of $0.25 per day")
    expect(page.get_by_role("table", name="Batches")).to_contain_text("11 of 12 done, 1 failed")

    visit(page, client, "conversations/leak")
    press(page, "Delete")
    page.get_by_role("alertdialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("heading", name="New conversation")).to_be_visible()
    expect(page.get_by_role("link", name=kettles.LEAK)).to_have_count(0)
    assert "leak" not in {run.conversation_id for run in folkmoot.list_runs(store=store, limit=None)}
