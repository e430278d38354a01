"""A sender's hooks either cover an actor's agent, or that agent is refused."""

import pytest

from folkmoot import ActorId, Chat, ConfigError, Runtime
from folkmoot.testing import call
from tests.actors.cast import acting
from tests.conversations.test_hooks import CARD, NoCards
from tests.core.helpers import agent
from tests.support.temporal import temporal  # noqa: F401

REFUSAL = r'"teller" was sent work by a run with the hooks NoCards.*hooks=\[NoCards\(\)\]'


@pytest.fixture(params=["in process", "on a cluster"])
async def runtime(request, tmp_path):
    address = request.getfixturevalue("temporal") if request.param == "on a cluster" else None
    async with Runtime(address, store=tmp_path / "runs.db", drain_seconds=0) as runtime:
        runtime.is_cluster = address is not None
        yield runtime


async def test_a_chat_s_hooks_cover_an_actor_in_its_process_and_one_elsewhere_needs_its_own(runtime):
    bare, guarded = agent("teller", f"It is {CARD}."), agent("teller", f"It is {CARD}.", hooks=[NoCards()])
    await runtime.register("bare", bare)
    await runtime.register("guarded", guarded)

    async def ask(type):
        chat = Chat([runtime.member(ActorId(type, "7")), agent("clerk")], max_turns=1, hooks=[NoCards()])
        return (await chat.run("My card?")).output

    assert await ask("guarded") == "It is [card]."
    if runtime.is_cluster:
        with pytest.raises(ConfigError, match=REFUSAL):
            await ask("bare")
        assert not bare.model.requests
    else:
        assert await ask("bare") == "It is [card]."


async def test_the_need_passes_through_an_actor_with_no_agent_to_a_run_that_it_submits(runtime):
    teller = agent("teller")

    async def pass_on(self, text):
        await self.runtime.submit("teller", text, run_id="job")

    async def delegate() -> str:
        await runtime.send("Look it up.", ActorId("desk", "7"))
        return "Sent."

    await runtime.register("desk", acting(pass_on))
    await runtime.register("teller", teller)
    await agent("clerk", call("delegate"), "Done.", tools=[delegate], hooks=[NoCards()]).run("My card?")

    with pytest.raises(ConfigError, match=REFUSAL):
        await runtime.result("job")
    assert not teller.model.requests
