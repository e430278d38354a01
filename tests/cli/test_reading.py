"""Team files as people save them, and as they get them wrong."""

import random
import resource
import subprocess
import sys

import pytest

from folkmoot import ConfigError
from folkmoot.teamfile import file_of, load_team

CLEAN = """\
task: |
  Plan a trip
  to 維也納.
agents:
  - name: "no"
    instructions: Café first.
  - name: "007"
speaker: round_robin
transitions: {"no": ["007"], "007": ["no"]}
allow_repeat: false
max_turns: 8
budget: {usd: 0.05, tokens: 20000}
"""
VALUES = {
    "task": "Plan a trip\nto 維也納.\n",
    "agents": [{"name": "no", "instructions": "Café first."}, {"name": "007"}],
    "speaker": "round_robin",
    "transitions": {"no": ["007"], "007": ["no"]},
    "allow_repeat": False,
    "max_turns": 8,
    "budget": {"usd": 0.05, "tokens": 20000},
}
SAVED = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "big-endian UTF-16 with CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "comments": "# Ours\n---\n" + CLEAN.replace("8\n", "8  # enough\n\n"),
    "names without quotes": CLEAN.replace('"', ""),
    "quoted numbers": CLEAN.replace("8", '"8"').replace("0.05", "'0.05'").replace("20000", '"20,000"'),
    "other numbers": CLEAN.replace("8", "08").replace("0.05", "5e-2").replace("20000", "20_000"),
    "case and hyphens": CLEAN.replace("max_turns", "Max-Turns").replace("round_robin", "Round Robin"),
    "camel case": CLEAN.replace("allow_repeat: false", "allowRepeat: No").replace("usd", "USD"),
    "an empty key": CLEAN + "until:\n",
    "a merge": CLEAN.replace("{usd: 0.05, ", "{<<: {usd: 0.05, tokens: 1}, "),
}
AGENTS = "agents:\n  - name: writer\n  - name: critic\n"


@pytest.mark.parametrize("form", SAVED)
def test_a_file_gives_the_same_values_however_it_was_saved(form, write):
    assert file_of(write("my teams/a team.yaml", SAVED[form])).value == VALUES
    assert list(load_team("my teams/a team.yaml").runnable.members) == ["no", "007"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "empty"),
        ("- a\n- b", 1, "Expected keys with values"),
        ("task: x", 1, 'the key "agents"'),
        ("agnets: []", 1, 'Did you mean "agents"'),
        ("task: x\nagents: []", 2, "1 to 1,000 members"),
        (AGENTS + "max_trns: 3", 4, 'Did you mean "max_turns"'),
        (AGENTS + "    instrutions: x", 4, 'Did you mean "instructions"'),
        (AGENTS + "  - instructions: x", 4, 'the key "name"'),
        (AGENTS + "  - name: Writer", 4, "Two members"),
        (AGENTS + "  - {name: me, human: true, model: x}", 4, 'doesn\'t go with "human"'),
        (AGENTS + "    instructions: {a: b}", 4, "Put quotes"),
        (AGENTS + "    instructions: Say: hello", 4, "put quotes"),
        (AGENTS + "max_turns: 3\nMax-Turns: 4", 5, "duplicate key: line 4"),
        (AGENTS + "\tmodel: x", 4, "tab"),
        (AGENTS + "\xa0\xa0\xa0\xa0model: x", 4, "no-break"),
        (AGENTS + "task:\xa0Go.\nmax_turns: 2", 4, "no-break"),
        (AGENTS + "task：出發\nmax_turns: 2", 4, "full-width"),
        ("```yaml\n" + AGENTS + "```", 1, "Markdown fence"),
        (AGENTS + "task: !shout x", 4, "tags"),
        (AGENTS + "task: *bold*", 4, "quotes"),
        ((AGENTS + "task: café au lait").encode("cp1252"), 4, "not UTF-8"),
        ((AGENTS + "task: 維也納").encode("big5"), 4, "not UTF-8"),
        (AGENTS.encode("utf-16-le"), 1, "not UTF-8"),
        (AGENTS + "task: a\x1bb", 4, "U+001B"),
        (AGENTS + "max_turns: 2.5", 4, "whole number"),
        (AGENTS + "max_turns: 0", 4, "from 1 up"),
        (AGENTS + "budget:\n  tokens: 5.000", 5, "no separators"),
        (AGENTS + "budget:\n  usd: 0,05", 5, "such as 0.5"),
        (AGENTS + "budget:\n  usd: .inf", 5, "a number"),
        (AGENTS + "budget:\n  usd:", 5, "a number"),
        (AGENTS + "budget: 5", 4, 'not "5". Write keys as in {usd: ...}'),
        (AGENTS + "until: APPROVED", 4, "as in {says: ...}"),
        (AGENTS + "  - editor", 4, "as in {name: ...}"),
        (AGENTS + "    role: x", 4, '"instructions", "model", "tools"'),
        (AGENTS + "until: {field: ok}", 4, '"writer", "critic" have no output'),
        (AGENTS + "    output: {type: object}\nuntil: {field: ok, by: writer}", 5, '"writer" has no output'),
        (AGENTS + "transitions:\n  writer: {critic: {not: {field: ok}}}", 5, '"writer" has no output'),
        (AGENTS + "speaker: supervsor", 4, 'Did you mean "supervisor"'),
        (AGENTS + "speaker: {policy: random, model: local}", 4, "takes no model"),
        (AGENTS + "until:\n  says: OK\n  by: critc", 6, 'Did you mean "critic"'),
        (AGENTS + "until: {says: OK, stalled: true}", 4, '"any" or "all"'),
        (AGENTS + "task: x\nuntil: {consensus: {quorum: 3}}", 5, "can never be met"),
        (AGENTS + "transitions:\n  writer: [critic]\n  critic: [writter]", 6, 'Did you mean "writer"'),
        (AGENTS + "first: writer\ntransitions: {critic: [writer]}", 5, "can never speak"),
        (AGENTS + "    tools: [nowhere.py:f]", 4, "no file"),
        (AGENTS + "    tools: [{delegate: critic}]", 3, "circle"),
        (AGENTS + "    model: gpt-6.2-sol", 4, "provider:name"),
        (AGENTS + "model:\n  name: local\n  extra_body: {max_tokens: 5}", 6, "max_output_tokens"),
        (AGENTS + "model: a\nmodels: {a: b, b: a}", 5, "circle"),
        (AGENTS + "model: a\nmodels: {a: {name: local, fallback: a}}", 5, "circle"),
        (AGENTS + "    output: {type: object, propertes: {}}", 4, 'Did you mean "properties"'),
        (AGENTS + "    output: {type: text}", 4, "not a valid JSON Schema"),
        (AGENTS + "    output: {$ref: other.json}", 4, "own $defs"),
        (AGENTS + "    output: {$ref: '#/$defs/a', $defs: {a: {items: {$ref: '#/$defs/a'}}}}", 4, "recursive"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(text, line, words, write):
    with pytest.raises(ConfigError) as raised:
        load_team(write("team.yaml", text if isinstance(text, bytes) else text.encode()))
    assert str(raised.value).startswith(f"team.yaml, line {line}: ") and words in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "model: {api_key: sk-hunter2}",
        "model: {api_key: {env: sk-hunter2}}",
        "models: {unused: {extra_headers: {Authorization: Bearer hunter2}}}",
        "models: {output: {api_key: hunter2}}",
        "model: {base_url: 'http://ann:hunter2@localhost'}",
        "model: {api_key: [sk-hunter2",
        "    tools: [{mcp: {url: 'http://localhost/mcp?api_key=hunter2'}}]",
        "    tools: [{mcp: {command: serve, env: {GITHUB_TOKEN: hunter2}}}]",
        "    tools: [{mcp: {command: [serve, --api-key, hunter2]}}]",
        "    tools: [{mcp: {command: serve --token=hunter2}}]",
    ],
)
def test_a_key_in_the_file_is_refused_without_being_repeated(text, write):
    with pytest.raises(ConfigError, match=r"environment variable|not valid YAML") as raised:
        load_team(write("team.yaml", AGENTS + text))
    assert "hunter2" not in str(raised.value)


def _doubling(first, again, times=40):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {again.replace('@', f'*a{n}')}\n" for n in range(times))


TOO_MUCH = {
    "size": ("task: " + "x" * 1_000_000, "1 MB"),
    "aliases": (_doubling("[x]", "[@, @]"), "1 MB"),
    "merges": (_doubling("{x: y}", "{<<: [@, @]}", 20), "1 MB"),
    "long aliases": (_doubling("x" * 100_000, "[@, @]", 5), "1 MB"),
    "nesting": ("[" * 900_000, "50 levels"),
    "nesting through aliases": (_doubling("[x]", "[@]", 60), "50 levels"),
    "an alias within itself": ("a: &a [*a]", "no anchor"),
    "fallbacks": (
        AGENTS
        + "model: m0\nmodels:\n  m40: local\n"
        + "".join(f"  m{n}: {{name: local, fallback: [m{n + 1}, m{n + 1}]}}\n" for n in range(40)),
        "50 fallbacks",
    ),
    "members": ("agents:\n" + "".join(f"- name: a{n}\n" for n in range(1001)), "1,000 members"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize("kind", TOO_MUCH)
def test_a_file_past_a_limit_is_refused_under_a_cap_on_memory_and_time(kind, write):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (200 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    text, words = TOO_MUCH[kind]
    command = [sys.executable, "-m", "folkmoot", "check", write("team.yaml", text)]
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 2 and words in done.stderr, done.stderr


def test_nesting_up_to_the_limit_is_read(write):
    def nested(levels):
        return write("team.yaml", AGENTS + "until: " + "[" * (levels - 1) + "stalled" + "]" * (levels - 1))

    assert load_team(nested(50)).runnable.until is not None
    with pytest.raises(ConfigError, match="50 levels"):
        load_team(nested(51))


def test_a_damaged_file_is_read_or_refused_but_never_crashes(write):
    rich = CLEAN + "model: {name: 'openai-chat:x', price: [1, 2], fallback: local, profile: {base: vllm}}\n"
    rich += "until: [{says: OK, by: no}, {consensus: {key: text}}]\nmemory: {facts: [a], writers: no}\n"
    rich = rich.replace("first.\n", "first.\n    output: {type: object, properties: {a: {enum: [1]}}}\n")
    rich = rich.replace('"007"\n', '"007"\n    tools: [{delegate: no}]\n')
    pieces = ["", " ", "\n", "\t", ": ", "- ", "[]", "{}", "~", '""', "*a", "&a ", "<<", "!!int ", "? ", "1e999", "\0"]
    load_team(write("team.yaml", rich))
    generator, loaded = random.Random(7), 0
    for _ in range(600):
        start = generator.randrange(len(rich))
        text = rich[:start] + generator.choice(pieces) + rich[start + generator.choice([0, 1, 2, 4, 6, 12]) :]
        try:
            load_team(write("team.yaml", text.encode()))
            loaded += 1
        except ConfigError as error:
            assert str(error).startswith("team.yaml, line "), text
    assert 0 < loaded < 600
