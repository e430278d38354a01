"""What a team file can say."""

import importlib
import inspect
import json
import re
import sys
from dataclasses import fields

import pytest

from folkmoot import Agent, Budget, Chat, Memory, Model, speakers
from folkmoot.code.sandbox import Sandbox
from folkmoot.mcp import MCP
from folkmoot.teamfile import load_object, load_team
from folkmoot.teamfile.schema import POLICIES, TEAM
from tests.support.server import Call

HEAD = "model: openai:gpt-6-luna\ntask: Go.\n"
VERDICT = "{type: object, required: [ok], properties: {ok: {enum: [yes, no]}, score: {type: integer}}}"


@pytest.fixture
def run(result_of, write):
    def run(team, *flags, **options):
        return result_of("run", write("team.yaml", HEAD + inspect.cleandoc(team)), *flags, **options)

    return run


def order(result):
    return "".join(message["speaker"] for message in result["messages"][1:])


def test_a_file_has_a_key_for_every_argument_of_the_library():
    def keys(name, choice):
        return TEAM["definitions"][name]["anyOf"][choice]["properties"]

    def arguments(function):
        return set(inspect.signature(function).parameters)

    assert arguments(Agent) == set(keys("member", -1))
    assert arguments(Chat) - {"members"} == set(keys("member", -2)) - {"agents", "model"}
    assert arguments(Model) == set(keys("model", -1))
    assert arguments(Sandbox) == set(keys("sandbox", -1))
    assert arguments(MCP) == set(keys("tool", -1)["mcp"]["properties"])
    assert arguments(Memory) == set(TEAM["properties"]["memory"]["anyOf"][-1]["properties"])
    assert {field.name for field in fields(Budget)} == {
        key for choice in TEAM["properties"]["budget"]["anyOf"][0]["anyOf"] for key in choice["properties"]
    }
    assert sorted(POLICIES) == sorted(speakers.__all__)


@pytest.mark.parametrize("policy", POLICIES)
def test_every_speaker_policy_runs(policy, run, scripted_server):
    scripted_server()
    team = f"agents: [{{name: a}}, {{name: b}}]\nmax_turns: 2\nspeaker: {policy}"
    result = run(team, code=3 if policy == "manual" else 0)
    assert result["stop"]["reason"] in (["waiting"] if policy == "manual" else ["max_turns", "done"])
    assert ("supervisor" in result["usage"]["by_agent"]) == (policy == "supervisor")


def test_models_are_named_inherited_and_given_to_a_policy(run, scripted_server):
    server = scripted_server(["b", "One.", "a", "Two."])
    team = """
    models:
      cheap: {name: "openai:small", temperature: 0.2, extra_body: {seed: 7, stop: [no]}, price: [1, 2]}
    agents:
      - {name: a, model: {max_output_tokens: 50}}
      - {name: b, model: {name: cheap, temperature: 0.9}}
    speaker: {policy: auto, model: cheap}
    max_turns: 2
    """
    assert order(run(team)) == "ba"
    selector, b, _, a = server.requests
    assert (selector["model"], selector["temperature"]) == ("small", 0.2)
    assert (b["model"], b["temperature"], b["seed"], b["stop"]) == ("small", 0.9, 7, ["no"])
    assert (a["model"], a["max_completion_tokens"]) == ("gpt-6-luna", 50)


def test_the_model_flag_replaces_every_model_and_sends_no_key_to_another_provider(write, monkeypatch):
    monkeypatch.setenv("MINE", "my-own-key")
    team = """
    agents:
      - name: a
        model: {name: "vllm:a", base_url: "http://localhost/v1", api_key: {env: MINE}, price: [1, 1], retries: 5}
    """
    same = load_team(write("team.yaml", team), "vllm:b").runnable.model
    assert (same.name, same.api_key, same.price, same.retries) == ("vllm:b", "my-own-key", None, 5)
    other = load_team("team.yaml", "openai:b").runnable.model
    assert (other.name, other.base_url, other.api_key, other.retries) == ("openai:b", None, None, 5)


def test_a_fallback_with_no_name_stays_at_its_models_address(write):
    team = 'agents: [{name: a}]\nmodel: {name: "openai:a", base_url: "http://localhost/v1", fallback: {timeout: 5}}'
    (fallback,) = load_team(write("team.yaml", team)).runnable.model.fallback
    assert (fallback.name, fallback.base_url, fallback.timeout) == ("openai:a", "http://localhost/v1", 5)


def test_edges_can_depend_on_a_word_a_field_or_a_function(run, write, scripted_server):
    scripted_server(["Draft.", '{"ok": "no"}', "Draft. READY", "Seen.", '{"ok": "yes"}', "Bye."])
    write("rules.py", "def is_long(message):\n    return len(message.text) > 99")
    team = f"""
    agents: [{{name: a}}, {{name: b, output: {VERDICT}}}, {{name: c}}, {{name: d}}]
    first: a
    transitions:
      a: {{b: {{not: {{says: READY}}}}, c: {{says: READY}}}}
      b: {{a: {{field: ok, equals: no}}, d: {{field: ok, equals: yes}}}}
      c: {{b: always}}
      d: {{a: {{when: rules.py:is_long}}}}
    """
    result = run(team)
    assert (order(result), result["stop"]) == ("abacbd", {"reason": "dead_end", "by": "d"})


def test_check_draws_the_transitions_and_only_warns_of_a_missing_key(cli, pair):
    done = cli("check", pair("transitions: {writer: critic, critic: {writer: {says: AGAIN}}}"))
    assert re.search(r"writer +-> +critic\ncritic +-> +writer \(if says AGAIN\)\n", done.stdout)
    assert "team.yaml, line 1" in done.stderr and "OPENAI_API_KEY" in done.stderr
    assert "writer (unless says NO)" in cli("check", pair("forbid: {critic: {writer: {says: NO}}}")).stdout


@pytest.mark.parametrize(
    ("rules", "replies", "speakers", "reason"),
    [
        ("until: {says: END}", ["x", "END"], "ab", "done"),
        ("until: [{says: END, by: b}, stalled]", ["END", "x", "y", "END"], "abab", "done"),
        ("until: {all: [{says: END, by: a}, {says: OK, by: b}]}", ["x", "OK", "END"], "aba", "done"),
        ("until: {any: [{stalled: {turns: 2}}]}", ["Thank you!"] * 9, None, "stalled"),
        ("until: {when: rules.py:enough}", ["x", "y", "z"], "aba", "done"),
        ("until: {consensus: {key: text}}\nopening: parallel", ["Oslo", "oslo."], "ab", "consensus"),
        ("until: {consensus: {key: rules.py:initial, quorum: 2}}", ["Oslo", "Oulu"], "ab", "consensus"),
        ("until: consensus", ["Oslo.\nVOTE: propose", "VOTE: agree"], "ab", "consensus"),
        ("until:\n  consensus:", ["Oslo.\nVOTE: propose", "VOTE: agree"], "ab", "consensus"),
        ("first: b\nforbid: {a: [b]}\nmax_rounds: 2", ["w", "x", "y", "z"], "baaa", "max_rounds"),
        ("speaker: rules.py:pick\nmax_turns: 2", ["x", "y"], "bb", "max_turns"),
        ("speaker: rules.py:pick\nmax_turns: 2\nallow_repeat: no", ["x", "y"], "ba", "max_turns"),
    ],
)
def test_stop_conditions_and_rules_of_order(rules, replies, speakers, reason, run, write, scripted_server):
    scripted_server(replies)
    code = """
    def enough(messages): return len(messages) > 3
    def initial(message): return message.text[0]
    def pick(messages): return "b"
    """
    write("rules.py", code)
    result = run("\nagents: [{name: a}, {name: b}]\n" + rules)
    assert result["stop"]["reason"] == reason and speakers in (None, order(result))


def test_a_reply_that_fails_the_output_schema_is_asked_for_again(run, scripted_server):
    server = scripted_server(['{"verdict": {"ok": "maybe"}}', '{"verdict": {"ok": "no", "score": 3}}'])
    team = f"""
    agents:
      - name: a
        output: {{type: object, properties: {{verdict: {{$ref: "#/$defs/V"}}}}, $defs: {{V: {VERDICT}}}}}
    """
    assert run(team)["output"] == {"verdict": {"ok": "no", "score": 3}}
    assert "$.verdict.ok" in server.requests[1]["messages"][-1]["content"]


def test_nested_chats_python_members_and_code_runners_take_turns(run, write, scripted_server):
    scripted_server(["Print it.", "```python\nprint(6 * 7)\n```"])
    write("people.py", "def echo(messages):\n    return 'Heard: ' + messages[-1].text")
    team = """
    agents:
      - {name: coders, agents: [{name: a}, {name: b}], max_turns: 2}
      - {name: runner, sandbox: {kind: monty, timeout: 30}}
      - people.py:echo
    max_turns: 3
    answer_by: runner
    """
    result = run(team)
    assert order(result) == "codersrunnerecho" and "42" in result["output"]


def test_tools_are_found_beside_the_file_and_may_be_members_or_mcp_servers(result_of, write, scripted_server):
    calls = [
        Call("plus", {"a": 1}),
        Call("b", {"task": "Help."}),
        Call("whoami"),
        Call("run_code", {"code": "print(5)"}),
    ]
    server = scripted_server([calls, "Helped.", "Done."])
    write("my team/sums.py", "from folkmoot_neighbour import ONE\ndef add(a: int) -> int:\n    return a + ONE")
    write("my team/folkmoot_neighbour.py", "ONE = 1")
    mcp = """
    import os
    from mcp.server import MCPServer

    server = MCPServer("who")

    @server.tool()
    def whoami() -> str:
        return os.environ["WHO"]

    server.run()
    """
    write("my team/who.py", mcp)
    team = f"""
    agents:
      - name: a
        tools:
          - {{python: sums.py:add, name: plus}}
          - delegate: B
          - mcp: {{command: [{json.dumps(sys.executable)}, who.py], env: {{WHO: {{env: PERSON}}}}}}
          - sandbox: monty
      - name: b
    max_turns: 1
    """
    result_of("run", write("my team/team.yaml", HEAD + inspect.cleandoc(team)), env={"PERSON": "Ann"})
    results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert results[:3] == ["2", "Helped.", "Ann"] and "5" in results[3]


def test_an_unset_variable_is_named_before_any_call(cli, write, scripted_server):
    server = scripted_server()
    write("team.yaml", HEAD + "agents: [{name: a, tools: [{mcp: {url: {env: MAPS_URL}}}]}]")
    assert "line 3: The environment variable MAPS_URL is not set" in cli("run", "team.yaml", code=2).stderr
    assert "MAPS_URL" in cli("check", "team.yaml").stderr and not server.requests


@pytest.mark.parametrize(
    ("member", "lack"),
    [
        ("{name: b, model: 'azure:ours'}", "AZURE_OPENAI_ENDPOINT"),
        ("{name: b, tools: [{mcp: {command: no-such-program}}]}", '"no-such-program"'),
        ("{name: b, tools: [{mcp: {command: ./team.yaml}}]}", '"./team.yaml"'),
    ],
)
def test_what_a_later_member_lacks_here_is_a_warning_and_stops_a_run(member, lack, cli, write, scripted_server):
    server = scripted_server()
    write("team.yaml", HEAD + f"agents: [{{name: a}}, {member}]")
    assert lack in cli("run", "team.yaml", code=2).stderr and not server.requests
    assert re.match(f"Warning: team.yaml, line 3: .*{lack}", cli("check", "team.yaml").stderr)


def test_a_python_file_does_not_take_the_place_of_a_package_of_that_name(write):
    assert load_object(write("my code/tabnanny.py", "mine = True") + ":mine")
    assert not hasattr(importlib.import_module("tabnanny"), "mine")


def test_a_named_memory_lasts_across_runs(run, scripted_server):
    server = scripted_server([Call("remember", {"fact": "Likes tea."}), "Noted.", "Tea?"])
    team = "agents: [{name: a}]\nmax_turns: 1\nmemory: {facts: No beef., name: guest, writers: a}"
    run(team)
    run(team)
    assert "- No beef.\n- Likes tea." in server.requests[-1]["messages"][0]["content"]


def test_a_model_can_name_an_sdk_client_from_python(run, write, scripted_server):
    server = scripted_server(["Hello."])
    write("sdk.py", "from openai import AsyncOpenAI\nclient = AsyncOpenAI(default_headers={'X-Team': 'desk'})\n")

    result = run('agents: [{name: a, model: {name: "openai-chat:gpt-6-luna", client: sdk.py:client}}]')

    assert (result["output"], server.headers[0]["X-Team"]) == ("Hello.", "desk")


def test_a_file_in_which_each_agent_delegates_to_all_before_it_is_read_at_once(write, monkeypatch):
    """There are 2**58 paths from its last agent to its first."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    agents = [{"name": f"a{own}", "tools": [{"delegate": f"a{other}"} for other in range(own)]} for own in range(60)]
    path = write("team.yaml", f"{HEAD}max_turns: 1\nagents: {json.dumps(agents)}")

    assert len(load_team(str(path)).runnable.members) == 60
