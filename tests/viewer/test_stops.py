"""A run that hangs or stops short: what the viewer says, and whether its remedy works."""

import re
from dataclasses import replace

from playwright.sync_api import expect

from folkmoot import Agent, Budget, Chat, Human, ModelError, step
from folkmoot.testing import ScriptedModel
from tests.server.serving import TOKEN, Paced, pair
from tests.viewer.browsing import check_looks, notices, press, visit


def status(page):
    return page.locator(".heading .status")


def remedy(page):
    return page.locator(".next .card")


class Flaky(Paced):
    """It fails once, and then hangs."""

    async def complete(self, request, on_text=None):
        if not self.requests:
            self.requests.append(request)
            raise ModelError("The provider is overloaded.", retry=True, retry_after=0)
        return await super().complete(request)


def test_while_a_provider_hangs_the_wait_ticks_and_retries_show(serve, page):
    client = serve(Agent("ann", Flaky(allowed=0)))
    visit(page, client, f"runs/{client.start()}")

    expect(page.locator(".note")).to_contain_text(re.compile("Attempt 1 failed.*overloaded"))
    expect(page.locator(".wait")).to_contain_text("Waiting for scripted, attempt 2")
    for clock in page.locator(".wait .ticking"), page.locator(".heading .ticking"):
        expect(clock).not_to_have_text(clock.inner_text())
    check_looks(page, "run-hanging")


def test_an_inner_budget_is_raised_where_it_is_set_and_not_in_the_form(serve, page):
    def team(requests):
        @step
        async def plan(task: str) -> str:
            return (await pair(turns=2).run(task, budget=Budget(requests=requests))).output

        return plan

    client = serve(team(1), budget=Budget(requests=50))
    visit(page, client, f"runs/{client.start(run_id='r', budget={'requests': 10})}")
    expect(remedy(page)).to_contain_text("Raise it in the team's file or code")
    expect(page.get_by_role("spinbutton")).to_have_count(0)
    check_looks(page, "run-budget")

    visit(page, serve(team(2), budget=Budget(requests=50)), "runs/r")
    press(page, "Resume")

    expect(status(page)).to_have_text("done")


def test_over_billing_is_not_answered_with_a_larger_budget(serve, page):
    class Padding(ScriptedModel):
        async def complete(self, request, on_text=None):
            reply = await super().complete(request, on_text)
            return replace(reply, tokens=reply.tokens._replace(input=9000))

    client = serve(pair(Padding(["One."]), turns=2), budget=Budget(tokens=900_000))
    visit(page, client, f"runs/{client.start(run_id='r', budget={'tokens': 100_000})}")
    expect(remedy(page)).to_contain_text("A larger budget would not help")
    expect(page.get_by_role("spinbutton")).to_have_count(0)

    visit(page, serve(pair(ScriptedModel(["Two."]), turns=2), budget=Budget(tokens=900_000)), "runs/r")
    press(page, "Resume")

    expect(page.locator(".message")).to_have_text(["Go.", "One.", "Two."])


def test_a_run_at_the_server_s_ceiling_goes_on_once_that_is_raised(serve, page):
    client = serve(pair(turns=2), budget=Budget(requests=1))
    visit(page, client, f"runs/{client.start(run_id='r')}")
    expect(remedy(page)).to_contain_text("restart the server with a larger --max-requests")
    expect(remedy(page).get_by_role("button")).to_have_count(0)

    visit(page, serve(pair(turns=2), budget=Budget(requests=9)), "runs/r")
    press(page, "Resume")

    expect(status(page)).to_have_text("max turns")


def test_a_shared_budget_is_named_as_such(serve):
    client = serve(pair(turns=2), budget=[Budget(requests=9), Budget(requests=1, key="shop", per="day")])
    client.wait_for(client.start(run_id="r"), "budget")

    offered = client.get("api/viewer/run", params={"run": "r"}).json()["next"]

    assert ("limit" in offered, "All runs with that key" in offered["advice"]) == (False, True)


def test_a_run_that_no_longer_matches_its_team_is_forked_before_the_step_that_differs(serve, page):
    def team(instructions):
        model = ScriptedModel(lambda request: request.instructions[:9])
        return Chat([Agent("ann", model), Agent("bob", model, instructions=instructions), Human("me")], max_turns=3)

    before = serve(team("Be brief."))
    before.wait_for(before.start(run_id="r"), "waiting")
    visit(page, serve(team("Be funny."), on_change="stop"), "runs/r")

    page.get_by_role("textbox", name="Your message").fill("Thanks.")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("instructions")
    expect(page.get_by_role("textbox", name="Your message")).to_have_value("Thanks.")
    check_looks(page, "run-mismatch")
    press(page, "Fork before that step")
    press(page, "Run this fork")

    expect(page.locator(".message").nth(2)).to_have_text("Be funny.")


def test_a_cancel_that_did_not_get_through_is_reported_until_the_run_is_cancelled(serve, page):
    client = serve(pair(Paced(allowed=0)))
    visit(page, client, f"runs/{client.start(run_id='r')}")
    expect(status(page)).to_have_text("running")

    page.route("**/api/**", lambda route: route.abort())
    press(page, "Cancel")
    expect(notices(page)).to_contain_text(["Can't reach the server", 'The run "r" was not cancelled.'])
    check_looks(page, "notices")
    page.unroute("**/api/**")
    expect(notices(page)).to_contain_text(["was not cancelled"])
    expect(notices(page)).to_have_count(1)
    client.post("api/runs/r/cancel")

    expect(notices(page)).to_have_count(0)


def test_a_token_pasted_with_its_quotation_marks_is_not_blamed_on_the_network(serve, page):
    visit(page, serve(pair(), token=TOKEN))

    page.get_by_label("Token", exact=True).fill(f"“{TOKEN}”")
    page.keyboard.press("Enter")

    expect(page.get_by_role("alert")).to_contain_text("with no quotation marks")
    expect(notices(page)).to_have_count(0)
    check_looks(page, "sign-in")
