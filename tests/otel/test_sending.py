"""Traces as they reach Logfire's SDK and an OTLP receiver, each from a process of its own."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from folkmoot import ConfigError
from folkmoot.otel import traced_from_environment
from tests.manual.pages import ROOT, blocks
from tests.server.serving import command
from tests.support.programs import running, wait_until
from tests.support.temporal import temporal  # noqa: F401

TEAM = """
model: openai:gpt-6-luna
agents: [{name: ann}, {name: bob}]
speaker: auto
max_turns: 2
"""

WITH_LOGFIRE = """
import json
import logfire
from logfire.testing import TestExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
import folkmoot
from folkmoot.testing import ScriptedModel, call

exporter = TestExporter()
logfire.configure(send_to_logfire=False, console=False, additional_span_processors=[SimpleSpanProcessor(exporter)])
folkmoot.instrument()

def look() -> str:
    logfire.info("looking")
    return "seen"

clerk = folkmoot.Agent("clerk", ScriptedModel([call("look"), "Found."], price=(1, 2)), tools=[look])
boss = folkmoot.Agent("boss", ScriptedModel([call("clerk", task="Look."), "Done."], price=(3, 4)), tools=[clerk])
result = folkmoot.Chat([boss], max_turns=1).run_sync("Go.")
print(json.dumps({"usage": result.to_dict()["usage"], "spans": exporter.exported_spans_as_dict()}))
"""

ACROSS_PROCESSES = """
import asyncio, json, sys
from folkmoot import ActorId, Agent, Chat, Runtime
from folkmoot.otel import traced_from_environment

async def main(address, store):
    async with Runtime(address, store=store) as runtime:
        chat = Chat([Agent("near", "openai:gpt-6-luna"), runtime.member(ActorId("far"))], max_turns=4)
        print(json.dumps((await chat.run("Go.", store=store)).to_dict()))

with traced_from_environment():
    asyncio.run(main(*sys.argv[1:]))
"""


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        for batch in request.resource_spans:
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                pairs = [*batch.resource.attributes, *span.attributes]
                values = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}
                self.server.spans.append(values | {"trace": span.trace_id, "key": self.headers["x-key"]})
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def received(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield server.spans
        server.shutdown()


@pytest.fixture
def team(tmp_path, scripted_server):
    scripted_server()
    (tmp_path / "team.yaml").write_text(TEAM)
    return [str(tmp_path / "team.yaml"), "--store", str(tmp_path / "runs.db")]


def output_of(*arguments, **env):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=os.environ | env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_one_trace_adds_up(spans, usage):
    assert len({span["trace"] for span in spans}) == 1
    calls = [span for span in spans if span.get("gen_ai.operation.name") == "chat"]
    assert len(calls) == usage["requests"] == 4
    assert sum(span["gen_ai.usage.input_tokens"] for span in calls) == usage["input_tokens"]
    assert sum(span["gen_ai.usage.output_tokens"] for span in calls) == usage["output_tokens"]
    assert sum(span["operation.cost"] for span in calls) == pytest.approx(usage["usd"])


def test_logfire_gets_one_trace_that_adds_up_to_the_usage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    printed = output_of("-c", WITH_LOGFIRE)

    spans = [span["attributes"] | {"trace": span["context"]["trace_id"]} for span in printed["spans"]]
    assert_one_trace_adds_up(spans, printed["usage"])
    named = {span["name"]: span for span in printed["spans"]}
    assert named["looking"]["parent"] == named["execute_tool look"]["context"]


def test_the_command_sends_one_trace_where_the_standard_variables_say(received, team):
    settings = {
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=k",
        "OTEL_TRACES_EXPORTER": "otlp,console",
    }

    result = output_of("-m", "folkmoot", "run", *team, "Go.", "--json", **settings)

    assert_one_trace_adds_up(received, result["usage"])
    assert {(span["service.name"], span["key"]) for span in received} == {("shop", "k")}
    assert not any("gen_ai.input.messages" in span for span in received)


def test_the_manual_s_lines_for_logfire_and_for_a_collector_send_spans(received, scripted_server, tmp_path):
    scripted_server()
    logfire, collector = (block.code for block in blocks(ROOT / "docs/tracing.md") if block.run_by)
    (tmp_path / "team.yaml").write_text(f"{TEAM}task: Go.")
    (tmp_path / "traced.py").write_text(f'{logfire}folkmoot.Agent("cy", "openai:gpt-6-luna").run_sync("Go.")')
    script = collector.replace("http://localhost:4318", os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]) + "python traced.py"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    settings = {"PATH": path, "LOGFIRE_SEND_TO_LOGFIRE": "false"}  # so Logfire sends to our collector alone

    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | settings, check=True)

    assert {"ann", "cy"} <= {span.get("gen_ai.agent.name") for span in received}


def test_the_server_sends_its_runs_and_not_its_requests_before_it_exits(received, team, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    with command(*team) as client:
        run = client.wait_for(client.start(), "max_turns")
        client.process.terminate()
        client.process.wait(60)

    assert_one_trace_adds_up(received, run["usage"])
    assert {span["service.name"] for span in received} == {"folkmoot"}
    assert sum("gen_ai.input.messages" in span for span in received) == 4


def test_one_trace_covers_a_member_that_a_worker_runs(received, temporal, scripted_server, tmp_path):  # noqa: F811
    scripted_server()
    store, log = str(tmp_path / "runs.db"), tmp_path / "log"
    (tmp_path / "served.py").write_text('import folkmoot\nfar = folkmoot.Agent("far", "openai:gpt-6-luna")')
    line = [sys.executable, "-m", "folkmoot", "worker", f"{tmp_path}/served.py:far", "--address", temporal]
    named = os.environ | {"OTEL_SERVICE_NAME": "worker"}
    with log.open("w") as errors, running([*line, "--store", store], stderr=errors, env=named) as worker:
        wait_until(lambda: "Serving" in log.read_text() or worker.poll() is not None, "the worker")
        result = output_of("-c", ACROSS_PROCESSES, temporal, store)
        worker.terminate()
        worker.wait(60)

    assert_one_trace_adds_up(received, result["usage"])
    calls = [span for span in received if span.get("gen_ai.operation.name") == "chat"]
    assert {span["gen_ai.agent.name"]: span["service.name"] for span in calls} == {"near": "folkmoot", "far": "worker"}


@pytest.mark.parametrize(("name", "value"), [("EXPORTER_OTLP_PROTOCOL", "grpc"), ("TRACES_EXPORTER", "zipkin")])
def test_a_setting_that_cannot_be_honoured_is_an_error(received, monkeypatch, name, value):
    monkeypatch.setenv(f"OTEL_{name}", value)

    with pytest.raises(ConfigError, match=value), traced_from_environment():
        pass
