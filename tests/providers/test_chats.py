"""Whole runs on real adapters: histories that other models wrote, faults, crashes and long chats."""

import json
import os
import signal
import subprocess
import sys
import threading
from itertools import count

import pytest
from pydantic import BaseModel

from folkmoot import Agent, Budget, Chat, ConfigError, Image, InputNeeded, Model, ModelError, tool
from folkmoot.models import Reply, ToolCall
from tests.providers.strict import chat, gemini, messages, ollama, responses
from tests.providers.strict.server import KEY, Fails, Says
from tests.providers.test_conformance import REASONERS
from tests.support.programs import running, wait_until


def lookup(city: str) -> str:
    """Today's weather."""
    return f"Cold in {city}"


def signature(label):
    return label.encode().hex().ljust(16, "0")  # which is also base64


def thinks_and_looks_up(label):
    """A script for a model that reasons, calls `lookup` and then answers, on every turn."""
    numbers = count()

    def script(seen):
        signed = signature(f"{label}{next(numbers):04}")
        if seen.ends_on_result:
            return Says(f"{label} found: {seen.results[-1]}", signature=signed)
        return Says("", [("lookup", {"city": "Oslo"})], signed)

    return script


async def streamed(runnable, *args, **options):
    return [event async for event in runnable.stream(*args, **options)][-1].result


async def test_three_members_with_any_names_take_turns_in_a_history_that_every_provider_accepts(start, provider):
    names, said = ["Head Chef", "Zoë", "x" * 80], count(1)
    server = start(provider, lambda seen: f"Point {next(said)}.")

    result = await Chat([Agent(name, server.model()) for name in names], max_turns=5).run("Plan a menu.")

    assert [message.speaker for message in result.messages[1:4]] == names
    assert server.seen[3].texts[1:] == [("assistant", "Point 1."), ("user", f"Zoë: Point 2.\n\n{names[2]}: Point 3.")]


async def test_a_member_who_speaks_twice_running_is_still_asked_something(start, provider):
    server = start(provider)

    await Chat([Agent("a", server.model()), Agent("b", server.model())], speaker=lambda *_: "a", max_turns=3).run("Go.")

    assert [role for role, _ in server.seen[2].texts] == ["user", "assistant", "user", "assistant", "user"]


@pytest.mark.parametrize("blank", ["", "\n", None])
async def test_a_blank_reply_never_goes_back_as_a_blank_message(start, api, blank):
    server = start(api, [Says(blank), "b speaks.", "a speaks."])

    result = await Chat([Agent("a", server.model()), Agent("b", server.model())], max_turns=3).run("Go.")

    assert (result.output, server.rejections) == ("a speaks.", [])


@pytest.mark.parametrize("city", ["Oslo \ud83d", float("nan"), float("inf")], ids=ascii)
async def test_arguments_that_only_python_takes_for_json_do_not_spoil_the_history(start, api, city):
    class Odd(Model):
        async def complete(self, request, on_text=None):
            if len(request.items) == 1:
                return Reply(tool_calls=(ToolCall("call_1", "lookup", json.dumps({"city": city})),))
            return await super().complete(request, on_text)

    server = start(api, ["Cold."])
    model = Odd(server.model_name, base_url=server.url, api_key=KEY)

    assert ((await Agent("a", model, tools=[lookup]).run("Go.")).output, server.rejections) == ("Cold.", [])


class Verdict(BaseModel):
    approved: bool
    reasons: list[str] = []


async def test_typed_output_tools_images_and_a_selector_work_together_under_a_budget(start, provider):
    def script(seen):
        if not seen.tools:
            return '{"next": "judge"}' if "judge" in json.dumps(seen.schema or {}) else "judge"
        return '{"approved": true}' if seen.results else Says("", [("lookup", {"city": "Oslo"})])

    server = start(provider, script)
    judge, idler = Agent("judge", server.model(), tools=[lookup], output=Verdict), Agent("idler", server.model())
    task = ["Is this Oslo?", Image.from_bytes(b"png", "image/png")]

    result = await streamed(Chat([idler, judge], speaker="auto", max_turns=1), task, budget=Budget(tokens=200_000))

    assert result.output == Verdict(approved=True)
    assert server.seen[-1].images == ["cG5n"]
    assert all(seen.cap for seen in server.seen)
    assert (result.usage.requests, result.usage.input_tokens) == (3, sum(seen.tokens for seen in server.seen))


@pytest.mark.parametrize("kind", REASONERS)
async def test_a_signature_survives_a_pause_for_approval(start, kind, tmp_path):
    server = start(kind, [Says("", [("lookup", {"city": "Oslo"})], "c2ln"), "Cold."])
    store = {"store": tmp_path / "runs.db", "run_id": "r"}

    def agent():
        return Agent("a", server.model(), tools=[tool(lookup, needs_approval=True)])

    with pytest.raises(InputNeeded) as paused:
        await agent().run("Weather?", **store)
    await agent().run("Weather?", answers={paused.value.result.pending[0].id: "yes"}, **store)

    assert (server.seen[1].signatures, server.seen[1].results) == (["c2ln"], ["Cold in Oslo"])


@pytest.mark.parametrize("kind", REASONERS)
async def test_a_fallback_on_the_same_api_gets_the_calls_but_not_the_reasoning(start, kind):
    first, second = start(kind, [Says("", [("lookup", {"city": "Oslo"})], "c2ln"), Fails("server")]), start(kind)
    model = first.model(fallback=second.model(f"{kind.model_name}-next"))

    await Agent("a", model, tools=[lookup]).run("Weather?")

    assert (second.seen[0].results, second.seen[0].signatures) == (["Cold in Oslo"], [])
    assert not any(mark in json.dumps(second.seen[0].body) for mark in ("c2ln", "rs_0", "fc_0"))


@pytest.mark.parametrize("kind", REASONERS)
async def test_reasoning_from_a_stream_that_broke_is_never_sent_back(start, kind, monkeypatch):
    monkeypatch.setattr("folkmoot.gates.model.FIRST_BACKOFF_SECONDS", 0)
    server = start(kind, [Says("Lost", signature="c2ln", fault="dropped"), "Fine."])

    result = await streamed(Agent("a", server.model(retries=1)), "Go.")

    assert (result.output, result.usage.requests, result.usage.estimated) == ("Fine.", 2, True)
    assert server.seen[1].body == server.seen[0].body


FAULTS = {
    "wrong key": (Fails("auth"), "auth", "Check the API key"),
    "unknown model": (Fails("unknown-model"), "unknown-model", "Check the model's name"),
    "no credit": (Fails("billing"), "billing", "Add credit"),
    "refusal": (Says("", finish="refused"), "refused", "Reword"),
    "empty reply": (Says(""), "empty", "Resume"),
    "error after 200": (Says("Half of it", fault="late-error"), "server", "Try again"),
    "broken stream": (Says("Half of it", fault="dropped"), "connection", "Try again"),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_names_the_agent_the_model_and_the_next_step_hides_the_key_and_resumes(
    start, api, fault, tmp_path
):
    scripted, code, step = FAULTS["empty reply" if (api, fault) == (ollama.Ollama, "refusal") else fault]  # it has none
    server = start(api, [Says("", [("lookup", {"city": "Oslo"})]), scripted, "Cold."])
    agent, store = Agent("scout", server.model(), tools=[lookup]), {"store": tmp_path / "runs.db", "run_id": "r"}

    with pytest.raises(ModelError) as raised:
        await streamed(agent, "Weather?", **store)
    result = await agent.run("Weather?", **store)

    assert raised.value.code == code
    assert all(part in str(raised.value) for part in ('"scout"', api.model_name, step))
    assert KEY not in str(raised.value)
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())
    assert (result.output, result.usage.requests, server.hits) == ("Cold.", 3, 3)


async def test_tools_or_an_image_that_a_known_model_cannot_take_are_refused_before_any_call(start):
    server = start(chat.Compatible)

    with pytest.raises(ConfigError, match="function_calling"):
        await Agent("a", server.model("openai:o1-mini"), tools=[lookup]).run("Go.")
    with pytest.raises(ConfigError, match="vision"):
        await Agent("a", server.model("openai:gpt-3.5-turbo")).run(["Look.", Image.from_bytes(b"png", "image/png")])

    assert server.hits == 0


async def test_an_image_fits_a_small_window_whatever_it_could_cost_at_worst(start):
    server = start(ollama.Ollama)

    await Agent("a", server.model()).run(["Look.", Image.from_bytes(b"png", "image/png")])

    assert server.seen[0].images == ["cG5n"]


async def test_ollama_reads_the_whole_of_a_task_that_its_default_window_would_cut(start):
    server, task = start(ollama.Ollama), "word " * 7200 + "end"

    result = await Agent("a", server.model()).run(task)

    assert result.usage.input_tokens > 4096


async def test_a_huge_tool_result_is_cut_to_fit_or_else_is_an_error_that_is_not_retried(start, api):
    def dump() -> str:
        return "word " * 10_000

    server = start(api, lambda seen: "Done." if seen.ends_on_result else Says("", [("dump", {})] * 2), window=2000)
    model = server.model(context_window=2000, retries=2)

    assert (await Agent("a", model, tools=[dump]).run("Go.")).output == "Done."
    assert (len(server.seen[1].calls), len(server.seen[1].results), server.rejections) == (2, 2, [])
    with pytest.raises(ModelError) as raised:
        await Agent("a", model, tools=[dump], overflow="error").run("Go.")
    assert (raised.value.code, raised.value.result.usage.requests) == ("overflow", 2)


async def test_a_window_that_nobody_knew_of_is_learnt_from_the_servers_rejection(start, api):
    server = start(api, lambda seen: "And another thing. " * 40, window=1500)
    model = server.model(max_output_tokens=300)

    result = await Chat([Agent("a", model), Agent("b", model)], max_turns=20).run("Talk.")

    assert result.stop.reason == "max_turns"
    assert set(server.rejections) == {"overflow"}


async def test_tools_named_in_any_script_are_legal_everywhere_and_each_is_reached(start, api):
    tools = [tool(lambda: "translated", name="翻译"), tool(lambda: "proofread", name="校对")]
    server = start(api, lambda seen: " ".join(seen.results) or Says("", [(name, {}) for name in seen.tools]))

    assert (await Agent("a", server.model(), tools=tools).run("Go.")).output == "translated proofread"


async def test_a_rate_limit_is_waited_out_and_every_attempt_is_counted(start, api):
    server = start(api, [Fails("rate-limit", {"retry-after-ms": "1"})] * 2 + ["Fine."])

    result = await Agent("a", server.model(retries=2)).run("Go.")

    assert (result.usage.requests, server.hits, result.usage.input_tokens) == (3, 3, server.seen[2].tokens)


TEAM = """
import json, sys
from folkmoot import Agent, Budget, Chat, Model

def lookup(city: str) -> str:
    with open("lookups", "a") as log:
        log.write(city + "\\n")
    return f"Cold in {city}"

team = json.loads(sys.argv[1])
members = [Agent(name, Model(model, base_url=url, api_key=key), tools=[lookup]) for name, model, url, key in team]
result = Chat(members, max_turns=6).run_sync("Weather?", budget=Budget(usd=5), store="runs.db", run_id="r")
print(json.dumps([result.stop.reason, result.usage.requests, [message.text for message in result.messages[1:]]]))
"""


def test_a_chat_across_three_providers_is_killed_and_resumes_paying_again_for_one_call(start, tmp_path):
    kinds = {"gpt": responses.Responses, "claude": messages.Messages, "gemini": gemini.Gemini}
    servers = {name: start(kind, thinks_and_looks_up(name[:2])) for name, kind in kinds.items()}
    hanging, claude, script = threading.Event(), servers["claude"], servers["claude"].script

    def hangs_in_its_second_turn(seen):
        if len(claude.seen) == 4:
            hanging.set()
            claude.closing.wait()
        return script(seen)

    claude.script = hangs_in_its_second_turn
    team = [(name, server.model_name, server.url, KEY) for name, server in servers.items()]
    command = [sys.executable, "-c", TEAM, json.dumps(team)]

    with running(command, cwd=tmp_path) as process:
        wait_until(lambda: hanging.is_set() or process.poll() is not None, "the tenth call")
        os.kill(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.stderr == ""
    assert json.loads(done.stdout) == ["max_turns", 13, [f"{name[:2]} found: Cold in Oslo" for name in kinds] * 2]
    assert [len(server.seen) for server in servers.values()] == [4, 5, 4]
    assert claude.seen[4].body == claude.seen[3].body
    assert (tmp_path / "lookups").read_text() == "Oslo\n" * 6
    for name, server in servers.items():
        assert server.seen[-1].signatures == [signature(f"{name[:2]}{n:04}") for n in range(3)]


async def test_five_hundred_turns_fit_a_window_of_four_thousand_tokens_on_every_api(start):
    def talker(label):
        looks_up = thinks_and_looks_up(label)

        def script(seen):
            says = looks_up(seen)
            says.text = says.text and f"{says.text}. " + "And another thing. " * 12
            return says

        return script

    kinds = [chat.Mistral, responses.Responses, messages.Messages, gemini.Gemini, ollama.Ollama]
    servers = [start(kind, talker(f"m{n}"), window=4000) for n, kind in enumerate(kinds)]
    members = [
        Agent(f"m{n}", server.model(context_window=4000), instructions="Keep talking.", tools=[lookup])
        for n, server in enumerate(servers)
    ]

    result = await Chat(members, max_turns=500).run("Discuss the weather.")

    assert (result.stop.reason, len(result.messages)) == ("max_turns", 501)
    for server in servers:
        assert (len(server.seen), server.rejections) == (200, [])
        assert all(
            "Keep talking." in seen.system and "Discuss the weather." in seen.texts[0][1] for seen in server.seen
        )
        assert max(seen.tokens for seen in server.seen) > 2000


async def test_members_on_three_apis_of_a_real_server_talk_within_a_budget(llama_server):
    members = [
        Agent(prefix, Model(f"{prefix}:smol", base_url=llama_server, max_output_tokens=20, temperature=0))
        for prefix in ("openai-chat", "openai-responses", "anthropic")
    ]

    result = await streamed(Chat(members, max_turns=6), "Why is the sky blue?", budget=Budget(tokens=4000))

    assert (result.stop.reason, result.usage.requests, result.usage.estimated) == ("max_turns", 6, False)
    assert len(result.usage.by_model) == 3
