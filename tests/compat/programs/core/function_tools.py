"""Functions and classes as tools."""

import asyncio
import functools
import threading
from dataclasses import dataclass
from typing import Annotated, Literal

from autogen_core import CancellationToken
from autogen_core.tools import BaseTool, FunctionTool, Tool
from probe import note
from pydantic import BaseModel
from stage import outcome


class Place(BaseModel):
    city: str


@dataclass
class Forecast:
    degrees: float


def weather(place: Place, days: Annotated[int, "How far ahead"], unit: Literal["C", "F"] = "C") -> Forecast:
    assert threading.current_thread() is not threading.main_thread()
    return Forecast(len(place.city) / days)


async def locate(name: str, cancellation_token: CancellationToken) -> Place:
    return Place(city=f"{name} {cancellation_token.is_cancelled()}")


def pair(left: int, right: int):
    return (left, {right})


class Upper(BaseTool[Place, str]):
    def __init__(self):
        super().__init__(Place, str, "upper", "Shouts.")

    async def run(self, args, cancellation_token):
        return args.city.upper()


async def main():
    token = CancellationToken()
    tools = [
        (FunctionTool(weather, "Forecasts."), {"place": {"city": "Oslo"}, "days": "2"}),
        (FunctionTool(locate, description="Finds.", name="find", strict=True), {"name": "Bath"}),
        (FunctionTool(functools.partial(pair, 1), "Pairs."), {"right": 2, "spare": 0}),
        (Upper(), {"city": "Bath"}),
    ]
    for tool, arguments in tools:
        note(
            f"{tool.name}'s schema", [tool.schema, tool.description, tool.args_type().__name__, isinstance(tool, Tool)]
        )
        value = await tool.run_json(arguments, token, call_id="1")
        note(f"{tool.name}'s result", [repr(value), tool.return_value_as_string(value)])
    tool = tools[0][0]
    note("types", [tool.return_type().__name__, tool.state_type(), await tool.save_state_json()])
    await outcome("run with a model", tool.run(tool.args_type()(place=Place(city="Rome"), days=1), token))
    await outcome("bad arguments", tool.run_json({"days": "soon"}, token))
    await outcome("its own error", tool.run_json({"place": {"city": "Oslo"}, "days": 0}, token))
    await outcome("strict with a default", lambda: FunctionTool(weather, "Forecasts.", strict=True).schema)

    def untyped(x):
        return x

    def nothing() -> None: ...

    await outcome("no annotation", lambda: FunctionTool(untyped, "Same.").schema)
    await outcome("no parameters", lambda: FunctionTool(nothing, "Nothing.").schema)
    dumped = FunctionTool(pair, "Pairs.", global_imports=["math"]).dump_component()
    note("dumped", [dumped.provider, dumped.component_type, dumped.config])
    await outcome("loaded", FunctionTool.load_component(dumped).run_json({"left": 1, "right": 2}, token))


asyncio.run(main())
