"""Objects that can be written down as a config and made again from it."""

import asyncio

from autogen_core import Component, ComponentBase, ComponentLoader, ComponentModel, is_component_class
from autogen_core.models import ChatCompletionClient, UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from probe import model, note
from pydantic import BaseModel
from stage import outcome


class Settings(BaseModel):
    size: int
    colour: str | None = None


class Shape(ComponentBase[BaseModel]):
    component_type = "shape"


class Square(Shape, Component[Settings]):
    """Four equal sides."""

    component_config_schema = Settings

    def __init__(self, size):
        self.size = size

    def _to_config(self):
        return Settings(size=self.size)

    @classmethod
    def _from_config(cls, config):
        return cls(config.size)


class Tile(Square):
    component_version = 2
    component_label = "A tile"
    component_description = "For floors."

    @classmethod
    def _from_config_past_version(cls, config, version):
        return cls(config["side"] * version)


class Other(ComponentBase[BaseModel]):
    component_type = "other"


async def main():
    dumped = Square(3).dump_component()
    note("dumped", [dumped.model_dump(), Tile(1).dump_component().model_dump()])
    loaders = [Shape.load_component(dumped), Square.load_component(dumped.model_dump())]
    note("loaded", [one.size for one in (*loaders, ComponentLoader.load_component(dumped, Square))])
    note("classes", [is_component_class(cls) for cls in (Square, Shape, int)])
    await outcome("as another base", lambda: Other.load_component(dumped))
    await outcome("not as expected", lambda: ComponentLoader.load_component(dumped, Other))
    for provider in ("Square", "__main__.Missing", "no_such_module.Square", "__main__.Settings"):
        await outcome(provider, lambda p=provider: Shape.load_component(ComponentModel(provider=p, config={"size": 1})))
    await outcome("a bad config", lambda: Shape.load_component({"provider": "__main__.Square", "config": {}}))
    old = {"provider": "__main__.Tile", "component_version": 1, "config": {"side": 4}}
    note("an older version", Shape.load_component(old).size)
    older = {**old, "provider": "__main__.Square", "component_version": 0}
    await outcome("an older version with no reader", lambda: Shape.load_component(older))

    class Local(Square):
        pass

    await outcome("a local class", Local(1).dump_component)
    settings = model("m", "Hello.", temperature=0.5)
    dumped = OpenAIChatCompletionClient(**settings).dump_component()
    note("a client", [dumped.provider, dumped.component_type, dumped.label, sorted(dumped.config)])
    note("its key is hidden", "sk-test" in dumped.model_dump_json() + repr(dumped))
    named = {"provider": "OpenAIChatCompletionClient", "config": settings}
    for label, config in [("its dump", dumped), ("its short name", named)]:
        client = ChatCompletionClient.load_component(config)
        note(f"from {label}", (await client.create([UserMessage(content="#hi", source="me")])).content)


asyncio.run(main())
