"""Our API's conversations, labels, spend, deletion and edited approvals, and what it does with any input."""

from contextlib import suppress

import schemathesis
from hypothesis import HealthCheck, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis.core.control import SkipTest

from tests.server.serving import texts


def finished(client, task, status="done", **fields):
    return client.wait_for(client.start(task, **{"team": "echo"} | fields), status)


def test_a_conversation_is_a_run_for_each_message(shop):
    client = shop.open()
    first = finished(client, "One.", conversation_id="a/b")
    second = finished(client, "Two.", conversation_id="a/b")

    conversation = client.get("api/conversations/a/b").json()

    assert texts(conversation) == ["One.", "Heard: One.", "Two.", "Heard: One. | Two."]
    assert [run["id"] for run in conversation["runs"]] == [second["id"], first["id"]]
    assert client.get("api/conversations/other").status_code == 404


def test_a_waiting_conversation_takes_no_message_until_its_run_is_answered_or_cancelled(shop):
    client = shop.open()
    waiting = finished(client, "A refund.", "waiting", team="desk", conversation_id="c")
    message = {"team": "desk", "task": "Hello?", "conversation_id": "c"}

    refused = client.post("api/runs", json=message)
    assert (refused.status_code, waiting["id"] in refused.json()["detail"], len(shop.runs())) == (409, True, 1)
    assert client.post(f"api/runs/{waiting['id']}/cancel").json()["status"] == "cancelled"
    late = client.post(f"api/runs/{waiting['id']}/answer", json={"answers": {waiting["pending"][0]["id"]: "yes"}})
    assert (late.status_code in (409, 422), shop.refunds) == (True, [])
    assert client.post("api/runs", json=message).status_code == 202


def test_an_approval_is_edited_once_the_edit_fits(shop):
    client = shop.open()
    run = finished(client, "A refund.", "waiting", team="desk")
    (question,) = run["pending"]

    def approve(**changes):
        return client.post(f"api/runs/{run['id']}/answer", json={"answers": {question["id"]: {"approve": changes}}})

    assert question["arguments"] == {"amount": 80}
    assert (approve(amount="lots").status_code, client.run(run["id"])["status"]) == (422, "waiting")
    assert approve(amount=50).status_code == 202
    client.wait_for(run["id"], "done")
    assert shop.refunds == [(None, 50)]


def test_runs_and_spend_are_picked_and_grouped_by_label(shop):
    client = shop.open()
    runs = [finished(client, "Hello.", labels={"customer": name}) for name in ("a=1", "b", "b")]

    def spend(**params):
        return [
            (group["by"], group["usage"]["tokens"]) for group in client.get("api/spend", params=params).json()["groups"]
        ]

    each = runs[0]["tokens"]
    assert [run["id"] for run in client.get("api/runs?label=customer=a=1").json()["runs"]] == [runs[0]["id"]]
    assert spend(by="customer") == [({"customer": "a=1"}, each), ({"customer": "b"}, 2 * each)]
    assert spend(label="customer=b", since="2020-01-01") == [({}, 2 * each)]
    assert spend(since="2999-01-01") == [({}, 0)]
    assert client.get("api/spend?label=customer").status_code == 422


def test_a_run_is_deleted_once_it_is_not_running(shop):
    client = shop.open()
    shop.model.held = True
    run_id = client.start(team="echo")

    assert client.delete(f"api/runs/{run_id}").status_code == 409
    client.post(f"api/runs/{run_id}/cancel")
    assert [client.delete(f"api/runs/{run_id}").status_code for _ in range(2)] == [204, 404]
    assert shop.runs() == []


def test_no_request_made_from_the_schema_gets_a_500(shop):
    client = shop.open()
    finished(client, "A refund.", "waiting", team="desk", run_id="waiting", conversation_id="waiting")
    finished(client, "Hello.", run_id="done")
    schema = schemathesis.openapi.from_dict(client.get("openapi.json").json())
    statuses = []

    for operation in (result.ok() for result in schema.get_all_operations()):
        for mode in schemathesis.GenerationMode:

            @seed(0)
            @settings(max_examples=12, deadline=None, database=None, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode))
            def send(case):
                # Random names would all stop at the first check, so most are swapped for real ones.
                real = [None, "waiting", "done"][len(statuses) % 3]
                if real and case.path_parameters and case.method != "DELETE":
                    case.path_parameters = dict.fromkeys(case.path_parameters, real)
                if real and isinstance(case.body, dict) and case.path == "/api/runs":
                    case.body["team"] = "echo"
                response = case.call(base_url=client.url, proxies={"http": None})
                statuses.append(response.status_code)
                assert response.status_code < 500, case.as_curl_command()

            with suppress(*([SkipTest, Unsatisfiable] if mode.is_negative else [])):  # some routes take any text
                send()

    assert {200, 202, 404, 422} <= set(statuses)
