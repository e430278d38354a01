"""An error of ours shows the user's frames, and a bug shows every frame."""

import asyncio
import subprocess
import sys
import traceback

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, Chat, InputNeeded, RunFailed, step, tool
from folkmoot.testing import ScriptedModel, call


@tool(needs_approval=True)
def refund() -> str:
    """Refund."""
    return "Paid."


def desk():
    return Chat([Agent("clerk", ScriptedModel(lambda _: call("refund")), tools=[refund])])


def frames(error):
    return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


@pytest.mark.parametrize(("error", "budget"), [(InputNeeded, None), (BudgetExceeded, Budget(requests=0))])
def test_a_stop_shows_the_call_and_none_of_the_machinery(error, budget, tmp_path):
    options = {"store": tmp_path / "runs.db", "budget": budget}
    with pytest.raises(error) as first:
        desk().run_sync("Refund me.", run_id="r", **options)
    with pytest.raises(error) as again:
        desk().resume_sync("r", **options)

    assert frames(first.value)[1:] == ["run_sync", "run_sync"]
    assert frames(again.value)[1:] == ["resume_sync"]


async def test_the_user_s_own_frames_inside_a_run_are_kept():
    async def ask_the_desk():
        await asyncio.gather(desk().run("Refund me."))

    @step
    async def settle() -> None:
        await ask_the_desk()

    with pytest.raises(InputNeeded) as stopped:
        await settle.run()

    assert frames(stopped.value)[1:] == ["settle", "ask_the_desk"]


def test_the_cause_of_a_failure_keeps_every_frame():
    def instructions(context):
        raise KeyError("name")

    with pytest.raises(RunFailed) as failed:
        Agent("clerk", ScriptedModel(["Hi."]), instructions=instructions).run_sync("Hello.")

    assert frames(failed.value.__cause__)[-1] == "instructions"
    assert "instructions_for" in frames(failed.value.__cause__)


@pytest.mark.parametrize(("flags", "is_whole"), [([], False), (["-X", "dev"], True)])
def test_python_s_development_mode_prints_it_whole(flags, is_whole):
    program = (
        "from folkmoot import Agent, Budget; from folkmoot.testing import ScriptedModel;"
        "Agent('a', ScriptedModel(['Hi.'])).run_sync('Hello.', budget=Budget(requests=0))"
    )
    printed = subprocess.run([sys.executable, *flags, "-c", program], capture_output=True, text=True).stderr

    assert "BudgetExceeded: The budget" in printed
    assert ("perform.py" in printed) == is_whole
