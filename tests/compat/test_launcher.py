"""`python -m folkmoot.compat`: an unchanged program gains a budget, a bill and crash recovery."""

import signal
import subprocess
import sys

import pytest

import folkmoot
from tests.support.programs import running, wait_until
from tests.support.server import Call, Failure

TEAM = """
    team = [proxy(), bot("researcher"), bot("analyst"), bot("writer")]
    chat = GroupChat(team, [], max_round=12, speaker_selection_method=(sys.argv[1:] or ["round_robin"])[0])
    team[0].initiate_chat(GroupChatManager(chat, llm_config=config), message="Study tides.")
"""
CHARGING = """
    def charge(amount: int) -> str:
        mark(f"charged {amount}")
        while Path("stall").exists():
            threading.Event().wait(0.05)
        return "paid"

    user, clerk = proxy(), bot("clerk")
    register_function(charge, caller=clerk, executor=user, description="Charge.")
    print(user.initiate_chat(clerk, message="Pay.").chat_history[2]["content"], file=open("said", "w"))
"""


def by_length(body):
    return f"Reply to {len(str(body['messages']))} characters."


def test_a_chat_killed_at_its_seventh_call_pays_only_for_that_one_again(classic_program, scripted_server):
    server, program = scripted_server(by_length, hang_on=7), classic_program(TEAM)
    program.kill_when(server.wait_for_hang)

    resumed = program.run()

    assert resumed.returncode == 0
    assert len(server.requests) == 10
    assert server.requests[6] == server.requests[7]
    assert resumed.stdout.count("(to chat_manager):") == 12
    assert (program.result.usage.requests, program.result.usage.estimated) == (10, True)
    assert [m.speaker for m in program.result.messages] == ["proxy", *["researcher", "analyst", "writer"] * 3]


def test_the_request_limit_counts_what_was_spent_before_a_kill(classic_program, scripted_server):
    server, program = scripted_server(by_length, hang_on=7), classic_program(TEAM)
    program.kill_when(server.wait_for_hang, "--max-requests", 8)

    stopped = program.run()

    assert (stopped.returncode, len(server.requests), program.result.stop.reason) == (3, 8, "budget")
    assert "--run-id job and a larger --max-requests" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert (program.run("--max-requests", 10).returncode, len(server.requests)) == (0, 10)


def test_a_finished_program_prints_the_same_again_with_no_call(classic_program, scripted_server):
    server, program = scripted_server(), classic_program(TEAM)

    first, second = program.run(arguments=["random"]), program.run(arguments=["random"])

    assert first.stdout == second.stdout
    assert len(server.requests) == program.result.usage.requests == first.stdout.count("\nReply ")
    assert "folkmoot" not in first.stdout


def test_the_bill_includes_the_selector(classic_program, scripted_server):
    server, program = scripted_server(lambda body: "writer"), classic_program(TEAM)

    done = program.run(arguments=["auto"])

    usage = program.result.usage
    assert (usage.requests, usage.tokens, usage.by_agent["chat_manager"].requests) == (22, server.tokens, 11)
    assert f"22 requests, {server.tokens:,} tokens, ${usage.usd:.6f}" in done.stderr
    assert usage.usd > 0


def test_a_program_shows_in_the_list_of_runs_with_no_flags(classic_program, scripted_server):
    scripted_server()
    folder = classic_program(TEAM).folder
    options = {"cwd": folder, "capture_output": True, "text": True, "check": True}

    launched = subprocess.run([sys.executable, "-m", "folkmoot.compat", "program.py"], **options)

    run_id = launched.stderr.split()[2]
    assert run_id in subprocess.run([sys.executable, "-m", "folkmoot", "runs"], **options).stdout
    assert "Study tides." in subprocess.run([sys.executable, "-m", "folkmoot", "show", run_id], **options).stdout


@pytest.mark.parametrize(("flag", "limit", "field"), [("--max-tokens", 900, "tokens"), ("--max-usd", 0.0002, "usd")])
def test_threads_and_tasks_share_one_ceiling(classic_program, scripted_server, flag, limit, field):
    server = scripted_server(lambda body: "Words. " * 30)
    program = classic_program("""
        async def fan_out():
            await asyncio.gather(*(bot("a").a_initiate_chat(bot("b"), message=f"Task {n}.") for n in range(3)))

        threading.Thread(target=lambda: bot("c").initiate_chat(bot("d"), message="Thread.")).start()
        asyncio.run(fan_out())
    """)

    assert program.run(flag, limit).returncode == 3
    assert 0 < getattr(program.result.usage, field) <= limit
    assert program.result.usage.tokens == server.tokens


def test_a_thread_that_outlasts_the_script_is_part_of_the_run(classic_program, scripted_server):
    scripted_server()
    program = classic_program("""
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(thread_name_prefix="idle")
        pool.submit(print).result()
        threading.Timer(0.2, lambda: bot("a").initiate_chat(bot("b"), message="Late.", max_turns=2)).start()
    """)

    assert (program.run().returncode, program.result.usage.requests) == (0, 3)


@pytest.mark.parametrize(
    "source",
    [
        'bot("a").initiate_chat(bot("b", llm_config={"config_list": [config, {"model": "gpt-4o"}]}), message="Hi.")',
        'ask = lambda: bot("inner").generate_reply([{"role": "user", "content": "Hi."}])\n'
        'proxy(function_map={"ask": ask}).initiate_chat(bot("b"), message="Hi.")',
        'try:\n    bot("a").initiate_chat(bot("b"), message="Hi.")\nexcept Exception:\n    pass',
    ],
    ids=["a config_list", "a tool", "the program"],
)
def test_the_end_of_the_budget_is_not_swallowed_by(classic_program, scripted_server, source):
    server = scripted_server([Call("ask") if "function_map" in source else "Hello."])
    program = classic_program(source)

    stopped = program.run("--max-requests", 1)

    assert (stopped.returncode, len(server.requests), program.result.stop.reason) == (3, 1, "budget")
    assert "Error:" not in stopped.stdout


def test_a_resume_does_not_go_back_to_a_model_that_was_passed_over(classic_program, scripted_server):
    server = scripted_server([Failure(401), "From the second.", "Last."], hang_on=3)
    program = classic_program("""
        b = bot("b", llm_config={"config_list": [config, {"model": "gpt-4o"}]})
        print(proxy().initiate_chat(b, message="Hi.", max_turns=2).cost)
    """)
    program.kill_when(server.wait_for_hang)

    assert "'gpt-4o':" in program.run().stdout
    assert [request["model"] for request in server.requests] == ["gpt-4o-mini", "gpt-4o", "gpt-4o-mini", "gpt-4o-mini"]


def test_a_provider_error_that_the_program_caught_is_raised_again_on_resume(classic_program, scripted_server):
    server = scripted_server([Failure(400), "Fine."], hang_on=2)
    program = classic_program("""
        import openai

        try:
            bot("a").generate_reply([{"role": "user", "content": "One."}])
        except openai.BadRequestError:
            mark("caught")
        bot("a").generate_reply([{"role": "user", "content": "Two."}])
    """)
    program.kill_when(server.wait_for_hang)

    assert (program.run().returncode, program.marks, len(server.requests)) == (0, ["caught", "caught"], 3)


def test_an_uncaught_provider_error_fails_the_run_and_is_tried_again(classic_program, scripted_server):
    scripted_server(["One.", Failure(401, "Bad key scripted-key"), "TERMINATE"])
    program = classic_program('bot("a").initiate_chat(bot("b"), message="Hi.")')

    failed = program.run()

    assert (failed.returncode, program.result.stop.reason) == (1, "failed")
    assert "openai.AuthenticationError" in failed.stderr
    assert "scripted-key" not in failed.stderr + program.store.read_text("latin-1")
    assert (program.run().returncode, program.result.usage.requests) == (0, 3)


def test_tools_code_and_human_input_are_not_repeated_on_resume(classic_program, scripted_server):
    server = scripted_server([Call("send"), "```sh\necho code >> marks\n```", "Anything else?", "TERMINATE"], hang_on=4)
    program = classic_program("""
        tools, code = {"send": lambda: mark("tool")}, {"use_docker": False, "work_dir": "."}
        user = proxy(human_input_mode="ALWAYS", function_map=tools, code_execution_config=code)
        print(user.initiate_chat(bot("helper"), message="Go.").human_input)
    """)
    program.kill_when(server.wait_for_hang, typed="\n\nNo, thanks.\n")

    resumed = program.run(typed="\n")

    assert resumed.stdout.endswith("['', '', 'No, thanks.', '']\n")
    assert (program.marks, len(server.requests)) == (["tool", "code"], 5)


def test_the_stored_transcript_says_who_asked_for_a_tool(classic_program, scripted_server):
    scripted_server([Call("charge", {"amount": 5}), "TERMINATE"])
    (program := classic_program(CHARGING)).run()

    said = [(message.speaker, message.text) for message in program.result.messages]
    assert said[1:3] == [("clerk", 'Asks for charge({"amount": 5})'), ("proxy", "paid")]


def test_a_key_that_code_prints_is_kept_out_of_the_journal(classic_program, scripted_server):
    scripted_server(["```sh\necho $OPENAI_API_KEY\n```", "TERMINATE"])
    program = classic_program(
        'proxy(code_execution_config={"use_docker": False}).initiate_chat(bot("b"), message="Go.")'
    )

    assert "Code output: \n[key]" in program.run().stdout
    assert "scripted-key" not in program.store.read_text("latin-1")


def test_a_custom_executor_and_an_overridden_input_are_journaled_too(classic_program, scripted_server):
    scripted_server(["```sql\nselect 1\n```", "TERMINATE"])
    program = classic_program("""
        from autogen.coding import CodeExecutor, CodeResult, MarkdownCodeExtractor

        class Sql(CodeExecutor):
            code_extractor = MarkdownCodeExtractor()

            def execute_code_blocks(self, blocks):
                mark(blocks[0].code)
                return CodeResult(exit_code=0, output="1")

        class Page(UserProxyAgent):
            def get_human_input(self, prompt):
                mark("asked")
                return ""

        page = Page("page", code_execution_config={"executor": Sql()})
        asyncio.run(page.a_initiate_chat(bot("helper"), message="Go."))
    """)

    assert [program.run().returncode for _ in range(2)] == [0, 0]
    assert program.marks == ["asked", "select 1", "asked"]


@pytest.mark.parametrize(
    ("answer", "charges", "result"), [("retry", 2, "paid"), ("It went through.", 1, "It went through.")]
)
def test_a_tool_that_was_cut_off_waits_for_a_person(classic_program, scripted_server, answer, charges, result):
    scripted_server([Call("charge", {"amount": 5}), "TERMINATE"])
    program = classic_program(CHARGING)
    (stall := program.folder / "stall").touch()
    program.kill_when(lambda: wait_until(lambda: program.marks, "the charge"))
    stall.unlink()

    paused = program.run()

    assert (paused.returncode, program.marks, program.result.stop.reason) == (3, ["charged 5"], "waiting")
    assert 'charge({"amount": 5}) was cut off' in paused.stderr
    assert program.run("--answer", answer).returncode == 0
    assert (len(program.marks), (program.folder / "said").read_text().strip()) == (charges, result)


def test_the_end_of_input_pauses_a_chat_that_needs_a_person(classic_program, scripted_server):
    server = scripted_server()
    program = classic_program('proxy(human_input_mode="ALWAYS").initiate_chat(bot("b"), message="Hi.")')

    assert (program.run().returncode, program.result.stop.reason) == (3, "waiting")
    assert (program.run(typed="exit\n").returncode, len(server.requests)) == (0, 1)


def test_ctrl_c_stops_the_program_and_leaves_it_resumable(classic_program, scripted_server):
    server, program = scripted_server(by_length, hang_on=2), classic_program(TEAM)
    with running(program.command(), cwd=program.folder, stdout=subprocess.DEVNULL) as process:
        server.wait_for_hang()
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130

    assert program.result.stop.reason == "cancelled"
    assert (program.run().returncode, len(server.requests)) == (0, 10)


def test_cancelling_the_run_stops_the_program(classic_program, scripted_server):
    server, program = scripted_server(hang_on=2), classic_program(TEAM)
    with running(program.command(), cwd=program.folder, stdout=subprocess.DEVNULL) as process:
        server.wait_for_hang()
        assert folkmoot.cancel("job", store=program.store)
        assert process.wait(120) == 1

    assert (program.result.stop.reason, len(server.requests)) == ("cancelled", 2)


def test_the_program_runs_as_python_would_run_it(classic_program):
    program = classic_program("""
        import pickle, sibling

        class Own: ...

        pickle.dumps(Own())
        print(__name__, sys.argv, sibling.VALUE, threading.current_thread() is threading.main_thread())
        sys.exit(7)
    """)
    (program.folder / "sibling.py").write_text("VALUE = 1")

    done = program.run(arguments=["--store", "its own"])

    assert done.stdout == "__main__ ['program.py', '--store', 'its own'] 1 True\n"
    assert "--store comes after program.py, so it goes to the program" in done.stderr
    assert (done.returncode, program.result.stop.reason) == (7, "failed")


def test_a_native_agent_in_the_program_joins_its_run(classic_program, scripted_server):
    scripted_server()
    program = classic_program("""
        import folkmoot

        folkmoot.Agent("native", "openai:gpt-4o-mini").run_sync("Hi.")
        bot("classic").generate_reply([{"role": "user", "content": "Hi."}])
    """)

    assert (program.run().returncode, sorted(program.result.usage.by_agent)) == (0, ["classic", "native"])


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--max-usd", "-1"], "must be a number, zero or more"),
        (["--max-tokens", "many"], "invalid int"),
        (["--max-usd", "1"], "needs a price"),
        (["--store", "redis://nowhere"], "file path or a postgresql"),
        (["--run-id", ""], "run id is"),
        (["missing.py"], "read the program missing.py"),
    ],
)
def test_bad_input_is_refused_before_any_call(classic_program, scripted_server, flags, complaint):
    server = scripted_server()
    program = classic_program('proxy().initiate_chat(bot("b", llm_config={"model": "home-made"}), message="Hi.")')

    refused = program.run(*flags)

    assert (refused.returncode, server.requests) == (2, [])
    assert complaint in refused.stderr
    assert "Traceback" not in refused.stderr


def test_a_run_id_is_refused_for_other_arguments(classic_program):
    program = classic_program("mark(sys.argv[1])")

    assert [program.run(arguments=[word]).returncode for word in ("one", "two")] == [0, 2]
    assert program.marks == ["one"]
