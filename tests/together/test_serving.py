"""Keyed budgets from the command line, on a server."""

from tests.server.serving import command, team_file


def test_a_server_s_budget_key_binds_all_its_runs_by_any_protocol_and_outlasts_it(tmp_path, scripted_server):
    model = scripted_server()
    flags = [team_file(tmp_path, turns=2), "--store", tmp_path / "runs.db", "--budget-key", "shop", "--per", "month"]
    with command(*flags, "--max-requests", 3) as client:
        client.wait_for(client.start(), "max_turns")
        client.wait_for(client.start(run_id="cut"), "budget")
        asked = {"model": "pair", "messages": [{"role": "user", "content": "Go."}]}
        refused = client.post("v1/chat/completions", json=asked)
    assert len(model.requests) == 3
    assert refused.is_client_error and "shop" in refused.json()["error"]["message"]

    with command(*flags, "--max-requests", 4) as client:
        assert client.post("api/runs/cut/resume", json={}).is_success
        client.wait_for("cut", "max_turns")
        client.wait_for(client.start(), "budget")
    assert len(model.requests) == 4
