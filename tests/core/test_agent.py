import asyncio
import json
import threading
from array import array
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from folkmoot import Agent, ConfigError, Context, Image, Message, ModelError, RunFailed, step, tool
from folkmoot.models import Reply, Tokens, ToolCall
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent, notices, watch

PICTURE = Image.from_bytes(b"\x89PNG", "image/png")


class Vote(BaseModel):
    vote: Literal["yes", "no"]


@dataclass
class NotFound:
    why: str


def results_in(request):
    return [(item.text, item.is_error) for item in request.items if item.role == "tool"]


def test_an_agent_answers_its_task_under_its_instructions():
    poet = agent("poet", "Roses.", instructions="Be brief.")

    result = poet.run_sync("A poem.")

    assert (result.output, result.stop.reason, result.usage.requests) == ("Roses.", "done", 1)
    assert result.messages == [Message("user", "A poem."), Message("poet", "Roses.")]
    (request,) = poet.model.requests
    assert (request.instructions, [item.text for item in request.items]) == ("Be brief.", ["A poem."])


async def test_run_sync_works_where_a_loop_is_running():
    assert agent("a", "Hi.").run_sync("Go.").output == "Hi."


async def test_one_agent_serves_many_runs_at_once():
    echo = Agent("echo", ScriptedModel(lambda request: request.items[-1].text))

    results = await asyncio.gather(*(echo.run(f"Task {n}") for n in range(20)))

    assert [result.output for result in results] == [f"Task {n}" for n in range(20)]


async def test_a_stream_gives_tokens_and_then_the_result():
    text = "A reply long enough to come in several pieces."

    result, events = await watch(agent("a", text))

    pieces = [event.text for event in events if event.kind == "token"]
    assert len(pieces) > 1
    assert "".join(pieces) == result.output == text


def test_history_continues_an_earlier_result():
    helper = agent("helper", "Oslo.", "700,000.")
    first = helper.run_sync("The capital of Norway?")

    second = helper.run_sync("How many live there?", history=first.messages)

    assert [item.role for item in helper.model.requests[1].items] == ["user", "assistant", "user"]
    assert len(second.messages) == 4


@pytest.mark.parametrize("task", ["", " \n", [], None, 7])
def test_an_empty_or_odd_task_is_refused_before_any_call(task):
    with pytest.raises(ConfigError, match="task"):
        agent("a").run_sync(task)


def test_a_misspelt_run_option_is_refused():
    with pytest.raises(TypeError, match='Did you mean "budget"'):
        agent("a").run_sync("Go.", budgit=None)


def test_a_tool_is_described_by_its_signature_and_docstring():
    def weather(city: str, day: date, unit: Annotated[str, Field(description="C or F")] = "C") -> str:
        """Get the forecast.

        Args:
            city: Where.
        """
        return f"{city} {day.year} {unit}"

    asker = agent("a", call("weather", city="Oslo", day="2030-01-02"), "Cold.", tools=[weather])
    asker.run_sync("Go.")

    (spec,) = asker.model.requests[0].tools
    assert (spec.name, spec.description, spec.parameters["required"]) == (
        "weather",
        "Get the forecast.",
        ["city", "day"],
    )
    assert [one.get("description") for one in spec.parameters["properties"].values()] == ["Where.", None, "C or F"]
    assert results_in(asker.model.requests[1]) == [("Oslo 2030 C", False)]


def test_sync_and_async_tools_run_in_parallel():
    meeting = threading.Barrier(3, timeout=30)

    def wait(n: int) -> int:
        meeting.wait()
        return n

    async def wait_too() -> dict:
        await asyncio.to_thread(meeting.wait)
        return {"é": 1}

    asker = agent("a", [call("wait", n=1), call("wait_too"), call("wait", n=2)], "Done.", tools=[wait, wait_too])

    assert asker.run_sync("Go.").usage.tool_calls == 3
    assert results_in(asker.model.requests[1]) == [("1", False), ('{"é": 1}', False), ("2", False)]


def test_a_tool_s_exception_or_a_wrong_name_goes_back_to_the_model():
    def divide(by: int) -> float:
        return 1 / by

    asker = agent("a", [call("divide", by=0), call("divde", by=1), call("divide", by="x")], "Sorry.", tools=[divide])
    asker.run_sync("Go.")

    failed, unknown, invalid = results_in(asker.model.requests[1])
    assert failed == ("ZeroDivisionError: division by zero", True)
    assert 'Did you mean "divide"?' in unknown[0]
    assert "by: Input should be a valid integer" in invalid[0]


def test_broken_arguments_do_not_run_the_tool_or_reach_later_requests():
    cities = []

    def weather(city: str) -> None:
        cities.append(city)

    asker = agent(
        "a", ToolCall("1", "weather", '{"city": "Oslo", ,'), call("weather", city="Oslo"), "Ok.", tools=[weather]
    )
    asker.run_sync("Go.")

    assert cities == ["Oslo"]
    assert results_in(asker.model.requests[1])[0][1]
    sent = [json.loads(one.arguments) for item in asker.model.requests[2].items for one in item.tool_calls]
    assert sent == [{}, {"city": "Oslo"}]


async def test_after_its_tool_rounds_an_agent_must_answer():
    def again() -> str:
        return "more"

    model = ScriptedModel(lambda request: call("again") if request.use_tools else "Enough.")
    result, events = await watch(Agent("a", model, tools=[again]))
    assert (result.output, result.usage.tool_calls, notices(events)) == ("Enough.", 25, ["tool-rounds"])

    with pytest.raises(ModelError, match="max_tool_rounds"):
        await Agent("a", ScriptedModel(lambda _: call("again")), tools=[again], max_tool_rounds=2).run("Go.")


def test_a_huge_tool_result_is_clipped_with_a_notice():
    def dump() -> str:
        return "é" * 2_000_000

    asker = agent("a", call("dump"), "Big.", tools=[dump])
    asker.run_sync("Go.")

    ((text, _),) = results_in(asker.model.requests[1])
    assert 999_000 < len(text.encode()) <= 1_000_000
    assert "cut from 4,000,000 bytes" in text


def test_a_tool_gets_deps_that_are_neither_shown_nor_stored(tmp_path):
    def whoami(context: Context[dict]) -> int:
        return len(context.deps["user"])

    asker = agent("a", call("whoami"), "Ok.", tools=[whoami])
    asker.run_sync("Go.", deps={"user": "private-id"}, store=tmp_path / "runs.db")

    assert asker.model.requests[0].tools[0].parameters["properties"] == {}
    assert results_in(asker.model.requests[1]) == [("10", False)]
    assert b"private-id" not in (tmp_path / "runs.db").read_bytes()


def test_neither_bound_arguments_nor_an_optional_context_are_open_to_the_model():
    def search(query: str, key: str, context: Context | None = None) -> str:
        return f"{query} {key == 'private'} {context.deps}"

    @step
    def durable(query: str, context: Annotated[Context, "ours"]) -> str:
        return f"{query} {context.deps}"

    calls = [call("search", query="q"), call("durable", query="q")]
    calls += [call("search", query="q", key="theirs"), call("search", query="q", context={"deps": "admin"})]
    asker = agent("a", calls, "Ok.", tools=[partial(search, key="private"), durable])
    asker.run_sync("Go.", deps="bob")

    assert [list(spec.parameters["properties"]) for spec in asker.model.requests[0].tools] == [["query"], ["query"]]
    results = results_in(asker.model.requests[1])
    assert (results[:2], results[2][1], results[3][1]) == ([("q True bob", False), ("q bob", False)], True, True)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (array("i", [1, 2]), "[1, 2]"),
        ({"a": 1}.keys(), '["a"]'),
        (map(abs, [-1]), "[1]"),
        (KeyError("sku"), "\"'sku'\""),
        (object(), "TypeError: a object has no form as text or JSON. Return its values instead"),
    ],
)
def test_a_tool_s_result_reaches_the_model_whatever_its_type(value, text):
    def fetch():
        return value

    asker = agent("a", call("fetch"), "Ok.", tools=[fetch])
    asker.run_sync("Go.")

    assert results_in(asker.model.requests[1])[0][0] == text


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ("Reason inside <thinking> tags, then answer.", None),
        ("Split on </think> and keep the rest.", None),
        ("Like so:\n```\n<think>\nhm\n</think>\n```", None),
        ("Let me see.\n</think>\n\nParis.", "Paris."),
        ("<THINK>hm</THINK> Use <think> tags.", "Use <think> tags."),
    ],
)
def test_only_reasoning_that_opens_a_reply_is_taken_off(reply, output):
    assert agent("a", reply).run_sync("Go.").output == (output or reply)


def test_part_of_a_broken_object_is_not_taken_for_the_answer_and_any_validator_error_is_retried():
    broken = '{"vote": "the "best" one", "earlier": {"vote": "no"}}'
    assert agent("a", broken, {"vote": "yes"}, output=Vote).run_sync("Go.").output.vote == "yes"

    unit = Annotated[str, AfterValidator(lambda short: {"C": "Celsius"}[short])]
    assert agent("a", '"K"', '"C"', output=unit).run_sync("Go.").output == "Celsius"


def test_a_decorated_method_is_still_a_method_and_a_tool():
    class Shop:
        price = 4

        @tool(retry_safe=True)
        def total(self, count: int) -> int:
            return self.price * count

    asker = agent("a", call("total", count=3), "Ok.", tools=[Shop().total])
    asker.run_sync("Go.")

    assert (Shop().total(2), results_in(asker.model.requests[1])) == (8, [("12", False)])


def test_tools_that_cannot_work_are_refused_when_the_agent_is_built():
    def loose(**anything): ...

    def opaque(lock: threading.Thread): ...

    def fine(): ...

    for tools, message in ([loose], "Name each"), ([opaque], "Context"), ([fine, fine], "2 tools"), (["x"], "function"):
        with pytest.raises(ConfigError, match=message):
            agent("a", tools=tools)


def test_images_travel_in_tasks_and_tool_results():
    def snap() -> list:
        return ["A photo.", PICTURE]

    asker = agent("a", call("snap"), "Nice.", tools=[snap])
    asker.run_sync(["Compare.", PICTURE])

    task, _, result = asker.model.requests[1].items
    assert (task.images, result.text, result.images) == ((PICTURE,), "A photo.", (PICTURE,))


@pytest.mark.parametrize(("capability", "task"), [("vision", ["See.", PICTURE]), ("function_calling", "Go.")])
def test_a_missing_capability_is_refused_before_any_call(capability, task):
    model = ScriptedModel([], capabilities={capability: False})

    with pytest.raises(ConfigError, match=capability):
        Agent("a", model, tools=[lambda: 1]).run_sync(task)
    assert not model.requests


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"vote": "yes"}\n```',
        '<think>{"vote": "no"}?</think>{"vote": "yes"}',
        '{"vote": "yes"} I hope that helps {really}.',
        'As [1] says, {not json} but {"vote": "yes"}',
    ],
)
def test_json_is_found_among_fences_thinking_and_prose(reply):
    result = agent("a", reply, output=Vote).run_sync("Go.")

    assert (result.output, result.usage.requests) == (Vote(vote="yes"), 1)


@pytest.mark.parametrize(
    ("output", "reply", "expected"),
    [
        (int, '{"value": 7}', 7),
        (int, "7", 7),
        (bool, "false", False),
        (list[str], '```\n["a"]\n```', ["a"]),
        (list[int], "By the sieve [1], they are [2, 3, 5].", [2, 3, 5]),
        (list[int], "Not [1, 1, 1, 1] but\n```json\n[2]\n```", [2]),
        (Literal["yes", "no"], "no", "no"),
        (Vote | NotFound, '{"value": {"why": "gone"}}', NotFound("gone")),
        (Vote | None, '{"value": null}', None),
        (dict[str, int], '{"value": 1}', {"value": 1}),
    ],
)
def test_any_type_can_be_the_output_wrapped_or_bare(output, reply, expected):
    typed = agent("a", reply, output=output)

    assert typed.run_sync("Go.").output == expected
    assert typed.model.requests[0].output["type"] == "object"


def test_typed_output_works_by_prompt_without_json_mode():
    model = ScriptedModel([{"vote": "no"}], capabilities={"json_output": False})

    assert Agent("a", model, output=Vote).run_sync("Go.").output.vote == "no"
    assert model.requests[0].output is None
    assert '"vote"' in model.requests[0].instructions


def test_a_retry_for_bad_output_turns_tools_off_so_that_the_schema_is_enforced():
    typed = agent("a", "Yes!", {"vote": "yes"}, output=Vote, tools=[lambda: 1])
    typed.run_sync("Go.")

    assert [request.use_tools for request in typed.model.requests] == [True, False]


def test_bad_output_is_retried_a_bounded_number_of_times_and_the_run_can_resume(tmp_path):
    stubborn = agent("a", {"vote": "maybe"}, "Hm.", "No idea.", {"vote": "yes"}, output=Vote)

    with pytest.raises(ModelError, match="After 2 retries") as caught:
        stubborn.run_sync("Go.", store=tmp_path / "runs.db", run_id="r")
    assert (caught.value.code, caught.value.result.usage.requests) == ("bad-output", 3)
    assert "vote: Input should be" in stubborn.model.requests[1].items[-1].text

    assert stubborn.run_sync("Go.", store=tmp_path / "runs.db", run_id="r").output.vote == "yes"


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("", "empty"),
        (Reply("No.", finish="refused"), "refused"),
        (Reply("Once", (), Tokens(1, 1), "length"), "cut-off"),
    ],
)
def test_a_reply_that_is_no_answer_is_a_typed_error_that_names_the_agent(reply, code):
    with pytest.raises(ModelError, match='"a" got no answer from scripted') as caught:
        agent("a", reply).run_sync("Go.")

    assert (caught.value.code, caught.value.result.stop.reason) == (code, "failed")


async def test_a_reply_that_ends_at_the_user_s_own_cap_is_kept_with_a_notice():
    result, events = await watch(Agent("a", ScriptedModel(["word " * 50], max_output_tokens=5)))

    assert (result.output, notices(events)) == ("word word word word", ["cut-off"])


def test_a_call_past_the_script_is_an_error():
    with pytest.raises(RunFailed, match="no reply for call 1"):
        Agent("a", ScriptedModel([])).run_sync("Go.")


def test_text_that_utf8_cannot_hold_does_not_break_a_run(tmp_path):
    result = agent("a", "half \ud83d emoji").run_sync("name \udcff\0", store=tmp_path / "runs.db")

    assert [message.text for message in result.messages] == ["name ?\0", "half ? emoji"]


def test_agents_that_share_delegates_are_checked_once_each():
    team = []
    for number in range(40):
        team.append(agent(f"a{number}", "Hi.", tools=list(team)))

    assert team[-1].run_sync("Go.").output == "Hi."


def test_an_instance_given_as_the_output_type_is_refused():
    @dataclass
    class Plain:
        title: str

    class Checked(BaseModel):
        title: str

    for kind in (Plain, Checked):
        with pytest.raises(ConfigError, match=f"Write output={kind.__name__}"):
            Agent("a", ScriptedModel([]), output=kind(title="x"))


@pytest.mark.parametrize(
    ("task", "complaint"),
    [(["Read it.", Path("a.pdf")], "Path. For a file"), (b"%PDF", "not bytes. For a file"), (["a", 7], "not int.$")],
)
def test_a_task_is_refused_by_the_part_that_does_not_fit(task, complaint):
    with pytest.raises(ConfigError, match=complaint):
        agent("a").run_sync(task)
