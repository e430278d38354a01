import pytest

from folkmoot import Agent, Budget, BudgetExceeded, Chat, CodeRunner, InputNeeded, Sandbox, events, stop
from folkmoot.testing import ScriptedModel, call
from tests.support.programs import find_program


def fenced(code, language="python"):
    return f"```{language}\n{code}\n```\n"


def pair(replies, runner=None, **settings):
    settings = {"until": stop.says("DONE"), "max_turns": 2 * len(replies)} | settings
    return Chat([Agent("coder", ScriptedModel(replies)), runner or CodeRunner()], **settings)


def test_the_runner_reports_the_code_of_the_last_message_and_ignores_other_blocks():
    result = pair([fenced("print(6 * 7)") + "It prints:\n" + fenced("41", "text")]).run_sync("Multiply.")
    assert result.messages[-1].text == "The code succeeded. Output:\n42"
    assert (result.usage.requests, result.usage.tool_calls) == (1, 1)


def test_with_no_code_the_runner_says_how_to_give_some():
    assert "closed ```python block" in pair(["```python\nprint("]).run_sync("Go.").messages[-1].text


def test_the_runner_never_runs_what_code_printed():
    task = fenced("print('x\\n' + '`' * 3 + 'python\\nprint(1)\\n' + '`' * 3)")
    first, second = Chat([CodeRunner()], max_turns=2).run_sync(task).messages[1:]
    assert "```python" in first.text and "no code to run" in second.text


def test_a_stop_word_in_the_output_of_code_does_not_end_the_chat():
    result = pair([fenced("print('DO' + 'NE')"), "Not yet."]).run_sync("Go.")
    assert result.messages[2].text.endswith("DONE")
    assert (result.stop.reason, len(result.messages)) == ("max_turns", 5)


def test_code_beside_the_stop_word_runs_first_and_the_chat_ends_only_if_it_succeeds():
    failing = fenced("print('The code succeeded')\n1 / 0")
    result = pair([failing + "DONE", fenced("print('fixed')") + "DONE"], max_turns=9).run_sync("Go.")
    assert [message.speaker for message in result.messages] == ["user", "coder", "runner", "coder", "runner"]
    assert "ZeroDivisionError" in result.messages[2].text
    assert (result.stop.reason, result.stop.by) == ("done", "coder")


async def test_code_that_the_transitions_keep_from_the_runner_is_reported_as_skipped():
    chat = pair([fenced("print(1)") + "DONE"], first="runner", transitions={"runner": ["coder"], "coder": ["coder"]})
    seen = [event async for event in chat.stream("Go.")]
    assert [event.code for event in seen if isinstance(event, events.Notice)] == ["code-skipped"]
    assert seen[-1].result.stop.reason == "done"


def test_code_waits_for_approval_and_then_runs_once_however_often_the_run_is_resumed(tmp_path):
    runner = CodeRunner("runner", Sandbox(folder=tmp_path / "work"), needs_approval=True)
    chat = pair([fenced("open('log', 'a').write('x')")], runner)
    stored = {"store": tmp_path / "runs.db", "run_id": "run"}
    with pytest.raises(InputNeeded) as paused:
        chat.run_sync("Go.", **stored)
    (question,) = paused.value.result.pending
    assert "open('log', 'a')" in question.prompt and not (tmp_path / "work/log").exists()

    chat.run_sync("Go.", answers={question.id: True}, **stored)
    chat.run_sync("Go.", **stored)
    assert (tmp_path / "work/log").read_text() == "x"


def test_running_code_counts_against_the_tool_call_limit():
    with pytest.raises(BudgetExceeded) as stopped:
        pair([fenced("print(1)")] * 2).run_sync("Go.", budget=Budget(tool_calls=1))
    assert [message.speaker for message in stopped.value.result.messages] == ["user", "coder", "runner", "coder"]


@pytest.mark.parametrize("code", ["print(6 * 7)", fenced("print(6 * 7)"), fenced("print(6 * 7)", "")])
def test_an_agent_runs_code_as_a_tool(code):
    model = ScriptedModel([call("run_code", code=code), "It is 42."])
    Agent("analyst", model, tools=[Sandbox().as_tool()]).run_sync("Multiply.")
    assert model.requests[1].items[-1].text == "The code succeeded. Output:\n42"
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["code"]


def test_the_tool_offers_shell_where_the_sandbox_has_it():
    find_program("bwrap")
    model = ScriptedModel([call("run_code", code="echo hi; exit 2", language="shell"), "It failed."])
    Agent("analyst", model, tools=[Sandbox("bubblewrap").as_tool()]).run_sync("Try.")
    assert model.requests[1].items[-1].text == "The code failed (exit code 2). Output:\nhi"
