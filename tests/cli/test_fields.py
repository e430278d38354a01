"""A `field` test that no reply could pass is refused before anything is paid for."""

import pytest

from folkmoot import ConfigError
from folkmoot.teamfile import load_team

TYPES = """
    from dataclasses import dataclass
    from enum import Enum
    from typing import Annotated, Literal

    from pydantic import BaseModel, Field, computed_field

    class Level(Enum):
        HIGH = "high"
        LOW = "low"

    @dataclass
    class Finding:
        level: Level | None
        is_new: Annotated[bool, Field(alias="isNew")]

    class Review(BaseModel):
        verdict: Literal["accept", "revise"] = Field(alias="Verdict")
        worst: Finding | None
        notes: dict[str, str]
        score: int

        @computed_field
        def passed(self) -> bool:
            return self.score > 5

    class Refusal(BaseModel):
        why: Literal["rude"]

    Either = Review | Refusal
"""


@pytest.fixture
def load(write):
    def load(test, output="shapes.py:Either", other="{name: writer}"):
        write("shapes.py", TYPES)
        write("helper.py", "def helper(messages): return {'mood': 1}")
        text = f"agents:\n  - {other}\n  - {{name: critic, output: {output}}}\nuntil: {{field: {test}}}"
        return load_team(write("team.yaml", text))

    return load


@pytest.mark.parametrize(
    "test",
    [
        "Verdict, equals: accept",
        "why, equals: rude",
        "passed, equals: true",
        "score, equals: 7",
        "worst.level, equals: high",
        "worst.level, equals: null",
        "worst.is_new",
        "notes.anything",
    ],
)
def test_a_field_that_some_reply_can_have_is_accepted(load, test):
    assert list(load(test).runnable.members) == ["writer", "critic"]


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("scor", 'Did you mean "score"'),
        ("worst.levle", 'Did you mean "level"'),
        ("score.value", "has no fields"),
        ("Verdict, equals: acept", 'Did you mean "accept"'),
        ("worst.level, equals: HIGH", '"high"'),
        ("passed, equals: yes", '"true", "false"'),
    ],
)
@pytest.mark.parametrize("other", ["{name: writer}", "{name: Dana, human: true}"])
def test_a_test_that_can_never_pass_is_refused_with_its_line(load, test, words, other):
    with pytest.raises(ConfigError, match=f"team.yaml, line 4: .*{words}"):
        load(test, other=other)


def test_a_json_schema_is_held_to_the_fields_that_it_lists(load):
    assert load("anything", "{type: object}")
    with pytest.raises(ConfigError, match='Did you mean "done"'):
        load("dne", "{type: object, properties: {done: {type: boolean}}}")


def test_a_function_s_reply_can_have_any_field(load):
    assert load("mood", other="helper.py:helper")
    with pytest.raises(ConfigError, match='No reply can have the field "mood"'):
        load("mood, by: critic", other="helper.py:helper")
