import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from folkmoot.teamfile import file_of
from folkmoot.teamfile.schema import TEAM
from tests.cli.reference import DOCS, generated

PAGE = (DOCS / "team-files.md").read_text("utf-8")
BLOCKS = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def test_the_command_reference_and_the_schema_in_the_docs_are_current(cli):
    for path, text in generated().items():
        assert path.read_text("utf-8") == text, "Run: python -m tests.cli.reference"
    assert json.loads(cli("schema").stdout) == TEAM


def test_an_editor_accepts_the_examples_and_flags_a_misspelt_key():
    Draft7Validator.check_schema(TEAM)
    editor = Draft7Validator(TEAM)
    examples = [path for path in (DOCS.parent / "examples").rglob("*.yaml") if path.name != "puzzles.yaml"]
    assert len(examples) > 4
    for path in examples:
        editor.validate(yaml.safe_load(path.read_bytes()))
    assert not editor.is_valid({"agents": [{"name": "a", "instrutions": "x"}]})


@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
def test_the_team_files_in_the_docs_are_valid(block, write):
    whole = block if re.search("^agents:", block, re.MULTILINE) else "agents: [{name: a}]\n" + block
    Draft7Validator(TEAM).validate(yaml.safe_load(whole))
    assert file_of(write("team.yaml", whole)).value == yaml.safe_load(whole)


def test_the_docs_mention_every_key():
    def keys(schema):
        for key, inner in schema.items():
            yield from inner if key == "properties" else ()
            for one in inner if isinstance(inner, list) else [inner]:
                yield from keys(one) if isinstance(one, dict) else ()

    assert [key for key in keys(TEAM) if not re.search(rf"`{key}`|\b{key}:", PAGE)] == []
