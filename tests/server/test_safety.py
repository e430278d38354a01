"""Who is let in, and what a bad request gets. Other addresses are only named here, never bound or contacted."""

import socket

import httpx2
import pytest
from click.testing import CliRunner

from folkmoot.cli import main
from folkmoot.server import create_app, hosting
from tests.server.serving import TOKEN, Paced, hosted, pair


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    model = Paced()
    with hosted(create_app([pair(model)], store=tmp_path_factory.mktemp("store") / "runs.db")) as client:
        yield client
        assert (model.requests, client.get("api/runs").json()["runs"]) == ([], [])


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Host": "example.test", "Origin": "http://example.test", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
    ids=str,
)
def test_another_site_can_neither_start_nor_read_runs(shared, headers):
    assert shared.post("api/runs", json={"task": "Go."}, headers=headers).status_code == 403
    assert shared.get("api/runs", headers=headers).status_code == 403


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8765", "127.0.0.1:8765", "[::1]:8765"])
def test_each_name_of_loopback_is_let_in_from_its_own_origin(shared, host):
    assert shared.get("api/runs", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe{",
        pytest.param(b"[" * 200_000, id="deep"),
        b'{"task": 5}',
        b'{"task": " "}',
        b"{}",
        b'{"task": "Go.", "team": "team.py:chat"}',
        b'{"task": "Go.", "team": "\\ud800"}',
        b'{"task": "Go.", "model": "openai:gpt-6.2-sol"}',
        b'{"task": "Go.", "\\ud800": 1}',
        b'{"task": "Go.", "run_id": "../x"}',
        b'{"task": "Go.", "budget": {"usd": -1}}',
        b'{"task": "Go.", "budget": {"usd": NaN}}',
        b'{"task": "Go.", "budget": {"tokens": true}}',
        b'{"task": "Go.", "budget": {"dollars": 1}}',
        b'{"task": "Go.", "images": [{"media_type": "image/png", "base64": "?"}]}',
        b'{"task": "Go.", "images": [{"media_type": "image/svg+xml", "base64": "AAAA"}]}',
    ],
)
def test_a_malformed_request_gets_a_4xx_with_a_sentence(shared, body):
    response = shared.post("api/runs", content=body, headers={"Content-Type": "application/json"})

    assert response.status_code in (400, 422)
    assert isinstance(response.json()["detail"], str)


def test_json_sent_as_a_plain_form_would_send_it_is_refused(shared):
    response = shared.post("api/runs", content=b'{"task": "Go."}', headers={"Content-Type": "text/plain"})
    assert response.status_code == 422


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("api/runs/nope", 404),
        ("api/runs/nope/events", 404),
        ("api/runs/a%00b", 422),
        ("api/runs?limit=100000", 422),
        ("api/runs?before=" + "9" * 30, 422),
        ("api/runs/nope/events?after=x", 422),
        ("static/%2e%2e/app.py", 404),
    ],
)
def test_a_bad_address_gets_a_4xx(shared, path, status):
    assert shared.get(path).status_code == status


def test_json_that_is_sent_as_a_form_is_refused_with_the_header_to_add(shared):
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}

    response = shared.post("api/runs", content='{"task": "Go."}', headers=as_curl_sends_it)

    assert response.status_code == 422
    assert "Content-Type: application/json" in response.json()["detail"]


def test_a_body_over_16_mb_is_refused_before_it_is_sent(shared):
    with socket.create_connection(("127.0.0.1", shared.base_url.port), timeout=60) as connection:
        connection.sendall(
            b"POST /api/runs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: 16000001\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_no_stated_length_is_refused_at_the_limit(serve):
    client = serve(pair(), max_body_bytes=1000)

    response = client.post("api/runs", content=iter([b" " * 600] * 2), headers={"Content-Type": "application/json"})

    assert response.status_code == 413


@pytest.mark.parametrize("path", ["", "static/main.js", "api/runs", "api/nope"])
def test_every_response_has_the_content_policy(shared, path):
    policy = shared.get(path).headers["Content-Security-Policy"]

    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_with_a_token_only_the_viewer_s_own_files_are_open(serve):
    client = serve(pair(), token=TOKEN)

    for path in ("api/runs", "api/teams", "api/runs/r/events", "api/viewer/run?run=r", "openapi.json"):
        for wrong in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": "Bearer é".encode()}):
            assert client.get(path, headers=wrong).status_code == 401
    assert client.get("").status_code == client.get("static/main.js").status_code == 200
    client.headers.update({"Authorization": f"Bearer {TOKEN}", "Host": "example.test"})
    client.start()
    assert client.post("api/runs", json={"task": "Go."}, headers={"Origin": "http://other.test"}).status_code == 403


@pytest.mark.parametrize(("token", "status"), [(None, 403), (False, 200)])
async def test_mounted_on_a_public_address_it_answers_only_if_told_that_the_site_authenticates(store, token, status):
    app = create_app(store=store, token=token)
    in_process = httpx2.ASGITransport(app, client=("192.0.2.1", 4000))

    async with app.router.lifespan_context(app), httpx2.AsyncClient(transport=in_process) as client:
        assert (await client.get("http://localhost/api/runs")).status_code == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "example.test"])
def test_serve_refuses_any_other_address_without_a_token(store, monkeypatch, host):
    monkeypatch.setattr(hosting, "host_app", lambda *_: pytest.fail("It would have listened."))

    done = CliRunner().invoke(main, ["serve", "--host", host, "--store", str(store)], catch_exceptions=False)

    assert done.exit_code == 2
    assert "needs a token" in done.stderr
