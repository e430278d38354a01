"""Under the launcher, an unchanged `autogen_core` program gains a budget and survives a kill."""

import pytest

from tests.support.programs import wait_until
from tests.support.server import Call

RALLY = """
    import uuid

    @default_subscription
    class Player(RoutedAgent):
        @message_handler
        async def play(self, message: Text, ctx: MessageContext) -> None:
            said.append(message.text)
            if len(said) <= 10:
                await self.publish_message(Text(await ask(message.text)), DefaultTopicId())
            else:
                over.set()

    said, over = [], asyncio.Event()

    async def main():
        runtime, court = SingleThreadedAgentRuntime(), str(uuid.uuid4())
        for name in ("ping", "pong"):
            await Player.register(runtime, name, lambda: Player("Plays."))
        runtime.start()
        await runtime.publish_message(Text("0"), DefaultTopicId(source=court), sender=AgentId("pong", court))
        await (over.wait() if sys.argv[1:] else runtime.stop_when_idle())
        print(*said)

    asyncio.run(main())
"""
SHOP = """
    @dataclass
    class Receipt:
        amount: int

    async def charge(amount: int) -> Receipt:
        mark(f"charged {amount}")
        while Path("stall").exists():
            await asyncio.sleep(0.05)
        return Receipt(10 // amount)

    async def main():
        runtime, tool = SingleThreadedAgentRuntime(), FunctionTool(charge, "Charges.")
        await ToolAgent.register(runtime, "till", lambda: ToolAgent("Runs tools.", [tool]))
        runtime.start()
        task = [UserMessage(content="Pay.", source="user")]
        added = await tool_agent_caller_loop(runtime, AgentId("till", "a"), client, task, [tool])
        print(*(result.content for result in added[1].content), added[-1].content, sep="|")

    asyncio.run(main())
"""


def count_on(body):
    return str(int(body["messages"][-1]["content"]) + 1)


def test_a_killed_program_pays_again_only_for_the_call_in_flight(core_program, scripted_server):
    server, program = scripted_server(count_on, hang_on=7), core_program(RALLY)
    program.kill_when(server.wait_for_hang)

    resumed = program.run()

    assert (resumed.returncode, resumed.stdout) == (0, "0 1 2 3 4 5 6 7 8 9 10\n")
    assert [body["messages"][-1]["content"] for body in server.requests] == list("01234566789")
    assert {name: used.requests for name, used in program.result.usage.by_agent.items()} == {"ping": 6, "pong": 5}
    assert [message.speaker for message in program.result.messages] == ["ping", "pong"] * 5


@pytest.mark.parametrize("arguments", [[], ["on an event"]], ids=["waiting for the runtime", "waiting for a result"])
def test_a_spent_budget_escapes_a_publish_and_a_larger_one_carries_on(core_program, scripted_server, arguments):
    server, program = scripted_server(count_on), core_program(RALLY)

    stopped = program.run("--max-requests", 4, arguments=arguments)

    assert (stopped.returncode, stopped.stdout, len(server.requests)) == (3, "", 4)
    assert "budget of 4 requests" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert program.run("--max-requests", 10, arguments=arguments).returncode == 0
    assert len(server.requests) == 10


def test_a_model_with_no_price_ends_a_waiting_program_with_the_reason(core_program, scripted_server):
    unpriced = """
    info = dict(vision=False, function_calling=False, json_output=False, structured_output=False, family="unknown")
    client = OpenAIChatCompletionClient(model="home-made", model_info=info)"""
    server, program = scripted_server(), core_program(unpriced + RALLY)

    stopped = program.run("--max-usd", 1, arguments=["on an event"])

    assert stopped.returncode == 2
    assert "A dollar limit needs a price" in stopped.stderr
    assert not server.requests


def test_agents_that_call_at_once_share_one_ceiling(core_program, scripted_server):
    server = scripted_server(lambda body: "word " * 100)
    program = core_program("""
        async def spend(agent: ClosureContext, message: Text, ctx: MessageContext) -> None:
            while True:
                await ask(agent.id.key)

        async def main():
            runtime = SingleThreadedAgentRuntime()
            await ClosureAgent.register_closure(runtime, "big", spend, subscriptions=lambda: [DefaultSubscription()])
            runtime.start()
            for key in "abcdefgh":
                await runtime.publish_message(Text("Go."), DefaultTopicId(source=key))
            await runtime.stop_when_idle()

        asyncio.run(main())
    """)

    assert program.run("--max-tokens", 6000).returncode == 3
    assert 5000 < server.tokens == program.result.usage.tokens <= 6000


def test_a_tool_that_ended_or_failed_before_a_kill_does_not_run_again(core_program, scripted_server):
    server = scripted_server([[Call("charge", {"amount": 5}), Call("charge", {"amount": 0})], "Paid."], hang_on=2)
    program = core_program(SHOP)
    program.kill_when(server.wait_for_hang)

    resumed = program.run()

    assert resumed.stdout.startswith("Receipt(amount=2)|Error: ")
    assert resumed.stdout.endswith("by zero|Paid.\n")
    assert sorted(program.marks) == ["charged 0", "charged 5"]
    assert server.requests[1:] == [server.requests[1]] * 2


@pytest.mark.parametrize(("answer", "result", "runs"), [("retry", "Receipt(amount=2)", 2), ("It paid.", "It paid.", 1)])
def test_a_tool_that_a_kill_cut_off_waits_for_a_person(core_program, scripted_server, answer, result, runs):
    scripted_server([Call("charge", {"amount": 5}), "Paid."])
    program = core_program(SHOP)
    (stall := program.folder / "stall").touch()
    program.kill_when(lambda: wait_until(lambda: program.marks))
    stall.unlink()

    paused = program.run()

    assert (paused.returncode, len(program.marks)) == (3, 1)
    assert "may or may not have taken effect" in paused.stderr
    assert program.run("--answer", answer).stdout == f"{result}|Paid.\n"
    assert len(program.marks) == runs


def test_two_keys_that_make_the_same_calls_keep_their_own_results_on_resume(core_program, scripted_server):
    server = scripted_server(["first", "second", "Done."], hang_on=3)
    program = core_program("""
        import uuid

        async def balance() -> str:
            mark(owner := MessageHandlerContext.agent_id().key[:3])
            return owner

        async def serve(agent: ClosureContext, message: Text, ctx: MessageContext) -> str:
            return f"{await FunctionTool(balance, 'Looks.').run_json({}, ctx.cancellation_token)} {await ask('Hi.')}"

        async def main():
            runtime = SingleThreadedAgentRuntime()
            await ClosureAgent.register_closure(runtime, "teller", serve)
            runtime.start()
            for name in ["bob", "ann"] if Path("swap").exists() else ["ann", "bob"]:
                print(await runtime.send_message(Text("Go."), AgentId("teller", f"{name}-{uuid.uuid4()}")))
            await ask("Finish.")

        asyncio.run(main())
    """)
    program.kill_when(server.wait_for_hang)
    (program.folder / "swap").touch()

    assert program.run().stdout == "bob second\nann first\n"
    assert (program.marks, len(server.requests)) == (["ann", "bob"], 4)


def test_the_modules_that_programs_import_from_resolve_and_others_name_an_alternative(core_program, scripted_server):
    scripted_server()
    program = core_program("""
        from autogen_core._agent_id import AgentId as same
        from autogen_core._default_subscription import default_subscription
        from autogen_core._serialization import try_get_known_serializers_for_type
        from autogen_core.models._types import RequestUsage
        from autogen_core.tools._base import ToolSchema
        from autogen_ext.runtimes.grpc._worker_runtime import HostConnection

        assert same is AgentId
        for line in (
            "from autogen_ext.models.openai import AzureOpenAIChatCompletionClient",
            "from autogen_core.tools import Workbench",
            "import autogen_ext.tools.mcp",
        ):
            try:
                exec(line)
            except ImportError as error:
                print(error)
    """)

    azure, workbench, mcp = program.run().stdout.splitlines()

    assert "AzureOpenAIChatCompletionClient. Use OpenAIChatCompletionClient with a base_url" in azure
    assert "autogen_core.tools.Workbench. Use FunctionTool" in workbench
    assert "autogen_ext.tools" in mcp
