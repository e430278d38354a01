"""Every kept run resumes to the same end after folkmoot's wording changes, or its team's setup does."""

import pkgutil
from importlib import import_module

import pytest

from folkmoot import Agent, prompts, tool
from tests.durability import kept
from tests.durability.scenarios import World

MARK = "[reworded]"


def reworded(wording):
    if isinstance(wording, str):
        return f"{MARK} {wording}"
    assert isinstance(wording, dict), f"Teach this test to reword a {type(wording).__name__}."
    return {key: reworded(one) for key, one in wording.items()}


@pytest.fixture
def _new_wording(monkeypatch):
    for found in pkgutil.walk_packages(prompts.__path__, "folkmoot.prompts."):
        module = import_module(found.name)
        for name, wording in vars(module).items():
            if name.isupper():
                monkeypatch.setattr(module, name, reworded(wording))


class Watched(World):
    def __init__(self, acts):
        super().__init__(acts)
        self.models = []

    def model(self, name, *replies):
        self.models.append(super().model(name, *replies))
        return self.models[-1]

    def asked(self):
        return repr([model.requests for model in self.models])


class Redeployed(Watched):
    """Every model has another name, and every agent other instructions and one more tool."""

    def model(self, name, *replies):
        model = super().model(name, *replies)
        model.name = "newer"
        return model

    def agent(self, name, *replies, tools=(), **settings):
        extra = tool(name="extra", description="A new tool.")(lambda: "Unused.")
        return Agent(name, self.model(name, *replies), instructions=MARK, tools=[extra, *tools], **settings)


async def resume_all(version, store, world_class, **options):
    """Return how many of the runs went on to say something new to a model."""
    affected = 0
    for run_id, run in kept.expected(version).items():
        world = world_class(run["acts"])
        outcome = await kept.resume(run_id, run, store, world, **options)
        for message in outcome["messages"]:  # such as a hand-off's, which is in our words
            message[1] = message[1].replace(f"{MARK} ", "")
        assert outcome == run["resumed"], run_id
        affected += MARK in world.asked()
    return affected


@pytest.mark.usefixtures("_new_wording")
@pytest.mark.parametrize("version", kept.FORMATS)
async def test_new_wording_stops_no_run_and_repeats_no_call(version, kept_store):
    assert await resume_all(version, kept_store(version), Watched, on_change="stop") > 40


@pytest.mark.parametrize("version", kept.FORMATS)
async def test_a_new_setup_repeats_no_call(version, kept_store):
    assert await resume_all(version, kept_store(version), Redeployed, on_change="continue") > 40
