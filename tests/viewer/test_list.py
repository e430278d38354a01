"""The list of runs: finding, starting and deleting them."""

import re
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect

from folkmoot import END, Agent, Budget, Graph, ModelError
from folkmoot.testing import ScriptedModel
from tests.server.serving import Paced, pair
from tests.viewer.browsing import check_looks, in_a_thread, notices, press, visit


def tasks(page):
    return page.locator("#run-list .task")


def echo(name):
    def answer(request):
        return ModelError("No such thing.", "bad-request") if "bad" in request.items[-1].text else "Fine."

    return Agent(name, ScriptedModel(answer, price=(1, 2)))


def finish(client, task, **fields):
    run_id = client.start(task, **fields)
    list(client.events(run_id))
    return run_id


def test_filters_narrow_the_list_and_the_address_keeps_them(serve, page):
    client = serve(echo("sales"), echo("repairs"))
    visit(page, client)
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    check_looks(page, "list-empty")
    finish(client, "A bad offer", team="sales", labels={"customer": "7"})
    finish(client, "A bad seal", team="repairs", labels={"customer": "<b>7 & 8</b>"})
    finish(client, "A bad lid", team="repairs", labels={"customer": "9"})
    finish(client, "A good lid", team="repairs", labels={"customer": "9"})
    expect(tasks(page)).to_have_count(4)

    page.get_by_label("Filter by status").select_option("failed")
    expect(tasks(page)).to_have_text(["A bad lid", "A bad seal", "A bad offer"])
    page.get_by_label("Filter by team").select_option("repairs")
    expect(tasks(page)).to_have_text(["A bad lid", "A bad seal"])
    page.get_by_label("Filter by label").fill("customer = <b>7 & 8</b>")
    page.keyboard.press("Enter")
    page.get_by_label("Search runs").fill("bad")
    expect(tasks(page)).to_have_text(["A bad seal"])
    tasks(page).click()
    expect(page.locator(".heading h1")).to_have_text("A bad seal")
    page.reload()

    expect(tasks(page)).to_have_text(["A bad seal"])
    expect(page.locator(".filter")).to_have_text("customer=<b>7 & 8</b>")
    expect(page.get_by_label("Search runs")).to_have_value("bad")
    expect(page.get_by_label("Filter by team")).to_have_value("repairs")
    expect(page.get_by_label("Filter by status")).to_have_value("failed")
    check_looks(page, "list-filtered")
    press(page, "Clear filters")
    expect(tasks(page)).to_have_count(4)
    assert "?" not in page.url


def test_a_filter_that_makes_no_sense_is_explained(serve, page):
    visit(page, serve(echo("sales")), "runs?status=faild")
    expect(page.locator("#list-note")).to_contain_text('No run has the status "faild"')

    page.get_by_label("Filter by label").fill("customer")
    page.keyboard.press("Enter")

    expect(page.get_by_role("alert")).to_contain_text("name=value")
    expect(page.get_by_label("Filter by label")).to_have_value("customer")


@pytest.mark.parametrize(
    ("search", "task"),
    [
        ("москвы", "Погода МОСКВЫ"),
        ("über", "ÜBER die Alpen"),
        ("needle", "hay " * 80 + "needle"),
        ("Vienna trip", "Plan a trip to Vienna"),
    ],
)
def test_a_search_finds_words_in_any_case_order_and_place(serve, search, task):
    client = serve(echo("sales"))
    wanted, _ = finish(client, task), finish(client, "Another trip")

    found = client.get("api/viewer/runs", params={"search": search}).json()["rows"]

    assert [run["id"] for run in found] == [wanted]


def test_a_search_finds_a_status_as_the_list_spells_it(serve):
    client = serve(echo("sales"), pair(turns=None, max_rounds=1))
    wanted, _ = finish(client, "Talk.", team="chat"), finish(client, "Sell.", team="sales")

    found = client.get("api/viewer/runs", params={"search": "max rounds"}).json()["rows"]

    assert [run["id"] for run in found] == [wanted]


def test_a_batch_is_one_row_with_its_progress_that_leads_to_its_runs(serve, page, store):
    async def grade():
        reviews = {1: "Good", 2: "A bad one", 3: "Lovely"}
        return [key async for key, _ in echo("grader").map(reviews, batch_id="reviews", store=store, concurrency=1)]

    client = serve(echo("sales"))
    finish(client, "Before")
    in_a_thread(grade())
    visit(page, client)

    expect(tasks(page)).to_have_text(["Batch reviews", "Before"])
    expect(page.locator("#run-list .tallies")).to_have_text("2 of 3 finished · 1 failed")
    check_looks(page, "list-batch")
    tasks(page).first.click()
    expect(tasks(page)).to_have_text(["Lovely", "A bad one", "Good"])
    page.get_by_label("Filter by status").select_option("failed")
    expect(tasks(page)).to_have_text(["A bad one"])


def test_a_failed_item_of_a_batch_is_carried_on_by_running_the_batch_again(serve, store):
    async def grade():
        return [key async for key, _ in echo("grader").map({7: "A bad one"}, batch_id="reviews", store=store)]

    in_a_thread(grade())

    offered = serve().get("api/viewer/run", params={"run": "reviews:7"}).json()["next"]
    assert 'run the batch "reviews" again' in offered["advice"]


def test_older_runs_are_a_press_away(serve, page, store):
    async def fill():
        for number in range(53):
            await echo("sales").run(f"Task {number}", store=store)

    in_a_thread(fill())
    visit(page, serve())
    expect(tasks(page)).to_have_count(50)

    press(page, "Show older runs")

    expect(tasks(page)).to_have_text([f"Task {number}" for number in reversed(range(53))])
    expect(page.locator("#run-list a").last).to_be_focused()


def test_a_run_is_deleted_only_once_that_is_confirmed(serve, page):
    client = serve(echo("sales"))
    finish(client, "Keep me")
    visit(page, client, f"runs/{finish(client, 'Delete me', run_id='old')}")

    for refusal in ("Escape", "Enter"):  # the focus starts on "Keep it"
        press(page, "Delete")
        page.keyboard.press(refusal)
        expect(page.get_by_role("button", name="Delete")).to_be_focused()
    assert client.run("old")["status"] == "done"
    press(page, "Delete")
    check_looks(page, "delete")
    page.get_by_role("alertdialog").get_by_role("button", name="Delete").click()

    expect(tasks(page)).to_have_text(["Keep me"])
    expect(page.get_by_role("heading", name="Choose a run")).to_be_visible()
    assert client.get("api/runs/old").status_code == 404


def test_a_delete_that_is_refused_says_why(serve, page):
    client = serve(pair(Paced(allowed=1), turns=1))
    finish(client, "Go.", run_id="first")
    client.post("api/runs/first/fork", json={"at": 0, "run_id": "copy"})
    client.post("api/runs/copy/resume")
    visit(page, client, "runs/first")

    press(page, "Delete")
    page.get_by_role("alertdialog").get_by_role("button", name="Delete").click()

    expect(notices(page)).to_contain_text('was not deleted. The run "first", or a fork of it, is running.')


def test_the_start_form_keeps_its_team_and_task_through_a_detour_and_a_failure(serve, page):
    unpriced = Agent("repairs", ScriptedModel(["Fine."]))
    client = serve(echo("sales"), unpriced, budget=Budget(requests=5))
    finish(client, "Earlier", team="sales")
    visit(page, client, "new")
    page.locator("#start").get_by_label("Team").select_option("repairs")
    page.get_by_role("textbox", name="Task").fill("Mend it.")
    page.get_by_label("Dollars").fill("1")

    tasks(page).click()
    expect(page.locator(".heading h1")).to_have_text("Earlier")
    page.go_back()
    press(page, "Start run")
    expect(page.locator("#start .problem")).to_contain_text("price")
    check_looks(page, "start")
    page.get_by_label("Dollars").clear()
    press(page, "Start run")

    expect(page.locator(".heading h1")).to_have_text("Mend it.")
    expect(page.locator(".facts bdi")).to_have_text("repairs")


@dataclass
class Notice:
    subject: str
    approved: bool = False


def test_the_start_form_says_which_fields_a_graph_s_task_needs(serve, page):
    graph = Graph(Notice, nodes={"review": Graph.approval("{subject}", into="approved")}, edges={"review": END})
    visit(page, serve(graph), "new")
    task = page.get_by_role("textbox", name="Task")
    expect(task).to_have_attribute("placeholder", re.compile(re.escape('as JSON: {"subject": ...}')))

    task.fill('{"subject": "The lift is out."}')
    press(page, "Start run")
    expect(page.locator(".asked")).to_have_text("The lift is out.")
    press(page, "Approve")

    expect(page.locator(".ending")).to_contain_text('"approved": true')
