"""The example desk, from a first message to an edited refund, with a crash and a deploy on the way."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import folkmoot
from tests.support.server import Call

EXAMPLE = Path(__file__).parents[2] / "examples/help_desk.py"
CARD = "4111 1111 1111 1111"

# Does one thing at the desk, in a process of its own, and prints every event and span.
DRIVER = """
import asyncio, json, sys
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
import folkmoot
from help_desk import Customer, desk

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
folkmoot.instrument(content=True, tracer_provider=provider)
options = {"store": "desk.db", "deps": Customer("Ann", {"A17": "A kettle, $80, card 4111 1111 1111 1111"})}

async def main(message):
    if isinstance(message, dict):
        (waiting,) = folkmoot.list_runs(store="desk.db", status="waiting")
        (question,) = folkmoot.load(waiting.id, store="desk.db").pending
        await desk.resume(waiting.id, answers={question.id: folkmoot.Approve(**message)}, **options)
        return
    try:
        async for event in desk.stream(message, conversation_id="ann", **options):
            print(event, flush=True)
    except folkmoot.InputNeeded as pause:
        print("WAITING", pause.result.pending[0].arguments)

asyncio.run(main(json.loads(sys.argv[1])))
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FOLKMOOT_MODEL", "openai:gpt-6-luna")


def test_it_is_under_a_hundred_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 100


def test_a_customer_s_card_is_nowhere_after_a_crash_a_deploy_and_an_edited_refund(scripted_server):
    replies = [
        Call("hand_off_to_refunds"),
        Call("list_orders"),
        f"I see the kettle, on card {CARD}. Shall I refund it?",
        Call("refund", {"order": "A17", "amount": 10}),
        "I have refunded the postage.",  # asked for twice, as the first request is never answered
        Call("refund", {"order": "A17", "amount": 70}),
        "You will get $40 more.",
        "Goodbye.",
    ]
    server = scripted_server(replies, hang_on=5)
    source, printed = EXAMPLE.read_text(), []

    def start(message):
        command = [sys.executable, "-c", DRIVER, json.dumps(message)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def finish(process, code=0):
        printed.append(process.communicate()[0])
        assert process.returncode == code

    Path("help_desk.py").write_text(source)
    finish(start(f"My kettle leaks. I paid with {CARD}."))
    crashing = start("Yes, the postage first.")
    server.wait_for_hang()
    crashing.kill()
    finish(crashing, -9)
    finish(start("Now the rest."))
    assert "WAITING {'order': 'A17', 'amount': 70}" in printed[-1]
    Path("help_desk.py").write_text(
        source.replace("You give refunds.", "You give refunds, kindly.").replace(" repairs]", "]")
    )
    finish(start({"amount": 40}))
    finish(start("Thanks."))

    everything = "".join(printed)
    assert [line for line in everything.splitlines() if line.startswith("(Paying")] == [
        "(Paying $10 back for A17.)",
        "(Paying $40 back for A17.)",
    ]
    transcript = folkmoot.conversation("ann", store="desk.db")
    assert [one.speaker for one in transcript] == ["user", "triage", "refunds", *["user", "refunds"] * 3]
    assert transcript[0].text == "My kettle leaks. I paid with [card]."
    assert "speaking to Ann" in json.dumps(server.requests[0])
    last_prompt = json.dumps(server.requests[-1])
    assert all(part in last_prompt for part in ("kindly", "A kettle, $80, card [card]", "Refunded $40"))
    assert len(server.requests) == 9

    assert all(part in everything for part in ("Token(", "gen_ai.input.messages", "NoCards.on_reply changed"))
    stored = b"".join(path.read_bytes() for path in Path().glob("desk.db*")).decode("latin-1")
    for place in (stored, everything, json.dumps(server.requests)):
        assert "[card]" in place
        assert "4111 1111" not in place


def test_it_runs_as_a_script(scripted_server):
    calls = [Call("hand_off_to_refunds"), Call("refund", {"order": "A17", "amount": 80})]
    scripted_server([*calls, "Done."])

    done = subprocess.run([sys.executable, EXAMPLE], input="Refund me.\n45\n\n", capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")
    assert "(Paying $45 back for A17.)\nDesk: Done." in done.stdout
