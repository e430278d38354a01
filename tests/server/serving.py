"""Real servers on loopback, a client for them, and teams whose pace a test controls."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx2
import uvicorn

from folkmoot import Agent, Chat
from folkmoot.testing import ScriptedModel
from tests.support.programs import running, wait_until

TOKEN = "a-token-for-these-tests"


class Client(httpx2.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=120, trust_env=False)
        self.url = url

    def start(self, task="Go.", **fields):
        response = self.post("api/runs", json={"task": task, **fields})
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def run(self, run_id):
        return self.get(f"api/runs/{run_id}").json()

    def wait_for(self, run_id, status):
        wait_until(lambda: self.run(run_id).get("status") == status, f"the status {status}")
        return self.run(run_id)

    def events(self, run_id, **options):
        """Each event as it comes, with its id under "event_id" if it has one."""
        with self.stream("GET", f"api/runs/{run_id}/events", **options) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            event = {}
            for line in response.iter_lines():
                field, _, value = line.partition(": ")
                if field == "id":
                    event["event_id"] = int(value)
                elif field == "data":
                    yield event | json.loads(value)
                    event = {}


@contextmanager
def hosted(app, prefix=""):
    """Any ASGI app under uvicorn, in a thread."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=0.1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with Client(f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}/") as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(60)


@contextmanager
def command(*arguments, port=0):
    """`folkmoot serve` in a process of its own, which is the client's `process`."""
    line = [sys.executable, "-m", "folkmoot", "serve", *arguments, "--port", port]
    with running(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        assert first.startswith("Serving on "), process.stderr.read()
        with Client(first.split()[-1]) as client:
            client.process = process
            yield client


def team_file(folder, turns=4):
    path = folder / "pair.yaml"
    path.write_text(f"model: openai:gpt-6-luna\nagents: [{{name: ann}}, {{name: bob}}]\nmax_turns: {turns}\n")
    return path


class Paced(ScriptedModel):
    """Streams the first word of reply n, and finishes it once `allowed` is at least n."""

    def __init__(self, allowed=10**9):
        super().__init__(lambda _: f"Reply {len(self.requests)}.", price=(1, 2))
        self.allowed = allowed

    async def complete(self, request, on_text=None):
        reply, number = await super().complete(request), len(self.requests)
        if on_text:
            on_text("Reply")
        while number > self.allowed:
            await asyncio.sleep(0.01)
        return reply


def pair(model=None, turns=4, **settings):
    model = model or Paced()
    return Chat([Agent("ann", model), Agent("bob", model)], max_turns=turns, **settings)


def texts(run):
    return [message["text"] for message in run["messages"]]
