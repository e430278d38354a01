"""Loading and filtering configurations."""
# needs: 0.2.40

import json
import os
from pathlib import Path

import autogen
from autogen.oai.openai_utils import DEFAULT_AZURE_API_VERSION, filter_config
from probe import attempt, note

configs = [
    {"model": "a", "tags": ["cheap", "fast"]},
    {"model": "b", "api_type": "azure"},
    {"model": "c", "tags": ["big"]},
]
Path("conf").mkdir()
Path("conf/LIST").write_text(json.dumps(configs))
os.environ.update(AS_TEXT=json.dumps(configs[:1]), AS_PATH="conf/LIST")
note("a file", autogen.config_list_from_json("LIST", file_location="conf", filter_dict={"model": ["a", "c"]}))
note("variables", [autogen.config_list_from_json("AS_TEXT"), len(autogen.config_list_from_json("AS_PATH"))])
attempt("missing", lambda: autogen.config_list_from_json("NOWHERE"))
for n, wanted in enumerate(
    [
        {"tags": ["fast", "big"]},
        {"model": {"a", "b"}, "tags": ["cheap"]},
        {"api_type": [None]},
        {"model": "b"},
        {},
        None,
    ]
):
    note(f"filter {n}", [[c["model"] for c in filter_config(configs, wanted, exclude)] for exclude in (False, True)])
note("constants", [DEFAULT_AZURE_API_VERSION, autogen.code_utils.WIN32])
