"""What the comparison with the real packages can't show: our own errors, our requests, and life beside native code."""

import asyncio
import inspect
import json
import random
import subprocess
import sys
import threading
from unittest.mock import Mock

import openai
import pytest
from pydantic import BaseModel

import folkmoot
from folkmoot.compat import autogen
from folkmoot.compat.autogen import ConversableAgent, GroupChat, GroupChatManager, LLMConfig, OpenAIWrapper
from folkmoot.compat.autogen.agentchat.contrib.capabilities.transforms import MessageTokenLimiter
from folkmoot.compat.autogen.oai._request import View
from folkmoot.models import Model
from tests.support.server import Call, Failure

CONFIG = {"model": "gpt-4o-mini"}
HELLO = [{"role": "user", "content": "Hello."}]


def bot(name, **settings):
    return ConversableAgent(name, **{"llm_config": CONFIG, "human_input_mode": "NEVER", **settings})


def python(source):
    return subprocess.run([sys.executable, "-W", "error", "-c", source], capture_output=True, text=True, timeout=120)


def test_install_makes_both_names_the_same_module_and_exits_quietly(scripted_server):
    scripted_server()
    done = python(
        "import folkmoot.compat; folkmoot.compat.install(); folkmoot.compat.install()\n"
        "import autogen.agentchat.groupchat, folkmoot.compat.autogen as ours\n"
        "assert autogen is ours and autogen.agentchat.groupchat.GroupChat is ours.GroupChat\n"
        "assert not hasattr(autogen, 'runtime_logging')\n"
        f"print(autogen.AssistantAgent('a', llm_config={CONFIG}).generate_reply({HELLO}))"
    )

    assert (done.stdout, done.stderr) == ("Reply 1.\n", "")


def test_without_install_there_is_no_top_level_autogen():
    assert "No module named 'autogen'" in python("import folkmoot.compat.autogen; import autogen").stderr


@pytest.mark.parametrize(
    ("statement", "name", "alternative"),
    [
        ("from autogen import initiate_swarm_chat", "autogen.initiate_swarm_chat", "folkmoot.Chat"),
        ("from autogen.code_utils import execute_code", "code_utils.execute_code", "LocalCommandLineCodeExecutor"),
        ("import autogen; autogen.runtime_logging.start()", "autogen.runtime_logging", "folkmoot show"),
        (
            "import autogen.agentchat.contrib.retrieve_user_proxy_agent",
            "retrieve_user_proxy_agent",
            "register_function",
        ),
        ("from autogen_agentchat.agents import AssistantAgent", "autogen_agentchat", "folkmoot.Agent"),
    ],
)
def test_an_unsupported_import_names_itself_and_the_alternative(statement, name, alternative):
    last_line = python(f"import folkmoot.compat; folkmoot.compat.install()\n{statement}").stderr.splitlines()[-1]

    assert name in last_line
    assert alternative in last_line
    assert "`folkmoot exec`" in last_line


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: bot("a", context_variables={"x": 1}), TypeError, "context_variables.*Use an object"),
        (lambda: bot("a").run(message="Hi."), AttributeError, "run. Use initiate_chat"),
        (lambda: bot("a").register_model_client(object), AttributeError, "register_model_client.*api_type"),
        (lambda: bot("a", llm_config={**CONFIG, "temprature": 0}), ValueError, 'Did you mean "temperature"'),
        (lambda: bot("a", llm_config={**CONFIG, "api_base": "x"}), ValueError, 'Use "base_url"'),
        (lambda: bot("a", llm_config={**CONFIG, "n": 2}), ValueError, '"n" in llm_config'),
        (lambda: bot("a", llm_config={**CONFIG, "api_type": "bedrock"}), ValueError, 'api_type "bedrock".*base_url'),
        (lambda: bot("a", code_execution_config={"workdir": "x"}), ValueError, '"workdir".*"work_dir"'),
        (lambda: bot("a", human_input_mode="SOMETIMES"), ValueError, "SOMETIMES"),
        (lambda: GroupChat([], eligibility_policies=[1]), TypeError, "eligibility_policies.*transitions"),
        (lambda: autogen.Cache.redis(), NotImplementedError, "Cache.disk"),
        (lambda: bot("a").register_nested_chats([{"carryover_config": {}}], None), ValueError, "carryover_config"),
    ],
)
def test_an_unsupported_argument_names_itself_and_the_alternative(scripted_server, make, error, words):
    scripted_server()
    with pytest.raises(error, match=words):
        make()


def test_a_keyword_that_initiate_chat_has_no_use_for_is_pointed_out():
    a, b = (bot(name, llm_config=False) for name in "ab")
    with pytest.warns(UserWarning, match="no use for max_round") as caught:
        a.initiate_chat(b, message="Hi.", max_turns=1, max_round=3)
    assert caught[0].filename == __file__


def test_a_missing_key_is_found_when_the_agent_is_made():
    with pytest.raises(openai.OpenAIError, match="OPENAI_API_KEY"):
        bot("a")


def test_a_twin_has_its_own_name_and_the_public_signature():
    assert ConversableAgent.a_send.__name__ == "a_send"
    assert inspect.iscoroutinefunction(ConversableAgent.a_send)
    assert list(inspect.signature(bot("a", llm_config=False).send).parameters)[:2] == ["message", "recipient"]


def test_a_sync_chat_runs_tools_on_its_own_thread_with_no_loop(scripted_server):
    scripted_server([Call("where"), "TERMINATE"])
    user = bot(
        "user", llm_config=False, function_map={"where": lambda: asyncio.run(asyncio.sleep(0, threading.get_ident()))}
    )

    assert user.initiate_chat(bot("b"), message="Go.").chat_history[2]["content"] == str(threading.get_ident())


async def test_a_sync_chat_works_inside_a_running_loop_as_in_a_notebook(scripted_server):
    scripted_server()
    assert bot("a").initiate_chat(bot("b"), message="Hi.", max_turns=2).summary == "Reply 3."


def test_two_agents_can_talk_for_longer_than_the_stack_is_deep():
    a, b = (bot(name, llm_config=False, max_consecutive_auto_reply=2000) for name in "ab")
    assert len(a.initiate_chat(b, message="Hi.", silent=True).chat_history) == 4001


def test_a_chat_inside_a_step_is_held_to_its_budget_and_resumes(scripted_server, tmp_path):
    server = scripted_server()

    @folkmoot.step
    def talk() -> str:
        return bot("a").initiate_chat(bot("b"), message="Hi.", max_turns=3).summary

    run = {"store": tmp_path / "runs.db", "run_id": "talk"}
    with pytest.raises(folkmoot.BudgetExceeded):
        talk.run_sync(budget=folkmoot.Budget(requests=2), **run)

    assert talk.run_sync(budget=folkmoot.Budget(requests=5), **run).output == "Reply 5."
    assert len(server.requests) == 5


def test_a_tool_counts_against_a_budget_of_tool_calls(scripted_server):
    scripted_server(lambda body: Call("tick"))
    ticks = []

    @folkmoot.step
    def talk() -> None:
        bot("a", llm_config=False, function_map={"tick": lambda: ticks.append(1)}).initiate_chat(
            bot("b"), message="Go."
        )

    with pytest.raises(folkmoot.BudgetExceeded):
        talk.run_sync(budget=folkmoot.Budget(tool_calls=2))
    assert len(ticks) == 2


async def test_a_sync_chat_in_an_async_step_is_refused_rather_than_hanging(scripted_server):
    scripted_server()

    @folkmoot.step
    async def talk() -> None:
        bot("a").generate_reply(HELLO)

    with pytest.raises(folkmoot.ConfigError, match="a_ twin"):
        await talk.run()


def test_a_group_member_sees_names_and_a_lone_peer_does_not(scripted_server):
    server = scripted_server()
    a, b, c = (bot(name, system_message="Be brief.") for name in "abc")
    a.initiate_chat(b, message="Hi.", max_turns=1)
    a.initiate_chat(
        GroupChatManager(GroupChat([a, b, c], [], 3, speaker_selection_method="round_robin")), message="Go."
    )

    assert server.requests[0]["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi."},
    ]
    assert server.requests[2]["messages"][1:] == [{"role": "user", "content": "a: Go.\n\nb: Reply 2."}]


def test_a_message_edited_in_place_reaches_the_model_as_edited(scripted_server):
    server, agent, messages = (
        scripted_server(),
        bot("a"),
        [{"role": "user", "content": [{"type": "text", "text": "Old."}]}],
    )
    agent.generate_reply(messages)
    messages[0]["content"][0]["text"] = "New."
    agent.generate_reply(messages)

    assert server.requests[1]["messages"][-1]["content"] == "New."


def random_message(rng):
    call_id = f"call_{rng.randrange(3)}"
    result = {"role": "tool", "tool_call_id": call_id, "content": "result"}
    call = {"name": "f", "arguments": rng.choice(["{}", "{,", "[]"])}
    text = {"content": rng.choice(["", " ", "words", None]), "name": rng.choice(["peer", "other"])}
    return rng.choice(
        [
            {"role": rng.choice(["user", "assistant", "system"]), **text},
            {"role": "assistant", "tool_calls": [{"id": call_id, "function": call}], **text},
            {"role": "assistant", "function_call": call, **text},
            {"role": rng.choice(["tool", "user"]), "tool_responses": [result], **text},
            {"role": "function", **text},
        ]
    )


@pytest.mark.parametrize("with_calls", [True, False])
def test_any_history_makes_a_well_formed_request_whether_read_at_once_or_by_turns(with_calls):
    rng, model = random.Random(0), Model("openai:m", base_url="http://127.0.0.1:1")
    for _ in range(100):
        messages, kept = [], View("peer", with_calls, {})
        for _ in range(10):
            messages.append(random_message(rng))
            kept, fresh = (
                kept if kept.leads_to(messages) else View("peer", with_calls, {}),
                View("peer", with_calls, {}),
            )
            for view in (kept, fresh):
                view.catch_up(messages)
            request = fresh.prompt.request(model, None)

            assert kept.prompt.request(model, None) == request
            assert request.items[0].role == "user" and request.items[-1].role != "assistant"
            for item, after in zip(request.items, [*request.items[1:], None], strict=True):
                assert item.text.strip() or item.tool_calls
                assert (after and after.call) == (item.tool_calls[0] if item.tool_calls else None)
                assert all(call.arguments == "{}" for call in item.tool_calls)


def test_settings_pictures_and_a_response_format_reach_the_server(scripted_server):
    class Verdict(BaseModel):
        guilty: bool

    server = scripted_server()
    config = LLMConfig({**CONFIG, "default_headers": {"X-Team": "red"}}, max_tokens=50, response_format=Verdict)
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "high"}}

    reply = bot("a", llm_config=config).generate_reply([{"role": "user", "content": [picture]}])

    assert Verdict.model_validate_json(reply)
    assert (server.requests[0]["max_tokens"], server.headers[0]["X-Team"]) == (50, "red")
    assert server.requests[0]["messages"][-1]["content"] == [picture]


def test_a_streamed_reply_is_printed_as_it_comes(scripted_server, capsys):
    server = scripted_server(["One, two, three."])

    assert bot("a", llm_config={**CONFIG, "stream": True}).generate_reply(HELLO) == "One, two, three."
    assert (capsys.readouterr().out, server.requests[0]["stream"]) == ("One, two, three.\n", True)


def test_a_longer_context_model_is_tried_after_an_overflow(scripted_server):
    scripted_server([Failure(400, code="context_length_exceeded"), "It fits."])
    assert bot("a", llm_config={"config_list": [CONFIG, {"model": "gpt-4o"}]}).generate_reply(HELLO) == "It fits."


def test_the_wrapper_can_be_used_by_itself(scripted_server):
    server, client = scripted_server(["Hi."]), OpenAIWrapper(config_list=[CONFIG])

    response = client.create(messages=HELLO, temperature=0.5)

    assert (client.extract_text_or_completion_object(response), server.requests[0]["temperature"]) == (["Hi."], 0.5)
    assert response.cost == client.actual_usage_summary["total_cost"] > 0


def test_nothing_is_cached_unless_a_seed_is_given(scripted_server, tmp_path, monkeypatch):
    scripted_server()
    monkeypatch.chdir(tmp_path)

    assert [bot("a").generate_reply(HELLO) for _ in range(2)] == ["Reply 1.", "Reply 2."]
    assert not list(tmp_path.iterdir())


def test_printing_a_configuration_hides_its_key():
    assert "sk-secret" not in repr(LLMConfig({**CONFIG, "api_key": "sk-secret"}))


def test_the_token_limiter_cuts_each_message_and_then_drops_the_oldest():
    messages = [{"role": "user", "content": letter * 40} for letter in "abc"]

    kept = MessageTokenLimiter(max_tokens_per_message=5, max_tokens=8).apply_transform(messages)

    assert [message["content"] for message in kept] == ["b" * 12, "c" * 20]


def test_a_real_model_holds_a_group_chat(llama_server):
    config = {"model": "small", "base_url": llama_server, "api_key": "none", "max_tokens": 12, "temperature": 0}
    team = [bot(name, llm_config=config) for name in ("poet", "critic", "editor")]
    chat = GroupChat(team, [], max_round=3, max_retries_for_selecting_speaker=0)

    team[0].initiate_chat(GroupChatManager(chat, llm_config=config), message="Write a line about the sea.")

    assert len(chat.messages) == 3
    assert all(message["content"].strip() for message in chat.messages)


LOW_DETAIL = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}
STRICT = {"type": "function", "function": {"name": "f", "strict": True}}


def summarise(method, **options):
    bot("a").initiate_chat(bot("b"), message="Hi.", max_turns=1, summary_method=method, summary_args=options)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda: GroupChat([], role_for_select_speaker_messages="system"), "role_for_select_speaker_messages"),
        (lambda: summarise("reflection_with_llm", summary_role="system"), "summary_role"),
        (lambda: summarise("last_msg", summary_prompt="Be brief."), "no use for summary_prompt"),
        (lambda: bot("a", llm_config={**CONFIG, "api_version": "2024-02-01"}), "api_version"),
        (lambda: bot("a", llm_config={**CONFIG, "tools": [STRICT]}), "strict"),
        (lambda: bot("a", llm_config={"config_list": [CONFIG, {**CONFIG, "stream": True}]}), 'differ in "stream"'),
        (lambda: bot("a").generate_reply([{"role": "user", "content": [LOW_DETAIL]}]), "detail"),
        (lambda: bot("a").generate_reply(HELLO, mood="calm"), "no use for mood"),
        (lambda: MessageTokenLimiter(model="gpt-4o"), "gpt-4o"),
        (lambda: type("Own", (GroupChat,), {"_auto_select_speaker": None}), "Own._auto_select_speaker"),
        (lambda: type("Own", (ConversableAgent,), {"_summarize_chat": None}), "Own._summarize_chat"),
    ],
)
def test_what_has_no_effect_is_pointed_out_once_at_the_line_that_asked_for_it(scripted_server, use, words):
    scripted_server()
    with pytest.warns(UserWarning, match=words) as caught:
        use()
    assert [warning.filename for warning in caught if warning.category is UserWarning] == [__file__]


@pytest.mark.filterwarnings("error::UserWarning")
def test_defaults_and_roles_that_are_obeyed_give_no_warning(scripted_server):
    server = scripted_server()
    GroupChat([])
    GroupChat([], role_for_select_speaker_messages="user")
    summarise("reflection_with_llm", summary_prompt="In short:", summary_role="assistant")

    assert any(m["role"] == "assistant" and "In short:" in m["content"] for m in server.requests[1]["messages"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_list_reads_the_same_however_an_editor_saved_it(tmp_path, monkeypatch, encoding):
    text, path = '[\r\n  {"model": "modèle"}\r\n]\r\n', tmp_path / "OAI_CONFIG_LIST"
    path.write_bytes(text.encode(encoding))
    monkeypatch.setenv("AS_TEXT", f"\ufeff{text}")
    monkeypatch.setenv("AS_PATH", f"{path}\r")

    for source in (path, str(path), "AS_TEXT", "AS_PATH"):
        assert autogen.config_list_from_json(source) == [{"model": "modèle"}]


def test_a_comment_in_a_config_list_is_named_without_showing_the_key(tmp_path):
    (path := tmp_path / "OAI_CONFIG_LIST").write_text('[\n// mine\n{"api_key": "sk-secret"}]')
    with pytest.raises(json.JSONDecodeError, match=r"OAI_CONFIG_LIST .* no comments.* line 2") as caught:
        autogen.config_list_from_json(path)
    assert "sk-secret" not in str(caught.value)


def test_a_wrapped_create_still_counts_against_the_budget(scripted_server):
    server = scripted_server()

    @folkmoot.step
    def talk() -> None:
        agent = bot("a")
        agent.client.create = Mock(wraps=agent.client.create)
        for _ in range(3):
            agent.generate_reply(HELLO)

    with pytest.raises(folkmoot.BudgetExceeded):
        talk.run_sync(budget=folkmoot.Budget(requests=2))
    assert len(server.requests) == 2
