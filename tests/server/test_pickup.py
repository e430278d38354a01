"""Runs that outlive their server."""

import subprocess
import sys
from contextlib import suppress

import httpx2

from folkmoot.errors import StoreError
from folkmoot.server import create_app
from folkmoot.service import logs
from folkmoot.store import open_store
from tests.server.serving import TOKEN, command, pair

DEADLY = """
import os
from folkmoot import Agent, tool
from folkmoot.testing import ScriptedModel, call

@tool(retry_safe=True)
def load_everything() -> str:
    os._exit(9)

reader = Agent("reader", ScriptedModel(lambda _: call("load_everything")), tools=[load_everything])
"""


def test_a_run_that_kills_its_server_each_time_is_given_up_saying_why(store, tmp_path):
    (tmp_path / "deadly.py").write_text(DEADLY)
    arguments = [f"{tmp_path}/deadly.py:reader", "--store", store]
    with command(*arguments) as client:
        with suppress(httpx2.TransportError):
            client.start(run_id="r")
        assert client.process.wait(120) == 9
    for _ in range(2):
        again = [sys.executable, "-m", "folkmoot", "serve", *arguments, "--port", "0"]
        assert subprocess.run(again, capture_output=True, timeout=120).returncode == 9

    with command(*arguments) as client:
        assert client.wait_for("r", "failed")["requests"] == 1
        assert "died 3 times" in list(client.events("r"))[-2]["error"]


async def test_the_totals_of_only_so_many_crashed_runs_are_kept(store, monkeypatch):
    monkeypatch.setattr(logs, "CRASHED_TOTALS_KEPT", 2)
    counted = []
    as_listed = logs.as_listed
    monkeypatch.setattr(logs, "as_listed", lambda store, info: counted.append(info.id) or as_listed(store, info))
    async with open_store(store) as opened:
        crashed = {name: await opened.create(name, "team", "Go.", "{}", 0) for name in "abc"}
        cache = logs.Logs(opened)

        for name in "ababcba":
            assert (await cache.listed(crashed[name])).status == "crashed"

    assert counted == ["a", "b", "c", "a"]


async def test_health_needs_no_token_and_fails_when_the_store_does(store, monkeypatch):
    async def unreachable(**_):
        raise StoreError("Can't reach postgresql://db.internal/runs.")

    app = create_app([pair()], store=store, token=TOKEN)
    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost")
    async with app.router.lifespan_context(app), client:
        well = await client.get("/health")
        monkeypatch.setattr(app.state.service.store, "runs", unreachable)
        ill = await client.get("/health")

    assert (well.status_code, well.json()) == (200, {"status": "ok"})
    assert (ill.status_code, ill.json()) == (503, {"status": "unavailable"})
