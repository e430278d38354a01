"""The Spend section."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

import folkmoot
from folkmoot import Agent, Budget, Chat
from folkmoot.server import create_app
from folkmoot.testing import ScriptedModel
from folkmoot.views.formatting import money
from tests.server.hostile import markup
from tests.server.serving import hosted
from tests.server.shop import as_, caller_named
from tests.viewer import kettles
from tests.viewer.browsing import PHONE, check_looks, in_a_thread, press, visit


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """A server on a month's work, which no test changes."""
    store = tmp_path_factory.mktemp("month") / "runs.db"
    kettles.fill(store, busiest_day=3)
    with hosted(create_app([kettles.support()], store=store)) as client:
        client.store = store
        yield client


def table(page, title):
    return page.get_by_role("table", name=title)


def names(page, title):
    return table(page, title).get_by_role("rowheader")


def row(page, title, name):
    return table(page, title).get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def listed(page):
    return page.locator("#run-list > li")


def priced(name):
    return Agent(name, ScriptedModel(lambda _: "Done.", name=name, price=(1000, 1000)))


def test_with_nothing_spent_it_says_so(serve, page):
    visit(page, serve(), "spend")

    expect(page.get_by_text("No model was called in this month.")).to_be_visible()
    expect(page.get_by_role("table")).to_have_count(0)
    check_looks(page, "spend-empty")


def test_the_chart_and_the_tables_show_what_the_library_reports(month, page):
    visit(page, month, "spend")

    expect(page.locator(".total")).to_have_text(money(folkmoot.spend(store=month.store)[()].usd))
    for title, by in [("By team", "team"), ("By model", "model"), ("By agent", "agent"), ("By label", "customer")]:
        groups = sorted(folkmoot.spend(store=month.store, by=[by]).items(), key=lambda group: -group[1].usd)
        expect(names(page, title)).to_have_text([name or "(none)" for (name,), _ in groups])
        figures = [text for _, used in groups for text in (f"{used.requests:,}", f"{used.tokens:,}", money(used.usd))]
        expect(table(page, title).get_by_role("cell")).to_have_text(figures)
    days = [used.usd for used in folkmoot.spend(store=month.store, by=["day"]).values()]
    heights = page.locator(".chart .fill").evaluate_all("bars => bars.map((bar) => bar.getBoundingClientRect().height)")
    assert [height / max(heights) for height in heights] == pytest.approx([usd / max(days) for usd in days], abs=0.01)
    check_looks(page, "spend")


def test_a_keyed_budget_shows_its_use_and_when_it_starts_afresh_and_a_batch_its_progress(month, page):
    visit(page, month, "spend")

    used = folkmoot.spend(store=month.store, by=["team"])["support",].usd
    expect(row(page, "Keyed budgets", "support")).to_contain_text(f"{money(used)} of $5.00 per month")
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).date()
    resets = row(page, "Keyed budgets", "birch-cafe").locator("time")
    expect(resets).to_have_attribute("datetime", f"{tomorrow}T00:00:00.000Z")
    expect(names(page, "Keyed budgets").filter(has_text="reviews")).to_have_count(0)
    expect(names(page, "Batches")).to_have_text(["reviews"])
    expect(row(page, "Batches", "reviews")).to_contain_text("11 of 12 done, 1 failed")
    page.set_viewport_size(PHONE)
    table(page, "Batches").scroll_into_view_if_needed()
    check_looks(page, "spend-budgets")


def test_each_kind_of_row_leads_to_just_its_runs(month, page):
    def count(is_wanted):
        return sum(map(is_wanted, folkmoot.list_runs(store=month.store, limit=None)))

    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    expected = {
        ("By team", "grader"): 12,
        ("By agent", "grader"): 12,
        ("By model", "small"): count(lambda run: run.name != "support"),
        ("By label", "birch-cafe"): count(lambda run: run.labels == {"customer": "birch-cafe"}),
        ("Keyed budgets", "birch-cafe"): count(
            lambda run: run.labels == {"customer": "birch-cafe"} and run.created >= today
        ),
        ("Batches", "reviews"): 12,
    }
    visit(page, month, "spend")
    for (title, name), runs in expected.items():
        row(page, title, name).get_by_role("link").click()
        expect(listed(page)).to_have_count(runs)
        page.go_back()

    page.locator(".chart a").last.click()
    expect(listed(page)).to_have_count(count(lambda run: run.created >= today))


def test_days_and_months_are_reached_by_keyboard(month, page):
    visit(page, month, "spend")
    now = datetime.now(UTC)
    expect(page.locator(".months")).to_contain_text(f"{now:%B %Y}")

    page.locator(".chart a").last.focus()
    expect(page.locator(".chart figcaption")).to_contain_text(f"{now:%B} {now.day}: $")
    page.get_by_role("link", name="Previous month").press("Enter")
    expect(page.locator(".months")).to_contain_text(f"{now.replace(day=1) - timedelta(days=1):%B %Y}")
    expect(page.get_by_text("No model was called in this month.")).to_be_visible()
    expect(page.get_by_role("link", name="Previous month")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(names(page, "By model")).to_have_text(["large", "small"])


def test_the_chosen_label_is_kept_in_the_address_and_a_long_table_grows_on_request(serve, store, page):
    for number in range(12):
        priced("ann").run_sync("Go.", store=store, labels={"area": "north", "customer": f"c{number:02}"})
    visit(page, serve(), "spend")
    expect(names(page, "By label")).to_have_text(["north"])

    page.get_by_label("Label", exact=True).select_option("customer")
    expect(names(page, "By label")).to_have_count(10)
    page.reload()
    press(page, "Show more")

    expect(names(page, "By label")).to_have_text([f"c{number:02}" for number in range(12)])
    expect(table(page, "By label")).to_be_focused()


def test_requests_with_no_price_are_never_shown_as_free(serve, store, page):
    local = Agent("local", ScriptedModel(lambda _: "Done.", name="unpriced"))
    local.run_sync("Go.", store=store)
    visit(page, serve(), "spend")
    expect(page.locator(".total")).to_have_text("3 tokens")
    check_looks(page, "spend-unpriced")

    Chat([local, priced("hosted")], name="mixed", max_turns=2).run_sync("Go.", store=store)
    page.reload()

    expect(row(page, "By team", "mixed").get_by_role("cell").last).to_have_text(re.compile(r"^\$0\.0\d+\+$"))
    expect(row(page, "By agent", "local").get_by_role("cell").last).to_have_text("no price")
    expect(page.locator(".summary")).to_contain_text("2 of the requests had no price")


def test_a_month_that_is_no_month_is_refused_in_words(serve, page):
    visit(page, serve(), "spend?month=soon")

    expect(page.get_by_role("alert")).to_contain_text('A month is written as in 2026-12, not "soon".')
    page.get_by_role("link", name="Previous month").click()
    expect(page.get_by_text("No model was called in this month.")).to_be_visible()


def test_names_labels_keys_and_batches_stay_text(serve, store, page):
    client = serve()
    text = markup("/x")[:100]
    agent, options = priced(text), {"labels": {"kind": text}, "budget": Budget(usd=90, key=text)}

    async def work():
        async for _ in agent.map({1: "Go."}, batch_id=text, store=store, **options):
            pass

    in_a_thread(work())
    visit(page, client, "spend")

    expect(page.get_by_role("rowheader")).to_have_text([text] * 6)
    assert page.locator("main img, main script").count() == 0
    check_looks(page, "spend-hostile")
    for place in range(6):
        page.get_by_role("rowheader").get_by_role("link").nth(place).click()
        expect(listed(page)).to_have_count(1)
        page.go_back()
    assert page.evaluate("window.ran") is None


def test_a_customer_sees_only_their_own_bill_labels_and_budget(shop, page):
    def caller(request):
        name = request.headers.get("authorization", "").removeprefix("Bearer ")
        return caller_named(name, budget=Budget(usd=1, key=f"key-{name}", per="day"), labels={f"of-{name}": "yes"})

    client = shop.open(caller=caller, budget=Budget(usd=9, key="everyone"))
    for name, team in [("alice", "echo"), ("bob", "desk")]:
        client.post("api/runs", json={"task": "Hello.", "team": team}, headers=as_(name))
    visit(page, client, "spend", caller="staff")
    expect(names(page, "By team")).to_have_count(2)
    expect(names(page, "Keyed budgets")).to_have_count(3)

    visit(page, client, "spend", caller="alice")

    expect(names(page, "By team")).to_have_text(["echo"])
    expect(names(page, "Keyed budgets")).to_have_text(["key-alice"])
    assert "bob" not in client.get("api/viewer/spend", headers=as_("alice")).text
    of_another = client.get("api/viewer/spend?label=of-bob", headers=as_("alice")).json()
    assert [row["name"] for row in of_another["label"]["rows"]] == [""]
