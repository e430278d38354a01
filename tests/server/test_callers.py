"""Callers are kept apart, and a run always goes on as its owner's."""

import pytest
from fastapi import HTTPException
from fastapi.routing import iter_route_contexts

from folkmoot import Agent, Budget, Chat, ConfigError, Memory
from folkmoot.errors import StoreError
from folkmoot.server import Caller, create_app
from folkmoot.testing import ScriptedModel, call
from tests.server.serving import TOKEN
from tests.server.shop import as_, by_bearer, caller_named
from tests.support.programs import wait_until

SECRET = "Alice's-secret"


def start(client, name, task="Hello.", team="echo", **fields):
    """Start a run as `name`, and give it once it has stopped."""
    started = client.post("api/runs", json={"team": team, "task": task, **fields}, headers=as_(name))
    assert started.status_code == 202, started.text
    return stopped(client, name, started.json()["id"])


def stopped(client, name, run_id):
    list(client.events(run_id, headers=as_(name)))
    return client.get(f"api/runs/{run_id}", headers=as_(name)).json()


def answer(client, name, run, given="yes", run_id=None):
    body = {"answers": {run["pending"][0]["id"]: given}}
    return client.post(f"api/runs/{run_id or run['id']}/answer", json=body, headers=as_(name))


def requests_about(run_id, conversation_id, question_id):
    """For each route, requests that name that run or conversation wherever the route can take one."""

    def rpc(method, **params):
        return {"json": {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}}

    def a2a(method, **params):
        return rpc(method, **params) | {"headers": {"A2A-Version": "1.0"}}

    def mcp(**params):
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
        }
        headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "desk"}
        headers["Accept"] = "application/json, text/event-stream"
        return rpc("tools/call", name="desk", _meta=meta, **params) | {"headers": headers}

    def a2a_message(**fields):
        return a2a("SendMessage", message={"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "yes"}], **fields})

    yes = {"role": "user", "content": "yes"}
    pause = {"role": "assistant", "content": f"(run {run_id}, question {question_id})"}
    thread = {"threadId": conversation_id, "runId": "next", "messages": [{"id": "m", **yes}]}
    resume = [{"interruptId": f"{question_id}@{run_id}", "status": "resolved", "payload": {"approved": True}}]
    approved = {question_id: {"action": "accept", "content": {"approve": True}}}
    viewed = [{"params": {"run": run_id, "before": 99}}]
    return {
        "GET /api/runs": [{}, {"params": {"search": "secret"}}, {"params": {"conversation_id": conversation_id}}],
        "GET /api/spend": [{"params": {"by": ["topic", "team"]}}],
        "POST /api/runs/{run_id}/answer": [{"json": {"answers": {question_id: "yes"}}}],
        "POST /api/runs/{run_id}/fork": [{"json": {"at": 0}}],
        "POST /api/runs": [{"json": {"team": "echo", "task": "Hi.", "conversation_id": conversation_id}}],
        "POST /v1/chat/completions": [{"json": {"model": "desk", "messages": [yes, pause, yes]}}],
        "POST /ag-ui/{team}": [{"json": thread | {"resume": resume}}, {"json": thread}],
        "POST /mcp": [
            mcp(arguments={"task": "yes", "run_id": run_id}),
            mcp(arguments={"task": "yes"}, requestState=run_id, inputResponses=approved),
            mcp(arguments={"task": "yes", "conversation_id": conversation_id}),
        ],
        "POST /a2a/{team}": [
            *(a2a(method, id=run_id) for method in ("GetTask", "SubscribeToTask", "CancelTask")),
            a2a("ListTasks", contextId=conversation_id),
            a2a("ListTasks"),
            a2a_message(taskId=run_id),
            a2a_message(contextId=conversation_id),
        ],
        "GET /api/viewer": viewed,
    }


def routes_of(app):
    """Each method and path of the app, with the viewer's and the protocols'."""
    found = [(route.path, route.methods or ()) for route in iter_route_contexts(app.routes)]
    return [(method, path.replace(":path", "")) for path, methods in found for method in methods if method != "HEAD"]


def visit_every_route(shop, name, run_id, conversation_id, question_id):
    special, responses = requests_about(run_id, conversation_id, question_id), []
    for method, path in routes_of(shop.app):
        url = path.format(run_id=run_id, conversation_id=conversation_id, team="desk").lstrip("/")
        kind = "/api/viewer" if path.startswith("/api/viewer") else path
        for options in special.get(f"{method} {kind}", [{}]):
            headers = options.get("headers", {}) | as_(name)
            responses.append((method, path, shop.client.request(method, url, **options | {"headers": headers})))
    return responses


@pytest.mark.parametrize("prefix", ["", "@alice:"], ids=["by her ids", "by the stored ids"])
def test_a_second_caller_finds_nothing_of_the_first_on_any_route(shop, prefix):
    client = shop.open_to_callers()
    run_id = f"chatcmpl-{'a' * 32}"
    run = start(
        client, "alice", f"{SECRET} refund", "desk", run_id=run_id, conversation_id="c", labels={"topic": SECRET}
    )
    question_id = run["pending"][0]["id"]
    before = list(client.events(run_id, headers=as_("alice")))

    responses = visit_every_route(shop, "owner", prefix + run_id, prefix + "c", question_id)

    assert {path.split("/")[1] for _, path, _ in responses} >= {"api", "v1", "mcp", "ag-ui", "a2a", "health"}
    for _, path, response in responses:
        assert response.status_code < 500, path
        assert SECRET not in response.text and "amount" not in response.text, path
        if "{run_id}" in path:
            assert (response.status_code, response.json()) == (404, {"detail": f'There is no run "{prefix}{run_id}".'})
    assert (list(client.events(run_id, headers=as_("alice"))), shop.refunds) == (before, [])
    assert not any(SECRET in item.text for request in shop.model.requests[1:] for item in request.items)
    assert [run["id"] for run in shop.runs("alice")] == [run_id]


def test_the_same_visit_as_staff_does_find_it(shop):
    """So that the test above can fail."""
    client = shop.open_to_callers()
    run = start(client, "alice", f"{SECRET} refund", "desk", run_id="r", conversation_id="c", labels={"topic": SECRET})

    responses = visit_every_route(shop, "staff", "@alice:r", "@alice:c", run["pending"][0]["id"])

    telling = {path for _, path, response in responses if "s-secret" in response.text}
    assert telling >= {"/api/runs", "/api/spend", "/api/conversations/{conversation_id}", "/api/runs/{run_id}/events"}


@pytest.mark.parametrize(
    ("options", "headers", "status"),
    [
        ({"caller": by_bearer}, as_("stranger"), 401),
        ({"token": TOKEN}, {}, 401),
        ({"caller": by_bearer}, as_("alice") | {"Origin": "https://elsewhere.example"}, 403),
        ({}, {"Host": "elsewhere.example"}, 403),
    ],
    ids=["no caller", "no token", "another origin", "another host"],
)
def test_the_guard_covers_every_route(shop, options, headers, status):
    client = shop.open(**options)

    for method, path in routes_of(shop.app):
        is_public = path in ("/", "/health") or path.startswith("/static")
        if not is_public or "Host" in headers:
            url = path.format(run_id="r", conversation_id="c", team="echo").lstrip("/")
            assert client.request(method, url, headers=headers).status_code == status, path


@pytest.mark.parametrize("path", ["v1/chat/completions", "mcp", "ag-ui/echo", "a2a/echo"])
def test_the_size_limit_covers_every_protocol(shop, path):
    client = shop.open(max_body_bytes=1000)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

    stated = client.post(path, content=b" " * 1001, headers=headers)
    unstated = client.post(path, content=iter([b" " * 600] * 2), headers=headers)

    assert stated.status_code == 413
    assert unstated.status_code == 413 or "too large" in unstated.text


def test_two_callers_use_the_same_ids_and_staff_see_both(shop):
    client = shop.open_to_callers()

    for name in ("alice", "bob"):
        start(client, name, f"I am {name}.", run_id="r", conversation_id="c")
    later = start(client, "bob", "Who?", conversation_id="c")

    assert (later["output"], later["conversation_id"]) == ("Heard: I am bob. | Who?", "c")
    assert [(run["id"], run["caller"]) for run in shop.runs()][1:] == [("@bob:r", "bob"), ("@alice:r", "alice")]
    in_her_name = client.post(
        "api/runs", json={"team": "echo", "task": "Hi.", "conversation_id": "@alice:c"}, headers=as_("staff")
    )
    assert in_her_name.status_code == 422


def test_callers_whose_ids_run_into_each_other_stay_apart(shop):
    client = shop.open(caller=lambda request: Caller(request.headers["authorization"].removeprefix("Bearer ")))
    start(client, "a:b", run_id="r")

    assert client.get("api/runs/b:r", headers=as_("a")).status_code == 404
    assert start(client, "a", run_id="b:r")["id"] == "b:r"


def test_a_named_memory_is_each_caller_s_own(shop):
    def script(request):
        task = request.items[-1]
        return call("remember", fact=SECRET) if "Remember" in task.text else request.instructions

    memory = Memory(name="notes", writers=["ann"])
    client = shop.open_to_callers(Chat([Agent("ann", ScriptedModel(script))], memory=memory, max_turns=1))
    start(client, "alice", "Remember this.", "chat")

    assert [SECRET in start(client, name, team="chat")["output"] for name in ("alice", "bob")] == [True, False]


def test_only_staff_or_an_owner_who_approves_can_approve(shop):
    client = shop.open_to_callers()
    hers = start(client, "alice", "A refund.", "desk", run_id="r")

    for given in ("yes", "no", {"approve": {"amount": 1}}):
        refused = answer(client, "alice", hers, given)
        assert (refused.status_code, "waits for review" in refused.json()["detail"]) == (403, True)
    assert answer(client, "staff", hers, {"approve": {"amount": 50}}, "@alice:r").status_code == 202
    assert stopped(client, "alice", "r")["status"] == "done"
    assert client.post("api/runs/r/fork", json={"at": 0}, headers=as_("alice")).status_code == 403
    assert answer(client, "owner", start(client, "owner", "A refund.", "desk", run_id="r")).status_code == 202
    stopped(client, "owner", "r")

    assert shop.refunds == [("alice", 50), ("owner", 80)]


def test_a_fork_that_staff_make_is_still_its_owner_s(shop):
    client = shop.open_to_callers()
    start(client, "alice", run_id="r")

    copy = client.post("api/runs/@alice:r/fork", json={"at": 0, "run_id": "copy"}, headers=as_("staff")).json()

    assert (copy["id"], [run["id"] for run in shop.runs("alice")]) == ("@alice:copy", ["copy", "r"])


def test_without_caller_by_id_an_approved_run_waits_for_its_owner_s_next_request(shop):
    client = shop.open_to_callers(caller_by_id=None, deps="the server's")
    run = start(client, "alice", "A refund.", "desk", run_id="r")

    assert answer(client, "staff", run, {"approve": {"amount": 1}}, "@alice:r").status_code == 409
    assert answer(client, "staff", run, "yes", "@alice:r").status_code == 202
    client = shop.restart()
    client.get("api/runs", headers=as_("bob"))
    assert (stopped(client, "staff", "@alice:r")["status"], shop.refunds) == ("waiting", [])

    client.get("api/teams", headers=as_("alice"))

    assert (stopped(client, "staff", "@alice:r")["status"], shop.refunds) == ("done", [("alice", 80)])


@pytest.mark.parametrize("caller_by_id", [caller_named, None], ids=["with caller_by_id", "without"])
def test_after_a_restart_a_run_goes_on_with_its_owner_s_deps_or_not_at_all(shop, caller_by_id):
    client = shop.open_to_callers(caller_by_id=caller_by_id)
    shop.model.held = True
    client.post("api/runs", json={"team": "desk", "task": "A refund.", "run_id": "r"}, headers=as_("owner"))
    client = shop.restart()
    shop.model.held = False

    if caller_by_id:
        wait_until(lambda: shop.statuses() == ["waiting"])
    else:
        refused = client.post("api/runs/@owner:r/resume", headers=as_("staff"))
        assert (refused.status_code, shop.statuses()) == (409, ["crashed"])
    answer(client, "owner", stopped(client, "owner", "r"))
    stopped(client, "owner", "r")
    assert shop.refunds == [("owner", 80)]


def test_a_caller_s_budget_binds_with_the_server_s_and_its_labels_win(shop):
    async def caller(request):
        name = by_bearer(request).id
        budget = [Budget(tokens=5000, requests=9), Budget(requests=2, key=name, per="day")]
        return Caller(name, budget=budget, labels={"plan": "free"})

    client = shop.open(caller=caller, budget=Budget(requests=5, tokens=9000))

    first = start(client, "alice", labels={"plan": "gold", "topic": "hats"})
    statuses = [start(client, name)["status"] for name in ("alice", "alice", "bob")]

    assert (first["labels"], statuses) == ({"plan": "free", "topic": "hats"}, ["done", "budget", "done"])
    assert next(client.events(first["id"], headers=as_("alice")))["budget"] == {"tokens": 5000, "requests": 5}
    for budget in ({"tokens": 6000}, {"requests": 1, "key": "bob"}):
        body = {"team": "echo", "task": "Hi.", "budget": budget}
        assert client.post("api/runs", json=body, headers=as_("alice")).status_code == 422


def test_a_caller_is_not_shown_the_team_s_instructions_or_where_the_store_is(shop, monkeypatch):
    async def unreachable(*_, **__):
        raise StoreError("Can't reach postgresql://db.internal/runs.")

    client = shop.open_to_callers(Agent("ann", shop.model, instructions="Never discount."))
    start(client, "alice", team="ann", run_id="r")
    hers = [response.text for method, _, response in visit_every_route(shop, "alice", "r", "c", "q") if method == "GET"]
    start(client, "alice", team="ann", run_id="again")
    theirs = client.get("api/runs/@alice:again/events", headers=as_("staff")).text

    assert not any("Never discount." in text for text in hers)
    assert "Never discount." in theirs
    monkeypatch.setattr(shop.app.state.service.store, "runs", unreachable)
    errors = [client.get("api/runs", headers=as_(name)) for name in ("alice", "staff")]
    assert [(error.status_code, "db.internal" in error.text) for error in errors] == [(503, False), (503, True)]


def test_the_viewer_s_cookie_stands_for_a_caller_s_bearer_token(shop):
    client = shop.open_to_callers()
    start(client, "alice", run_id="r")

    client.post("api/viewer/session", headers=as_("alice"))

    assert [run["id"] for run in client.get("api/runs").json()["runs"]] == ["r"]


@pytest.mark.parametrize(
    ("outcome", "status"), [(KeyError(SECRET), 500), (True, 500), (HTTPException(402, "Pay first."), 402)]
)
def test_a_caller_function_that_fails_lets_nobody_in(shop, outcome, status):
    def caller(request):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    response = shop.open(caller=caller).get("api/runs")

    assert (response.status_code, SECRET in response.text) == (status, False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Caller(7), "printable"),
        (lambda: Caller("a", staff="false"), "True or False"),
        (lambda: Caller("a", budget=5), "Budget"),
        (lambda: Caller("a", labels={"customer": 7}), "must be text"),
        (lambda: create_app(store=None, caller=by_bearer, token=TOKEN), "in place of|takes the place"),
        (lambda: create_app(store=None, caller=Caller("a")), "is a function"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()
