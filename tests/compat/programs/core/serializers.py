"""Messages as JSON."""

import asyncio
import json
from dataclasses import dataclass

from autogen_core import JSON_DATA_CONTENT_TYPE, SingleThreadedAgentRuntime, try_get_known_serializers_for_type
from probe import note
from pydantic import BaseModel
from stage import Text, outcome


class Order(BaseModel):
    item: Text
    count: int | None = None


@dataclass
class Basket:
    items: list[str]
    prices: dict[str, float]


async def main():
    for message in (Text("größe"), Order(item=Text("tea")), Basket(["tea"], {"tea": 1.5})):
        (one,) = try_get_known_serializers_for_type(type(message))
        payload = one.serialize(message)
        facts = [
            one.data_content_type == JSON_DATA_CONTENT_TYPE,
            json.loads(payload),
            one.deserialize(payload) == message,
        ]
        note(one.type_name, facts)
    note("no serializer for text", try_get_known_serializers_for_type(str))
    runtime = SingleThreadedAgentRuntime()
    await outcome("a list of them", lambda: runtime.add_message_serializer(try_get_known_serializers_for_type(Text)))
    await outcome("one", lambda: runtime.add_message_serializer(one))


asyncio.run(main())
