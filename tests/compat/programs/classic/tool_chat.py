"""Tools registered with decorators, and the messages that they make."""

from typing import Annotated

from autogen import register_function
from cast import bot, proxy
from probe import calls, note
from pydantic import BaseModel

helper, user = bot("helper", calls(("add", {"a": 1, "b": 2}), ("locate", {"spot": {"x": 4}})), "TERMINATE"), proxy()


class Spot(BaseModel):
    x: int
    y: int = 0


@user.register_for_execution()
@helper.register_for_llm(description="Add numbers.")
def add(a: Annotated[int, "The first"], b: int = 5) -> int:
    return a + b


def move(spot: Annotated[Spot, "Where"]) -> Spot:
    return Spot(x=spot.x + 1)


register_function(move, caller=helper, executor=user, name="locate", description="Move a spot.")
note("history", user.initiate_chat(helper, message="#go").chat_history)
note("the other side", helper.chat_messages[user])
note("schemas", helper.llm_config["tools"])
note("functions", [sorted(user.function_map), user.can_execute_function(["add", "locate"]), add(1, 1)])
