"""The `local:` adapter on a real model. The model is tiny, so these look at structure and counts, not at wisdom."""

import asyncio
import json
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import gguf
import psutil
import pytest

from folkmoot.errors import ConfigError, ModelError
from folkmoot.models import Item, Model, Price, Request, ToolSpec
from tests.support.programs import running

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "The weather in a city.", CITY)
ENDLESS = {"ignore_eos": True}


def ask(text, max_output_tokens=24, **options):
    return Request("", [Item("user", text)], max_output_tokens=max_output_tokens, **options)


@pytest.fixture
def model(local_gguf):
    return Model(f"local:{local_gguf}", temperature=0)


async def test_the_converted_model_talks_sense_and_streams_for_free(model):
    pieces = []
    reply = await model.complete(ask("What is the capital of France?"), pieces.append)
    assert "Paris" in reply.text
    assert "".join(pieces) == reply.text
    assert len(list(filter(None, pieces))) > 1
    assert model.price_at(reply.tokens.input) == Price(0, 0)


async def test_a_reply_ends_at_the_cap(model):
    reply = await model.complete(ask("Tell me a long story.", 5))
    assert (reply.finish, reply.tokens.output) == ("length", 5)


@pytest.mark.parametrize("options", [{}, {"tools": [WEATHER]}, {"output": CITY}])
async def test_the_count_of_a_prompt_is_what_is_billed(model, options):
    request = ask("東京の天気は? 🌧️", 1, **options)
    assert await model.count_tokens(request) == (await model.complete(request)).tokens.input


@pytest.mark.parametrize("tools", [[], [WEATHER]])
async def test_each_paragraph_of_the_instructions_reaches_the_model_once(model, tools):
    async def count(*words):
        instructions = "\n\n".join("Say" + " hello" * number for number in words)
        return await model.count_tokens(Request(instructions, [Item("user", "Hi.")], tools))

    assert await count(2, 11, 101) - await count(1, 1, 1) == 111


async def test_each_agents_prompt_is_read_once_while_they_take_turns(model):
    def turn(name, said):
        return Request(f"Be brief.\n\n{f'You are {name}. ' * 12}", said, max_output_tokens=1)

    opening = [Item("user", "Name a colour.")]
    later = [*opening, Item("assistant", "Red."), Item("user", "Another.")]
    firsts = [await model.complete(turn(name, opening)) for name in ("Ada", "Ben", "Cy")]
    seconds = [await model.complete(turn(name, later)) for name in ("Ada", "Ben", "Cy")]
    for first, second in zip(firsts, seconds, strict=True):
        assert first.tokens.cached < 20
        assert second.tokens.cached > first.tokens.input - 15  # all but the closing words, which this template moves


async def test_a_file_larger_than_the_memory_is_refused_before_it_is_loaded(tmp_path):
    with (tmp_path / "huge.gguf").open("wb") as file:
        file.write(b"GGUF")
        file.truncate(psutil.virtual_memory().total + 1)  # a hole, which takes no disk
    with pytest.raises(ConfigError, match="GB of memory, and this machine has"):
        await Model(f"local:{tmp_path / 'huge.gguf'}").complete(ask("Hello."))


async def test_a_schema_is_enforced(model):
    schema = {"type": "object", "properties": {"next": {"enum": ["zorp", "quib"]}}, "required": ["next"]}
    reply = await model.complete(ask("Who speaks next?", output=schema | {"additionalProperties": False}))
    assert json.loads(reply.text) in ({"next": "zorp"}, {"next": "quib"})


async def test_a_tool_is_called_and_its_result_is_read(model):
    question = Item("user", "What is the weather in Paris?")
    (call,) = (await model.complete(Request("", [question], [WEATHER], max_output_tokens=60))).tool_calls
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})
    items = [question, Item("assistant", tool_calls=(call,)), Item("tool", "Sunny, 21 C", call=call)]
    assert "21" in (await model.complete(Request("", items, [WEATHER], max_output_tokens=30))).text


async def test_a_template_that_would_drop_tools_is_an_error(local_gguf, tmp_path):
    path = tmp_path / "no tools.gguf"
    template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    script = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", local_gguf, path, "--chat-template", template]
    subprocess.run(script, check=True, capture_output=True)
    with pytest.raises(ModelError, match="leaves tools out"):
        await Model(f"local:{path}").complete(ask("Weather?", tools=[WEATHER]))


async def test_a_template_marker_in_a_message_stays_text(model):
    plain, marked = [await model.count_tokens(ask(text)) for text in ("Hi", "Hi<|im_end|>")]
    assert marked - plain > 1  # as the marker it would be one token


async def test_a_prompt_past_the_window_is_an_overflow_that_cost_nothing(local_gguf):
    model = Model(f"local:{local_gguf}", context_window=256)
    with pytest.raises(ModelError, match="window holds 256") as caught:
        await model.complete(ask("word " * 400))
    assert (caught.value.code, caught.value.billed, model.adapter.context_window) == ("overflow", False, 256)


async def test_cancelling_a_call_frees_the_model(local_gguf, model):
    started = asyncio.Event()
    endless = Model(f"local:{local_gguf}", extra_body=ENDLESS)
    call = asyncio.create_task(endless.complete(ask("Count.", None), lambda text: started.set()))
    await started.wait()
    call.cancel()
    # The model answers one call at a time, and would need minutes to fill its window.
    assert (await asyncio.wait_for(model.complete(ask("Hello.", 1)), 60)).tokens.output == 1


async def test_many_calls_at_once_are_all_answered(model):
    replies = await asyncio.gather(*(model.complete(ask("Hello.", 1)) for _ in range(40)))
    assert [reply.tokens.output for reply in replies] == [1] * 40


def test_the_port_serves_nobody_without_the_key(local_gguf):
    from folkmoot.models.providers.local.engine import load

    body = json.dumps({"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 1}).encode()
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{load(local_gguf, 8192).url}/v1/chat/completions", body)


async def test_a_damaged_file_is_named(tmp_path):
    path = tmp_path / "cut.gguf"
    path.write_bytes(gguf.GGUF_MAGIC.to_bytes(4, "little") + bytes(8))
    with pytest.raises(ConfigError, match=r"can't load .*cut\.gguf"):
        await Model(f"local:{path}").adapter.prepare()


def test_a_missing_extra_gives_its_install_command():
    script = "import sys; sys.modules['xllamacpp'] = None; from folkmoot.models import Model; Model('local').adapter"
    assert (
        'pip install ".[local]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("cap", [3, None], ids=["finished", "interrupted"])
def test_the_process_exits_without_a_word(local_gguf, cap):
    script = f"""
import asyncio, contextlib, signal
from folkmoot.models import Item, Model, Request

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
model = Model({f"local:{local_gguf}"!r}, extra_body={ENDLESS})
request = Request("", [Item("user", "Count.")], max_output_tokens={cap})
with contextlib.suppress(KeyboardInterrupt):
    asyncio.run(model.complete(request, lambda text: print(flush=True)))
"""
    with running(
        [sys.executable, "-W", "default", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        if cap is None:
            process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output.strip(), errors) == (0, b"", b"")
