"""`folkmoot exec` on programs that use the SDKs directly: what is bounded, replayed, refused and left alone."""

import json
import signal
import sqlite3
import subprocess
import textwrap
from contextlib import closing
from itertools import count

import pytest

import folkmoot
from tests.frameworks.provider import KEY
from tests.support.server import Call, Failure

PRELUDE = """
import asyncio, os, sys, time
from concurrent.futures import ThreadPoolExecutor
from openai import AsyncOpenAI, OpenAI

client = OpenAI()

def request(text, **settings):
    messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
    return {"model": "gpt-6-luna", "messages": messages, **settings}

def ask(text, **settings):
    return client.chat.completions.create(**request(text, **settings)).choices[0].message.content

def stream(text, **settings):
    return client.chat.completions.create(**request(text, stream=True, **settings))
"""
SDKS = ["openai", "responses", "anthropic", "google", "ollama", "azure"]


@pytest.fixture
def plain(program):
    """A program with `ask` and `stream`."""
    return lambda source: program(PRELUDE + textwrap.dedent(source))


@pytest.fixture
def numbered(provider):
    """No two replies are alike."""
    numbers = count(1)
    provider.script = lambda asked: f"Reply {next(numbers)}."


@pytest.mark.parametrize("sdk", SDKS)
def test_each_sdk_is_capped_billed_and_replayed_and_sees_none_of_our_edits(program, provider, sdk):
    made = program("on_each_sdk.py")
    alone = made.alone(sdk)
    assert alone.status == 0, alone.stderr
    provider.asked, provider.tokens = [], 0

    first = made.exec("--max-usd", 1, arguments=[sdk])
    again = made.exec(arguments=[sdk])

    assert (first.status, first.stdout) == (again.status, again.stdout) == (0, alone.stdout), first.stderr
    assert [bool(asked.cap) for asked in provider.asked] == [True] * 4
    usage = made.result.usage
    assert (usage.requests, usage.tokens, usage.estimated) == (4, provider.tokens, False)
    assert usage.usd > 0 or sdk == "ollama"
    assert KEY.encode() not in made.stored


# Each program's calls are sync, sync and streamed, async, and async and streamed.
@pytest.mark.parametrize(
    ("sdk", "cut"), [*zip(SDKS, [1, 3, 1, 3, 3, 1], strict=True), *zip(SDKS, [4, 2] * 3, strict=True)]
)
def test_a_reply_that_the_budget_cuts_short_is_never_handed_over(program, provider, sdk, cut):
    provider.script = lambda asked: "Word" * (1000 if len(provider.asked) == cut else 1)
    made = program("on_each_sdk.py")

    stopped = made.exec("--max-tokens", 500, arguments=[sdk])

    assert (stopped.status, len(stopped.stdout.splitlines())) == (3, cut - 1), stopped.stderr
    assert len(provider.asked) == cut
    assert provider.tokens == made.result.usage.tokens <= 500


def test_with_no_token_or_dollar_limit_a_request_goes_as_it_was_written(plain, provider):
    assert plain('ask("Hi.")').exec("--max-requests", 1).status == 0
    assert provider.asked[0].body == {"model": "gpt-6-luna", "messages": [{"role": "user", "content": "Hi."}]}


def test_a_reply_that_the_programs_own_cap_cuts_is_its_own_business(plain):
    done = plain('print(ask("Hi.", max_tokens=3))').exec("--max-usd", 1)
    assert (done.status, done.stdout) == (0, "This is the \n")


def test_a_reply_longer_than_our_usual_cap_gets_twice_that_on_a_resume(plain, provider):
    provider.script = lambda asked: "Word" * 5000
    made = plain('print(len(ask("Hi.", model="llama3")))')

    stopped, done = made.exec("--max-tokens", 10**6), made.exec()

    assert (stopped.status, done.status, done.stdout) == (3, 0, "20000\n")
    assert "Resume to try twice that" in stopped.stderr
    assert [asked.cap for asked in provider.asked] == [4096, 8192]


def test_several_choices_share_what_the_budget_has_left(plain, provider):
    provider.script = lambda asked: "Word" * 1000
    assert plain('ask("Hi.", n=4)').exec("--max-tokens", 1000).status == 3
    assert 500 < provider.tokens <= 1000


def test_threads_share_one_budget(plain, provider):
    made = plain("list(ThreadPoolExecutor(16).map(ask, map(str, range(100))))")

    assert made.exec("--max-tokens", 1500).status == 3
    assert 1000 < provider.tokens == made.result.usage.tokens <= 1500


def test_a_program_that_swallows_the_stop_sends_nothing_more_and_exits_with_3(plain, provider):
    made = plain("""
        for text in ("Short.", "Long. " * 500, "Short again."):
            try:
                ask(text)
            except BaseException as error:
                print(error)
    """)

    done = made.exec("--max-tokens", 1000)

    assert (done.status, len(provider.asked)) == (3, 1)
    assert done.stdout.count("The budget of 1,000 tokens has run out") == 2
    assert "a larger --max-tokens" in done.stderr


def test_a_program_that_retries_for_ever_is_ended(plain, provider):
    made = plain("""
        import folkmoot.compat.command
        folkmoot.compat.command.GRACE_SECONDS = 0.2
        while True:
            try:
                ask("Again.")
            except:
                time.sleep(0.01)
    """)

    assert (made.exec("--max-requests", 2).status, len(provider.asked)) == (3, 2)
    assert made.result.stop.reason == "budget"


def test_a_program_that_gives_up_on_its_own_calls_is_not_taken_for_one_that_has_stopped(plain, provider):
    provider.stalls = True
    made = plain("""
        import contextlib, folkmoot.compat.command
        folkmoot.compat.command.GRACE_SECONDS = 0
        for text in "abc":
            with contextlib.suppress(TimeoutError), stream(text) as chunks:
                next(chunks)
                raise TimeoutError
        print(bool(ask("Still here?")))
    """)

    assert made.exec()[:2] == (0, "True\n")


def test_a_time_limit_ends_a_call_that_hangs(plain, provider):
    provider.hang_on = 1
    done = plain('ask("Hi.")').exec("--max-seconds", 1)
    assert (done.status, "a larger --max-seconds" in done.stderr) == (3, True)


def test_runs_share_a_keyed_budget_and_are_billed_by_label(plain, provider):
    made, flags = plain('ask("One."), ask("Two.")'), ["--max-requests", 3, "--budget-key", "ann", "--label", "who=ann"]

    statuses = [made.exec(*flags, "--per", "month", "--run-id", name).status for name in "ab"]

    assert (statuses, len(provider.asked)) == ([0, 3], 3)
    assert folkmoot.spend(store=made.store, by=["who"])["ann",].tokens == provider.tokens


def test_a_real_model_keeps_to_our_cap_on_three_apis_and_is_replayed(plain, llama_server):
    made = plain(f"""
        from anthropic import Anthropic

        client, task = OpenAI(base_url="{llama_server}"), "Count from 1 to 500: 1, 2, 3, 4,"
        claude = Anthropic(base_url="{llama_server.removesuffix("/v1")}")
        print([chunk.choices[0].delta.content for chunk in stream(task, model="smol", max_tokens=8)])
        print(client.responses.create(model="smol", input=task, max_output_tokens=16).output_text)
        print(claude.messages.create(**request(task, model="smol", max_tokens=8)).content)
        ask(task, model="smol", extra_body={{"ignore_eos": True}})
    """)

    first = made.exec("--max-tokens", 500)
    usage, again = made.result.usage, made.exec()

    assert (first.status, len(first.stdout.splitlines()) >= 3, again.stdout) == (3, True, first.stdout), first.stderr
    assert (usage.requests, usage.estimated) == (4, False)
    assert made.result.usage.tokens <= 500


def test_each_of_an_sdks_retries_is_counted_and_only_the_answer_is_replayed(plain, provider):
    busy = Failure(429, f"Slow down, {KEY}.", headers={"retry-after-ms": "1"})
    replies = [busy, busy, "At last."]
    provider.script = lambda asked: replies.pop(0)
    made = plain('print(ask("Hi."))')

    assert made.exec("--max-requests", 2).status == 3
    assert made.exec("--max-requests", 3).stdout == made.exec().stdout == "At last.\n"
    assert (made.result.usage.requests, made.result.usage.tokens) == (3, provider.tokens)
    assert KEY.encode() not in made.stored


def test_a_providers_error_and_a_failed_connection_reach_the_program_as_they_would(plain, provider):
    provider.script = lambda asked: Failure(400, "No such luck.")
    made = plain("""
        import socket
        with socket.create_server(("127.0.0.1", 0)) as closed:
            nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for client in (client, OpenAI(base_url=nowhere, max_retries=0)):
            try:
                ask("Hi.")
            except Exception as error:
                print(type(error).__name__, error, type(error.__cause__).__name__)
    """)

    assert made.exec("--max-usd", 1).stdout == made.alone().stdout
    assert (made.result.usage.requests, made.result.usage.tokens) == (2, 0)


def test_identical_requests_each_get_their_own_reply_whichever_branch_is_quicker(plain, provider, numbered):
    made = plain("""
        async def branch(client, name):
            async def ask(text):
                return (await client.chat.completions.create(**request(text))).choices[0].message.content
            await ask(f"I am {name}.")
            if name == os.environ["SLOW"]:
                await quick_has_ended.wait()
            colours = [await ask("A colour?"), await ask("A colour?")]
            quick_has_ended.set()
            return colours, await ask(f"{name} has {colours}.")

        async def main():
            client = AsyncOpenAI()
            print(await asyncio.gather(branch(client, "ann"), branch(client, "bob")))

        quick_has_ended = asyncio.Event()
        asyncio.run(main())
    """)

    first, again = made.exec(env={"SLOW": "ann"}), made.exec(env={"SLOW": "bob"})

    assert (again.status, again.stdout, len(provider.asked)) == (0, first.stdout, 8)


def test_work_that_moves_between_a_pools_threads_is_still_replayed(plain, provider, numbered):
    made = plain('print(list(ThreadPoolExecutor(int(os.environ["N"])).map(ask, map(str, range(20)))))')

    assert made.exec("--max-requests", 12, env={"N": "3"}).status == 3
    done = made.exec("--max-requests", 99, env={"N": "5"})

    assert (done.status, len(provider.asked)) == (0, 20), done.stderr
    assert made.exec(env={"N": "1"}).stdout == done.stdout


def test_a_changed_request_is_shown_and_stops_the_resume_unless_it_may_continue(plain, provider, numbered):
    made = plain("""
        print(ask("Hello."), ask(f"It is {os.environ['CLOCK']} now."))
        if os.environ.get("MORE"):
            ask("More.")
    """)
    made.exec(env={"CLOCK": "noon"})

    refused = made.exec(env={"CLOCK": "dusk"})
    assert (refused.status, len(provider.asked), made.result.stop.reason) == (2, 2, "done")
    recorded, now = (line for line in refused.stderr.splitlines() if "It is" in line)
    assert ("recorded:" in recorded, "It is noon now." in recorded, "It is dusk now." in now) == (True, True, True)
    assert "--on-change continue" in refused.stderr

    assert made.exec("--on-change", "continue", env={"CLOCK": "dusk"}).stdout == "Reply 1. Reply 3.\n"
    assert (made.exec(env={"CLOCK": "dusk", "MORE": "1"}).status, len(provider.asked)) == (0, 4)


def test_a_resume_that_would_run_tools_again_needs_the_flag(plain, provider):
    provider.script = lambda asked: Call("pay")
    made = plain('ask("Pay."); print("paid")')
    made.exec()

    refused = made.exec()

    assert (refused.status, refused.stdout) == (2, "")
    assert '"pay"' in refused.stderr
    assert "--rerun-tools" in refused.stderr
    assert (made.exec("--rerun-tools").stdout, len(provider.asked)) == ("paid\n", 1)


def test_a_stream_arrives_as_it_comes_and_one_that_the_program_closed_replays_as_far_as_it_got(plain, provider):
    provider.stalls = True
    made = plain("""
        with stream("Go on.") as chunks:
            for number, chunk in enumerate(chunks):
                if number == int(os.environ["LAST"]):
                    break
        print(ask(f"You said {chunk.choices[0].delta.content}"))
    """)

    first, again = made.exec("--max-usd", 1, env={"LAST": "2"}), made.exec(env={"LAST": "2"})
    assert (first.status, again.status, again.stdout, len(provider.asked)) == (0, 0, first.stdout, 2)
    assert made.result.usage.estimated

    provider.stalls = False
    assert "only the start of this reply" in made.exec(env={"LAST": "4"}).stderr
    assert made.exec("--on-change", "continue", env={"LAST": "4"}).status == 0


def test_a_stream_that_ctrl_c_cut_off_is_asked_for_again(plain, provider):
    provider.stalls = True
    made = plain("""
        for chunk in stream("Go on."):
            with open("marks", "a") as marks:
                marks.write("reading")
        print(chunk.choices[0].finish_reason)
    """)

    assert made.exec(kill_when=lambda: made.marks, kill_with=signal.SIGINT).status == 130
    provider.stalls = False
    assert made.exec().stdout == "stop\n"


def test_a_call_made_while_another_holds_the_budget_does_not_wait_for_ever(plain):
    made = plain("""
        unread = stream("One.")
        ask("Two.")

        async def main():
            waiting = asyncio.create_task(AsyncOpenAI().chat.completions.create(**request("Three.", max_tokens=1000)))
            while not open("marks").read():
                await asyncio.sleep(0.01)
            ask("Four, which blocks the loop that three is on.")
            waiting.cancel()

        asyncio.run(main())
    """)
    (made.folder / "marks").touch()
    made.provider.hang_on = 3

    done = made.exec("--max-tokens", 2000, kill_when=lambda: mark_if(made, made.provider.hanging.is_set()))

    assert done.status == 0, done.stderr


def mark_if(program, condition):
    if condition:
        (program.folder / "marks").write_text("yes")


def test_embeddings_are_counted_and_replayed(plain, provider):
    made = plain('print(client.embeddings.create(model="text-embedding-3-small", input=["a" * 400, "b"]).data)')

    assert made.exec("--max-tokens", 100).status == 3
    assert made.exec("--max-tokens", 1000, "--max-usd", 1).stdout == made.exec().stdout != ""
    assert (len(provider.asked), made.result.usage.tokens) == (1, provider.tokens)
    assert made.result.usage.usd == pytest.approx(provider.tokens * 0.02 / 1e6)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ('client.responses.create(model="gpt-6-luna", input="Hi.", tools=[{"type": "web_search"}])', '"web_search"'),
        ('client.responses.create(model="gpt-6-luna", input="Hi.", previous_response_id="resp_7")', '"resp_7"'),
        ('ask([{"role": "user", "content": [{"type": "file", "file": {"file_id": "f"}}]}])', '"file"'),
        ('client.images.generate(prompt="A fjord.")', '"images/generations"'),
        ('ask("Hi.", model="home-made")', '"home-made"'),
    ],
)
def test_a_call_that_cannot_be_bounded_is_refused_by_name_and_runs_under_a_request_limit(plain, provider, call, named):
    made = plain(f"try:\n    {call}\nexcept Exception:\n    pass")

    refused = made.exec("--max-usd", 1, "--run-id", "refused")
    assert (refused.status, provider.asked) == (2, [])
    assert named in refused.stderr

    assert made.exec("--max-requests", 1).status == made.exec().status == 0
    assert len(provider.asked) == made.result.usage.requests == 1


def test_other_requests_pass_untouched_and_we_say_when_no_call_was_seen(plain, provider):
    made = plain("""
        import httpx
        for path, body in {"/runs": {"a": 1}, "/api/chat": {"text": "Hi."}, "/notes": {"messages": []}}.items():
            httpx.post(os.environ["PROVIDER_URL"] + path, json=body | {"model": "x"})
    """)

    done = made.exec("--max-requests", 0)

    assert (done.status, len(provider.asked)) == (0, 3), done.stderr
    assert "no model call was seen" in done.stderr


def test_other_requests_pass_in_every_form_that_aiohttp_takes(plain, provider):
    made = plain("""
        import aiohttp, functools, json

        async def main():
            async with aiohttp.ClientSession(json_serialize=functools.partial(json.dumps, default=list)) as session:
                for path in ("/notes", "/runs"):
                    body, headers = {"model": "x", "tags": {"a"}}, [("x-tag", "a"), ("x-tag", "b")]
                    (await session.post(os.environ["PROVIDER_URL"] + path, json=body, headers=headers)).close()

        asyncio.run(main())
    """)

    done = made.exec("--max-requests", 0)

    assert (done.status, len(provider.asked)) == (0, 2), done.stderr


def test_a_key_that_only_fills_the_place_of_one_is_left_in_a_replayed_reply(plain, provider):
    provider.script = lambda asked: "Try lm-studio."
    made = plain('print(ask("Which server?"))')

    said = [made.exec(env={"OPENAI_API_KEY": "lm-studio"}).stdout for _ in range(2)]

    assert (said, len(provider.asked)) == (["Try lm-studio.\n"] * 2, 1)


def test_our_own_agents_join_the_run_with_their_hooks_and_outlive_a_deploy(program, provider):
    made = program("""
        import os
        from folkmoot import Agent, ConfigError, Hooks

        class Guard(Hooks):
            def on_input(self, text, context):
                return text.replace("swordfish", "[password]")

        clerk = Agent("clerk", "openai:gpt-6-luna", instructions=os.environ["TONE"], hooks=[Guard()])
        try:
            clerk.run_sync("Hello.", conversation_id="c")
        except ConfigError as error:
            print(error)
        for task in ("It is swordfish.", "Thanks."):
            clerk.run_sync(task)
    """)
    stopped = made.exec("--max-requests", 1, env={"TONE": "Be kind."})
    assert (stopped.status, "Send it from outside, or use history=" in stopped.stdout) == (3, True)

    refused = made.exec("--max-requests", 2, env={"TONE": "Be brief."})
    assert (refused.status, len(provider.asked)) == (2, 1)
    assert "Changed: its instructions" in refused.stderr

    done = made.exec("--max-requests", 2, "--on-change", "continue", env={"TONE": "Be brief."})
    assert (done.status, len(provider.asked)) == (0, 2), done.stderr
    assert "Be brief." in json.dumps(provider.asked[1].body) and b"swordfish" not in made.stored


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("if not os.fork():\n    ask('Hi.')\n    os._exit(0)\nos.wait()", "a child process called a model"),
        ("import subprocess; subprocess.run([sys.executable, '-c', ''])", "started another Python process"),
        (
            "import urllib.request; urllib.request.urlopen(f'{client.base_url}chat/completions', b'{}')",
            "/v1/chat/completions went through an HTTP client that we can't see",
        ),
    ],
    ids=["fork", "subprocess", "urllib"],
)
def test_a_way_round_the_gate_gets_a_warning(plain, source, warning):
    assert warning in plain(source).exec().stderr


def test_arguments_output_exit_code_and_traceback_are_the_programs_own(program):
    made = program("import sys\nprint(sys.argv, __name__)\nsys.exit(int(sys.argv[-1]) or 1 / 0)")

    done = made.exec(arguments=["--store", "-m", "7"])
    failed = made.start("folkmoot", "exec", "--store", made.store, "program.py", "0")

    assert (done.status, done.stdout) == (7, "['program.py', '--store', '-m', '7'] __main__\n")
    assert "--store comes after program.py" in done.stderr
    assert "--budget-key=7 comes after" in made.exec(arguments=["--budget-key=7", "1"]).stderr
    traceback = failed.stderr.partition("Traceback")[2]
    assert (failed.status, traceback.count("File "), "ZeroDivisionError" in traceback) == (1, 1, True)


def test_a_module_runs_as_with_python_dash_m(plain):
    made = plain("print(__name__, sys.argv[1:], bool(ask('Hi.')))")
    assert made.exec("-m", program=["program"], arguments=["x"]).stdout == "__main__ ['x'] True\n"


def test_a_notebook_runs_its_cells_on_one_loop_up_to_the_first_that_fails(plain, provider):
    made = plain("")
    sources = [
        PRELUDE,
        "%env TOWN=Bergen\ntask = asyncio.create_task(AsyncOpenAI().chat.completions.create(**request('Hi.')))",
        ["print((await task).choices[0].finish_reason)\n", "print(bool(ask('Again.')))"],
        "1 / 0",
        "print('never')",
    ]
    cells = [{"cell_type": "markdown", "source": "# Trip"}, *({"cell_type": "code", "source": one} for one in sources)]
    (made.folder / "trip.ipynb").write_text(json.dumps({"cells": cells}), encoding="utf-8-sig")

    done = made.exec(program=["trip.ipynb"], env={"IPYTHONDIR": str(made.folder)})

    assert (done.status, done.stdout, made.result.usage.requests) == (1, "env: TOWN=Bergen\nstop\nTrue\n", 2)
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["nope.py"], "Can't read"),
        (["-m", "nope"], 'no module "nope"'),
        (["bad.ipynb"], "not a notebook"),
        (["odd.ipynb"], "not a notebook"),
        (["python3", "program.py"], 'Leave out "python3"'),
    ],
)
def test_a_program_that_cannot_be_run_is_bad_input(plain, words, complaint):
    made = plain("")
    (made.folder / "bad.ipynb").write_text("print(1)")
    (made.folder / "odd.ipynb").write_text('{"cells": [{"cell_type": "Code", "source": "print(1)"}]}')

    done = made.exec(program=words)

    assert (done.status, complaint in done.stderr, made.store.exists()) == (2, True, False)


@pytest.mark.parametrize(
    "prompt", ["history", "'Here is the talk: ' + str(history) + ' Who is next?'"], ids=["messages", "in-one-prompt"]
)
def test_the_store_grows_linearly_though_each_request_repeats_the_history(plain, prompt):
    made = plain(f"""
        history = [{{"role": "user", "content": "Begin."}}]
        for turn in range(int(sys.argv[1])):
            history.append({{"role": "assistant", "content": ask({prompt})}})
            history += [{{"role": "user", "content": f"Turn {{turn}}."}}]
    """)

    assert stored_size(made, turns=80) < 2.1 * stored_size(made, turns=40)


def stored_size(program, turns):
    assert program.exec("--run-id", turns, arguments=[turns]).status == 0
    with closing(sqlite3.connect(program.store)) as store:
        (size,) = store.execute("SELECT sum(length(data)) FROM entries").fetchone()
    folkmoot.delete(store=program.store, run_id=str(turns))
    return size


def test_the_run_reads_as_a_transcript(plain, provider):
    replies = [Call("weather", {"town": "Bergen"}), "Take a coat."]
    provider.script = lambda asked: replies.pop(0)
    made = plain("""
        talk = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What do I wear?"}]
        talk.append(client.chat.completions.create(**request(talk)).choices[0].message)
        ask([*talk, {"role": "tool", "tool_call_id": "1", "content": "Rain."}])
    """)
    made.exec()
    made.exec("--rerun-tools")

    assert [(message.speaker, message.text) for message in made.result.messages] == [
        ("user", "What do I wear?"),
        ("gpt-6-luna", 'Asks for weather({"town": "Bergen"})'),
        ("tool", "Rain."),
        ("gpt-6-luna", "Take a coat."),
    ]
    assert "Take a coat." in made.start("folkmoot", "show", "job", "--store", made.store).stdout


def test_the_command_hooks_an_sdk_that_is_imported_after_it_starts(plain, provider, frameworks_python):
    made, (python, env) = plain("ask('One.'), ask('Two.')"), frameworks_python
    command = [python, "-m", "folkmoot", "exec", "--max-requests", "1", "program.py"]

    done = subprocess.run(command, cwd=made.folder, env=env | provider.env, capture_output=True, text=True)

    assert (done.returncode, len(provider.asked)) == (3, 1), done.stderr


def test_resume_says_how_a_program_is_carried_on(plain):
    made = plain("ask('One.'), ask('Two.')")
    assert "paused: 1 request, " in made.exec("--max-requests", 1).stderr

    done = made.start("folkmoot", "resume", "job", "--store", made.store)

    assert (done.status, "again, with --run-id job before the program" in done.stderr) == (2, True)
