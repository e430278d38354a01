import asyncio
import json
import socket
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from folkmoot import MCP, Agent, Chat, ConfigError, InputNeeded, RunFailed
from tests.providers.strict import messages
from tests.providers.strict.server import Says
from tests.support.programs import free_port, running, wait_until

COMMAND = [sys.executable, Path(__file__).with_name("mcp_server.py")]
HEADERS = {"Authorization": "Bearer mcp-token-0123456789"}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def serve_http():
    port = free_port()

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with ExitStack() as processes:

        def serve():
            processes.enter_context(running([*COMMAND, port]))
            wait_until(is_up, "the MCP server")
            return f"http://127.0.0.1:{port}/mcp"

        yield serve


def calling(*calls):
    """A script for a model that makes these calls and then repeats their results."""
    return lambda seen: " | ".join(seen.results) if seen.ends_on_result else Says("", list(calls))


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_servers_tools_from_every_page_are_called_in_a_chat(start, serve_http, transport):
    def script(seen):
        odd_name = next(name for name in seen.tools if name.startswith("files_read"))
        return calling(("add", {"a": 2, "b": 3}), ("fail", {}), ("snapshot", {}), (odd_name, {}), ("totals", {}))(seen)

    api = start(messages.Messages, script)
    server = MCP(COMMAND) if transport == "stdio" else MCP(url=serve_http(), headers=HEADERS)
    members = [Agent("clerk", api.model(), tools=[server]), Agent("boss", start(messages.Messages).model())]

    result = await Chat(members, max_turns=3).run("Do the sums.")

    assert len(api.seen[0].tools) == 8
    assert api.seen[1].images == ["cG5n"]
    assert result.messages[1].text.split(" | ") == [
        "5",
        "ToolError: no such city",
        "The screen\n[The tool also gave audio/wav, which can't be shown.]",
        "审校",
        '{"total": 3}',
    ]
    assert result.usage.tool_calls == 10


async def test_one_process_serves_a_run_gets_only_its_own_environment_and_ends_with_it(start, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-server")
    model = start(messages.Messages, calling(("my_whoami", {}))).model()
    server = MCP(COMMAND, env={"COLOUR": "blue"}, only=["whoami"], prefix="my_")

    result = await Chat([Agent(name, model, tools=[server]) for name in "ab"], max_turns=2).run("Who are you?")

    pid, colour, key = result.messages[1].text.split()
    assert (colour, key, result.messages[2].text) == ("blue", "None", result.messages[1].text)
    assert not psutil.pid_exists(int(pid))


async def test_a_finished_run_replays_without_its_server(start):
    model, store = (
        start(messages.Messages, calling(("add", {"a": 2, "b": 3}))).model(),
        {"store": "runs.db", "run_id": "r"},
    )
    await Agent("clerk", model, tools=[MCP(COMMAND)]).run("Add.", **store)

    result = await Agent("clerk", model, tools=[MCP([sys.executable, "-c", "raise SystemExit"])]).run("Add.", **store)

    assert result.output == "5"


async def test_a_server_that_dies_in_a_call_ends_the_run_and_a_person_decides_on_that_call(start):
    api = start(messages.Messages, calling(("die", {})))
    agent = Agent("clerk", api.model(), tools=[MCP(COMMAND, env={"SERVICE_KEY": "service-key-0123"})])
    store = {"store": "runs.db", "run_id": "r"}

    with pytest.raises(
        RunFailed, match=r'(?s)"clerk" on anthropic:.*no result for "die".*resume.*out of memory, key \[key\]'
    ) as failed:
        await agent.run("Go.", **store)
    with pytest.raises(InputNeeded) as paused:
        await agent.run("Go.", **store)
    result = await agent.run("Go.", answers={paused.value.result.pending[0].id: "retry"}, **store)

    assert (failed.value.result.usage.requests, result.output, len(api.seen)) == (1, "survived", 2)
    assert not any(b"service-key-0123" in path.read_bytes() for path in Path().glob("runs.db*"))


async def test_a_retry_safe_call_to_an_http_server_that_died_runs_again_on_resume(start, serve_http):
    server = MCP(url=serve_http(), headers=HEADERS, retry_safe=True)
    agent = Agent("clerk", start(messages.Messages, calling(("die", {}))).model(), tools=[server])

    with pytest.raises(RunFailed, match="that it is running, then resume"):
        await agent.run("Go.", store="runs.db", run_id="r")
    with pytest.raises(RunFailed, match="can't be used"):
        await agent.run("Go.", store="runs.db", run_id="r")
    serve_http()

    assert (await agent.run("Go.", store="runs.db", run_id="r")).output == "survived"


@pytest.mark.parametrize(
    ("server", "kind", "complaint"),
    [
        (
            MCP(["no-such-program", "--key", "hush-hush-hush"]),
            ConfigError,
            'no program "no-such-program"',
        ),
        (MCP([sys.executable, "-m", "no_such_module"]), RunFailed, "No module named no_such_module"),
        (MCP([sys.executable, "-c", "import sys; sys.stdin.read()"], timeout=0.5), RunFailed, "(?i)timed out"),
        (MCP(COMMAND, env={"ENDLESS": "1"}), RunFailed, "past 1,000 pages"),
        (MCP(COMMAND, only=["ad"]), ConfigError, 'no tool "ad". Did you mean "add"'),
    ],
    ids=["missing", "crashes", "silent", "endless", "misspelt"],
)
async def test_a_server_that_cannot_be_used_says_why_before_any_call(start, server, kind, complaint):
    api = start(messages.Messages)

    with pytest.raises(kind, match=complaint) as raised:
        await Agent("clerk", api.model(), tools=[server]).run("Go.")

    assert api.hits == 0
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("words", "env"),
    [
        (["--token", "hush-hush-hush"], {}),
        (["--api-key=hush-hush-hush"], {}),
        (["--header", "Authorization: Bearer hush-hush-hush"], {}),
        (["https://127.0.0.1:1/mcp?a=b&api_key=hush-hush-hush"], {}),
        ([], {"DATABASE": "postgresql://me:hush-hush-hush@127.0.0.1/db"}),
    ],
)
async def test_a_key_that_a_server_repeats_as_it_dies_is_not_shown(start, words, env):
    Path("echo.py").write_text("import os, sys; sys.exit(f'bad: {sys.argv} {os.getenv(\"DATABASE\")}')")
    server = MCP([sys.executable, "echo.py", *words], env=env)

    with pytest.raises(RunFailed, match=r"bad: .*\[key\]") as raised:
        await Agent("clerk", start(messages.Messages).model(), tools=[server]).run("Go.")

    assert "hush" not in str(raised.value)


def test_a_server_is_named_by_its_script_and_never_by_an_argument():
    commands = ["python3.12 a/b.py x", "npx -y @acme/maps x", "uv run b.py", "maps hush", "maps --key hush"]
    assert [MCP(command).name for command in commands] == ["python3.12 b.py", "npx maps", "uv b.py", "maps", "maps"]


async def test_a_wrong_token_is_named_by_its_status_and_not_shown(start, serve_http):
    server = MCP(url=serve_http() + "?api_key=hush-hush-hush", headers={"Authorization": "Bearer hush-hush-2"})

    with pytest.raises(RunFailed, match=r"HTTP 401.*headers") as raised:
        await Agent("clerk", start(messages.Messages).model(), tools=[server]).run("Go.")

    assert "hush" not in str(raised.value)


@pytest.mark.parametrize("stage", ["calling", "starting"])
async def test_a_cancelled_run_leaves_no_server_behind(start, stage):
    stuck = "import os, pathlib, time; pathlib.Path('hanging').write_text(str(os.getpid())); time.sleep(600)"
    server = MCP(COMMAND if stage == "calling" else [sys.executable, "-c", stuck])
    run = asyncio.create_task(
        Agent("clerk", start(messages.Messages, calling(("hang", {}))).model(), tools=[server]).run("Go.")
    )
    note = Path("hanging")
    await asyncio.to_thread(wait_until, lambda: note.exists() and note.read_text(), "the server to hang")

    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run

    assert not psutil.pid_exists(int(note.read_text()))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "either a command or a url"),
        ({"command": "a", "url": "http://b"}, "not both"),
        ({"url": "example.com/mcp"}, "looks like"),
        ({"url": "http://b", "env": {"A": "1"}}, "env and cwd go with a command"),
        ({"command": "python 'server.py"}, "list of words"),
        ({"command": "a", "env": {"PORT": 80}}, "PORT must be text"),
        ({"command": "a", "only": "add"}, "list of tool names"),
        ({"command": "a", "timeout": 0}, "timeout"),
    ],
)
def test_bad_settings_are_refused(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        MCP(**settings)


async def test_structured_data_reaches_the_model_once_beside_its_summary(start):
    calls = [
        {"texts": ["Found 2 towns."], "data": {"towns": ["Oslo", "Lima"]}},
        {"texts": ['{ "total": 3 }']},
        {"texts": ["Oslo", "Lima"], "data": {"result": ["Oslo", "Lima"]}},
        {"data": '{"sent": "as a string"}'},
    ]
    api = start(messages.Messages, calling(*(("totals", arguments) for arguments in calls)))

    await Agent("clerk", api.model(), tools=[MCP(COMMAND)]).run("Go.")

    expected = [
        'Found 2 towns.\n{"towns": ["Oslo", "Lima"]}',
        '{ "total": 3 }',
        "Oslo\nLima",
        '{"sent": "as a string"}',
    ]
    assert api.seen[1].results == expected


async def test_a_server_that_has_forgotten_us_is_connected_to_again(start):
    with ForgetfulServer() as server:
        api = start(messages.Messages, calling(("count", {})))

        result = await Agent("clerk", api.model(), tools=[MCP(url=server.url)]).run("Go.")

    assert (result.output, server.sessions, server.calls) == ("1", 2, 1)


class ForgetfulServer(ThreadingHTTPServer):
    """Speaks a version of MCP that has sessions, and loses the first once it has listed its tools."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
            status, answer = 200, {"error": {"code": -32601, "message": "No such method."}}
            if message["method"] == "initialize":
                server.sessions += 1
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}}
                answer = {"result": {"protocolVersion": "2025-06-18", **about}}
            elif message["method"] == "tools/list":
                answer = {"result": {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}}
            elif message["method"] == "tools/call" and self.headers["mcp-session-id"] == "1":
                status = 404
            elif message["method"] == "tools/call":
                server.calls += 1
                answer = {"result": {"content": [{"type": "text", "text": str(server.calls)}]}}
            self.send_response(status if "id" in message else 202)
            self.send_header("content-type", "application/json")
            if message["method"] == "initialize":
                self.send_header("mcp-session-id", str(server.sessions))
            self.end_headers()
            if "id" in message:
                self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}).encode())

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.sessions, self.calls = f"http://127.0.0.1:{self.server_port}/mcp", 0, 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)


async def test_a_servers_instructions_reach_the_model_once(start):
    api = start(messages.Messages)
    server = MCP(COMMAND, env={"INSTRUCTIONS": "Sums are in cents."})

    await Agent("clerk", api.model(), instructions="Be brief.", tools=[server]).run("Go.")

    assert api.seen[0].system.startswith("Be brief.") and api.seen[0].system.count("Sums are in cents.") == 1
