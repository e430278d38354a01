"""Granite's conversion and prompt format, in the real llama.cpp, on a miniature with random weights."""

import json
import urllib.request

import gguf
import pytest

from folkmoot.models import Item, Model, Request, ToolCall, ToolSpec
from folkmoot.models.providers.chat_format import chat_body
from folkmoot.models.providers.local import engine
from folkmoot.models.providers.local.convert import convert
from folkmoot.models.providers.local.families import family_of
from tests.local.tiny_granite import MARKERS, VOCABULARY, published_files

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "The weather in a city.", CITY | {"additionalProperties": False})
QUESTION = Item("user", "Is it wet?")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("granite"), published_files()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    shards = [name for name in files if name.endswith(".safetensors")]
    convert(folder, shards, family_of("ibm-granite/granite-3.3-2b-instruct"), folder / "tiny.gguf")
    return folder / "tiny.gguf"


def prompt(path, request):
    loaded = engine.load(path, 2048)
    body = json.dumps(chat_body(request, "local")).encode()
    with urllib.request.urlopen(urllib.request.Request(f"{loaded.url}/apply-template", body, loaded.headers)) as reply:
        return json.load(reply)["prompt"]


def test_the_file_has_granites_scales_and_four_bit_layers(path):
    file = gguf.GGUFReader(path)
    keys = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [file.fields[f"granite.{key}"].contents() for key in keys] == [0.5, 12, 0.25, 8]
    kinds = {tensor.name: tensor.tensor_type.name for tensor in file.tensors}
    assert [kinds[f"{name}.weight"] for name in ("token_embd", "blk.0.ffn_up", "output_norm")] == [
        "Q8_0",
        "Q4_0",
        "F32",
    ]


def test_earlier_calls_and_their_results_extend_the_prompt_before_them(path):
    call = ToolCall("a", "weather", '{"city": "Oslo"}')
    items = [QUESTION, Item("assistant", tool_calls=(call,)), Item("tool", "Rain", call=call)]
    first, second = (prompt(path, Request("Be kind.", said, [WEATHER])) for said in (items[:1], items))
    assert "Be kind." in first and "respond only with <|tool_call|>" in first and WEATHER.description in first
    assert second == first + (
        '<|tool_call|>[{"name": "weather", "arguments": {"city": "Oslo"}}]<|end_of_text|>\n'
        "<|start_of_role|>tool<|end_of_role|>Rain<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>"
    )


async def test_a_call_in_granites_format_is_read_as_one(path):
    # After the marker, the grammar that llama.cpp derives from our template holds even random weights to a call.
    ids = {token: id for id, token in enumerate(VOCABULARY + MARKERS)}
    bias = [[ids["<|tool_call|>"], 100], [ids["<|end_of_text|>"], 90], ["]", 80], [" \t\n", -100]]
    model = Model(f"local:{path}", context_window=2048, temperature=0, extra_body={"logit_bias": bias})
    (call,) = (await model.complete(Request("", [QUESTION], [WEATHER], max_output_tokens=300))).tool_calls
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})
